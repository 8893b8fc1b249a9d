"""The real, unlabelled models of Debian's `sweethome3d-furniture`, upright, and with a third of them kept aside.

A model's category is read from its name in the catalogue, by the model-labelled table below.
"""

import re
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np

from partwise.io.loading import read_shape
from partwise.shape import Shape

INSTALLED = Path("/usr/share/sweethome3d/furniture")
CREDIT = "the Sweet Home 3D libraries of Scopia, Kator Legaz, Reallusion and Blend Swap's contributors"
TERMS = "CC BY 3.0 and CC0, as the models' are"
OTHER, UNCLEAR = "other", "unclear"
_NAMES = {
    UNCLEAR: r"bench$|bank$|ottoman|puff|wheelchair|high chair|beach chair|deck chair|lounge|class seat|vanity|island.*"
    r"(?<!bath)$|sink( cabinet)?$|football table|changing table|bedside|tv stand|locker|chest$|contemporary|lantern"
    r"|fluorescent|track lights|camping lamp|artwork|^bowl|basin$(?<!washbasin)|old jar|utensils pot|flowers$|bamboo"
    r"|ficus|cactus|tulips|lily|orchids|yucca|spathiphyllum|bonsai|knife stand|^tool$",
    OTHER: r"table fan|table tennis bat|tablet|flashlight",
    "chair": r"chair|stool",
    "lamp": r"lamp|light",
    "table": r"table|desk",
    "storage": r"cabinet|bookcase|shelves|wardrobe|cupboard|dresser",
    "vase": r"vase|pottery|plant|flower box",
    "knife": r"knife",
}
"""The first match wins. Unclear names, which people would sort either way, are neither learnt from nor checked."""
_SEEN = {
    **dict.fromkeys(["tulip", "cactus", "orchids", "calla_lily_with_roses", "spatifilum", "bonsai-tree"], "vase"),
    **dict.fromkeys(["chest", "tvStand"], "storage"),
    "bedsideTable2": "table",
    **dict.fromkeys(["classSeat", "deckChair", "baby_high_chair"], "chair"),
    **dict.fromkeys(["kitchen_tool3", "kitchen_tool4", "puff", "knifeStandSwan", "bamboo"], OTHER),
}
"""Models with unclear names that are not kept aside, and whose pictures are clear."""


class Entry(NamedTuple):
    """`size` is (3,) in centimetres, once the model is rotated by the (3, 3) `rotation`."""

    archive: Path
    model: str
    name: str
    category: str
    rotation: np.ndarray
    size: np.ndarray


def load_furniture(folder: Path, kept_aside: bool) -> Iterator[tuple[str, Shape]]:
    """Each model's category, and its shape with Y up and the front towards +Z. `folder` holds the .sh3f files."""
    by_category = defaultdict(list)
    for archive in sorted(folder.glob("*.sh3f")):
        for entry in _catalogue(archive):
            by_category[entry.category].append(entry)
    if not by_category:
        raise SystemExit(f"{folder} holds no .sh3f files; install sweethome3d-furniture")
    for entries in by_category.values():
        for rank, entry in enumerate(sorted(entries, key=lambda entry: zlib.crc32(entry.model.encode()))):
            if (rank % 3 == 1) == kept_aside:
                yield _SEEN.get(Path(entry.model).stem, entry.category), _upright(entry)


def _catalogue(archive: Path) -> Iterator[Entry]:
    text = ZipFile(archive).read("PluginFurnitureCatalog.properties").decode("latin-1")
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for key, number, value in re.findall(r"^(\w+)#(\d+)=(.*?)\r?$", text, re.MULTILINE):
        rows[number][key] = value
    for row in rows.values():
        category = next((kind for kind, names in _NAMES.items() if re.search(names, row["name"].lower())), OTHER)
        rotation = np.array(row.get("modelRotation", "1 0 0 0 1 0 0 0 1").split(), float).reshape(3, 3)
        size = np.array([row[side] for side in ("width", "height", "depth")], float)
        yield Entry(archive, row["model"].lstrip("/"), row["name"], category, rotation, size)


def _upright(entry: Entry) -> Shape:
    """Stretched to the catalogue's size, as Sweet Home 3D shows it."""
    with tempfile.TemporaryDirectory() as folder:
        shape = read_shape(Path(ZipFile(entry.archive).extract(entry.model, folder)))
    vertices = shape.vertices @ entry.rotation.T
    sides = np.ptp(vertices[shape.corners], axis=0)
    return replace(shape, vertices=vertices * entry.size / np.maximum(sides, 1e-6 * sides.max()), name=entry.model)
