"""Seeded storage furniture with true parts, labelled as PartNet labels it."""

from random import Random

from partwise.parts import Example
from partwise.synth.casework.carcass import within_budget
from partwise.synth.labelling import assemble
from partwise.synth.storage import furniture, kitchen, shelving

_STYLE_WEIGHTS = {
    kitchen.framed_base: 17,
    kitchen.framed_wall: 7,
    kitchen.frameless: 21,
    furniture.wardrobe: 9,
    furniture.chest: 11,
    furniture.sideboard: 10,
    furniture.bookcase: 11,
    furniture.glazed_cabinet: 3,
    furniture.filing_cabinet: 2,
    furniture.hutch: 3,
    shelving.rack: 3,
    shelving.corner_unit: 3,
}
_BRANCHES = {
    "": ("cabinet_door", "countertop", "shelf"),
    "cabinet_base/": ("foot_base", "panel_base"),
    "drawer/": ("handle",),
    "drawer/drawer_box/": ("drawer_back", "drawer_bottom", "drawer_front", "drawer_side"),
}
_BRANCH_OF = {word: branch for branch, words in _BRANCHES.items() for word in words}


def make_storage(seed: int) -> Example:
    """A kitchen cabinet, a piece of case furniture or a shelving unit."""
    random = Random(seed)
    style = random.choices([*_STYLE_WEIGHTS], [*_STYLE_WEIGHTS.values()])[0]
    pieces = [
        (f"storage_furniture/cabinet/{_BRANCH_OF.get(word, 'cabinet_frame/')}{word}", solids)
        for word, solids in within_budget(style(random))
    ]
    return assemble(pieces, f"storage_{seed}")
