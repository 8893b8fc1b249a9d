"""Seeded tables and desks with true parts, labelled as PartNet labels them."""

from random import Random

from partwise.parts import Example
from partwise.synth.casework.carcass import within_budget
from partwise.synth.labelling import Pieces, assemble, under
from partwise.synth.tables import aproned, central, desks, games, legs
from partwise.synth.tables.tops import Top

# Each base, with its branch of the grammar, its weight, and the uses that it is put to.
_BASES = {
    aproned.drawers_in_apron: ("drawer_base", 18, ("desk", "desk", "console", "side", "side", "coffee", "dining")),
    desks.pedestal_desk: ("drawer_base", 17, ("desk",)),
    desks.panel_table: ("drawer_base", 5, ("desk", "desk", "coffee", "console")),
    desks.cabinet_table: ("drawer_base", 7, ("side", "side", "coffee", "console", "console")),
    desks.bedside_table: ("drawer_base", 7, ("side",)),
    legs.shelved: ("drawer_base", 3, ("coffee", "coffee", "side", "console")),
    legs.four_legs: ("regular_leg_base", 19, ("dining", "dining", "desk", "coffee", "side", "bar", "console", "cafe")),
    legs.round_legs: ("regular_leg_base", 4, ("cafe", "side", "low")),
    legs.end_frames: ("regular_leg_base", 11, ("dining", "desk", "coffee")),
    central.pedestal: ("pedestal_base", 6, ("cafe", "cafe", "side", "bar", "low", "dining")),
    central.star: ("star_leg_base", 4, ("cafe", "cafe", "side", "bar")),
}
_WHOLE_TABLES = {games.ping_pong: 0.03, games.pool: 0.03, games.picnic: 0.03}
# A table's grammar has fewer words for casework than a cabinet's.
_TABLE_WORDS = {
    "top_panel": "tabletop_connector",
    "frame_horizontal_bar": "bar_stretcher",
    "frame_vertical_bar": "vertical_front_panel",
}


def make_table(seed: int) -> Example:
    """A desk or a table of any common kind, or now and then a ping-pong, pool or picnic table."""
    random = Random(seed)
    style = random.choices([_regular, *_WHOLE_TABLES], [1 - sum(_WHOLE_TABLES.values()), *_WHOLE_TABLES.values()])[0]
    return assemble(under("table", within_budget(style(random))), f"table_{seed}")


def _regular(random: Random) -> Pieces:
    base = random.choices([*_BASES], [weight for _, weight, _ in _BASES.values()])[0]
    branch, _, uses = _BASES[base]
    round_share = {legs.round_legs: 1, legs.four_legs: 0.15, central.pedestal: 0.65, central.star: 0.75}.get(base, 0)
    top = Top.draw(random, random.choice(uses), round_share)
    for word, solids in base(top, random):
        is_top = word in ("tabletop_surface", "tabletop_frame", "tabletop_dropleaf")
        yield f"regular_table/{'tabletop' if is_top else f'table_base/{branch}'}/{_TABLE_WORDS.get(word, word)}", solids
