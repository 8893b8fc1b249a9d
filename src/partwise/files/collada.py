"""COLLADA 1.4 and 1.5: the visual scene, flattened depth first."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.collada_controllers import Controllers
from partwise.files.collada_document import Document
from partwise.files.collada_geometry import read_geometry
from partwise.files.collada_materials import Materials
from partwise.files.collada_transforms import local_matrix
from partwise.files.instancing import Branch, Placed, expanded
from partwise.files.text_rows import parse_rows
from partwise.shape import FaceTable, Shape

_UP_AXES: dict[str, Literal["x", "y", "z"]] = {"X_UP": "x", "Y_UP": "y", "Z_UP": "z"}
_LEFT_OUT = {
    "lines": "lines",
    "linestrips": "lines",
    "spline": "splines",
    "brep": "exact surfaces",
    "skin": "skin weights",
    "morph": "morph targets",
    "channel": "animations",
    **{f"{slot}/texture": "textures other than diffuse" for slot in ("bump", "emission", "specular", "transparent")},
}


def read_collada(data: bytes, path: Path) -> Shape:
    document = Document(data)
    roots = _roots(document)
    scene = _Scene(document, roots, path)
    shape = expanded(roots, scene.branch_of)
    up = _UP_AXES.get(document.root.findtext("asset/up_axis", "Y_UP").strip().upper())
    left_out = dict.fromkeys(things for tag, things in _LEFT_OUT.items() if document.root.find(f".//{tag}") is not None)
    notes = *scene.controllers.notes, *(f"left out its {things}" for things in left_out)
    return replace(shape, up=up, metres_per_unit=_metres_per_unit(document.root), notes=notes)


class _Scene:
    def __init__(self, document: Document, roots: list[Element], path: Path) -> None:
        self._document, self._materials = document, Materials(document, path)
        self._mesh_of, self._bound = cache(partial(read_geometry, document)), cache(self._bind)
        self.controllers = Controllers(document, roots, self._mesh_of)

    def branch_of(self, node: Element) -> Branch[Element]:
        return Branch(node.get("name", ""), local_matrix(node), self._meshes_in(node), self._document.children_of(node))

    def _meshes_in(self, node: Element) -> Iterator[Placed]:
        for instance in node:
            if instance.tag == "instance_geometry":
                mesh, fixed = self._mesh_of(self._document.needed("geometry", instance.get("url"))), None
            elif instance.tag == "instance_controller":
                mesh, fixed = self.controllers.posed(instance) or (None, None)
            else:
                continue
            if mesh:
                links = instance.iter("instance_material")
                bindings = tuple((link.get("symbol", ""), link.get("target", "")) for link in links)
                yield Placed(self._bound(mesh, bindings), fixed)

    def _bind(self, mesh: Shape, bindings: tuple[tuple[str, str], ...]) -> Shape:
        """With a material for each symbol. One that the instance does not bind may be a material's own id."""
        symbols, targets = mesh.materials, dict(bindings)
        assert symbols is not None
        found = [self._materials.named(targets.get(symbol.name, symbol.name)) for symbol in symbols.items]
        places = {material: place for place, material in enumerate(dict.fromkeys(filter(None, found)))}
        renumbered = np.array([places[material] if material else -1 for material in found], np.int32)
        return replace(mesh, materials=FaceTable(tuple(places), renumbered[symbols.of_face]) if places else None)


def _roots(document: Document) -> list[Element]:
    """A file that picks no scene stands for its first, and one that has none for all its geometries."""
    if (chosen := document.root.find("scene/instance_visual_scene")) is not None:
        return document.needed("visual_scene", chosen.get("url")).findall("node")
    if (scene := document.root.find("library_visual_scenes/visual_scene")) is not None:
        return scene.findall("node")
    nodes = []
    for geometry in document.root.iterfind("library_geometries/geometry"):
        nodes.append(Element("node", name=geometry.get("name", "")))
        nodes[-1].append(Element("instance_geometry", url=geometry.get("id", "")))
    return nodes


def _metres_per_unit(root: Element) -> float:
    unit = root.find("asset/unit")
    text = "1" if unit is None else unit.get("meter", "1")
    metres = parse_rows(text.replace(",", ".")).values
    if len(metres) != 1 or not 0 < metres[0] < np.inf:
        raise PartwiseError(f"has {text[:24]!r} where the length of its unit should be")
    return float(metres[0])
