"""3MF: the build's items in order, each with its components, and the colours and textures of their triangles."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.files.colour_values import WHITE, material_colour
from partwise.files.indices import as_count, as_indices, rows_at
from partwise.files.instancing import Branch, Placed, expanded
from partwise.files.text_rows import parse_rows
from partwise.files.three_mf_package import Model, Package, Resource, packed_colour
from partwise.files.three_mf_slicers import SlicerObject, Volume, read_slicer_objects
from partwise.geometry.ragged import members_of
from partwise.geometry.rigid import motion_of
from partwise.shape import FaceTable, Floats, Ints, Material, Shape

_METRES = {"micron": 1e-6, "millimeter": 0.001, "centimeter": 0.01, "inch": 0.0254, "foot": 0.3048, "meter": 1.0}
_NOT_SOLID = {"support": "supports", "solidsupport": "supports", "other": 'objects of the type "other"'}
_NO_SETTINGS = SlicerObject("", [], {})


@dataclass(frozen=True, eq=False)
class _Use:
    """An item or a component: its attributes, the model that it stands in, and what a slicer says that it is."""

    model: Model
    attributes: dict[str, str]
    volume: Volume | None = None


@dataclass(frozen=True, eq=False)
class _Range:
    """A volume that is some of an object's triangles."""

    name: str
    mesh: Shape


def read_3mf(data: bytes, path: Path) -> Shape:
    package = Package(data)
    root = package.root_model()
    if root.unit not in _METRES:
        raise PartwiseError(f"has the unit {root.unit[:24]!r}, which is not one of 3MF's")
    objects = _Objects(package, root)
    shape = expanded(objects.solid(_Use(root, item) for item in root.build.entries), objects.branch_of)
    notes = tuple(f"left out its {things}" for things in sorted(objects.left_out))
    return replace(shape, up="z", metres_per_unit=_METRES[root.unit], notes=notes)


class _Objects:
    """Each object and each group of properties is read once, however often it is used."""

    def __init__(self, package: Package, root: Model) -> None:
        self.left_out: set[str] = set()
        self._package, self._contents_of, self._table_of = package, cache(self._read_contents), cache(_property_table)
        self._settings = {root.resources.get(name): each for name, each in read_slicer_objects(package).items()}

    def solid(self, uses: Iterable[_Use]) -> list[_Use | _Range]:
        """Those that are part of the product. Bambu Studio gives copies of a mesh one type, so its settings win."""
        kept: list[_Use | _Range] = []
        for use in uses:
            kind = _NOT_SOLID.get(self._find(use)[1].attributes.get("type", ""))
            if left_out_as := use.volume.left_out_as if use.volume else kind:
                self.left_out.add(left_out_as)
            else:
                kept.append(use)
        return kept

    def branch_of(self, use: _Use | _Range) -> Branch[_Use | _Range]:
        if isinstance(use, _Range):
            return Branch(use.name, np.eye(4), [Placed(use.mesh)], [])
        model, found = self._find(use)
        name = found.attributes.get("name") or (use.volume or self._settings.get(found, _NO_SETTINGS)).name
        matrix = _transform(use.attributes.get("transform", "").strip() or "1 0 0 0 1 0 0 0 1 0 0 0")
        return Branch(name, matrix, *self._contents_of(model, found))

    def _find(self, use: _Use) -> tuple[Model, Resource]:
        # Slicers keep each mesh in a part of its own, which the production extension's `path` names.
        part = next((value for key, value in use.attributes.items() if key.endswith(":path")), None)
        model = self._package.model(part) if part else use.model
        name = use.attributes.get("objectid", "").strip()
        if (found := model.resources.get(name)) is None or found.tag != "object":
            raise PartwiseError(f"uses the object {name[:24]!r}, which is not in the file")
        return model, found

    def _read_contents(self, model: Model, found: Resource) -> tuple[list[Placed], list[_Use | _Range]]:
        """An object's mesh, if it stays whole, and its solid components and volumes."""
        if found.has_beams:
            self.left_out.add("beam lattices")
        settings = self._settings.get(found, _NO_SETTINGS)
        volumes = defaultdict(lambda: iter(()), {name: iter(each) for name, each in settings.components.items()})
        children = self.solid(
            _Use(model, each, next(volumes[each.get("objectid", "")], None)) for each in found.entries
        )
        if "v1" not in found.chunks:
            return [], children
        mesh = self._read_mesh(model, found)
        ranges = list(_covering(settings.ranges, mesh.face_count))
        self.left_out.update(volume.left_out_as for *_, volume in ranges if volume.left_out_as)
        solid = [(first, end, volume.name) for first, end, volume in ranges if not volume.left_out_as]
        if len(solid) == 1:
            return [Placed(_triangles_in(mesh, *solid[0][:2]))], children
        return [], [*(_Range(name, _triangles_in(mesh, first, end)) for first, end, name in solid), *children]

    def _read_mesh(self, model: Model, found: Resource) -> Shape:
        triangles = as_indices(found.columns("v1", "v2", "v3").ravel()).reshape(-1, 3)
        mesh = Shape.from_arrays(found.columns("x", "y", "z"), triangles)
        materials: dict[Material, int] = {}
        material_of, at_corners = np.full(len(triangles), -1), dict[str, Any]()

        def fill(name: str, faces: Ints, values: NDArray[Any], missing: float) -> None:
            if name not in at_corners:
                at_corners[name] = np.full((triangles.size, values.shape[1]), missing, values.dtype)
            at_corners[name].reshape(len(triangles), 3, -1)[faces] = values.reshape(len(faces), 3, -1)

        for group, faces, picks in _painted(model, found):
            look_up = partial(rows_at, self._table_of(group), picks.ravel())
            if group.tag == "colorgroup":
                fill("colours", faces, look_up(WHITE), WHITE)
            elif group.tag == "texture2dgroup":
                fill("uvs", faces, look_up(np.nan), np.nan)
                material_of[faces] = materials.setdefault(self._texture(model, group), len(materials))
            elif group.tag == "basematerials":
                used, place = np.unique(picks[:, 0], return_inverse=True)
                bases = (_base(group.entries[i]) if 0 <= i < len(group.entries) else None for i in used)
                numbers = [materials.setdefault(base, len(materials)) if base else -1 for base in bases]
                material_of[faces] = np.array(numbers)[place]
        return replace(mesh, materials=FaceTable(tuple(materials), material_of) if materials else None, **at_corners)

    def _texture(self, model: Model, group: Resource) -> Material:
        image = model.resources.get(group.attributes.get("texid", "").strip())
        part = image.attributes.get("path", "") if image else ""
        return Material(Path(part).stem, texture=self._package.optional(part))


def _covering(ranges: list[tuple[int, int, Volume]], count: int) -> Iterator[tuple[int, int, Volume]]:
    """The ranges in order, with a solid one for any of the `count` triangles that they leave out."""
    done = 0
    for first, end, volume in sorted(ranges, key=lambda each: each[0]):
        if not done <= first <= end <= count:
            raise PartwiseError("has a slicer's volumes that do not fit its triangles; save it again from the slicer")
        if first > done:
            yield done, first, Volume()
        if end > first:
            yield first, end, volume
        done = end
    if done < count:
        yield done, count, Volume()


def _triangles_in(mesh: Shape, first: int, end: int) -> Shape:
    """A range of a mesh's triangles, with only the vertices that they use."""
    if end - first == mesh.face_count:
        return mesh
    used, corners = np.unique(mesh.corners[3 * first : 3 * end], return_inverse=True)
    materials = mesh.materials and FaceTable(mesh.materials.items, mesh.materials.of_face[first:end])
    at_corners = {name: values[3 * first : 3 * end] for name, values in mesh.attributes.items()}
    return Shape.from_arrays(mesh.vertices[used], corners.reshape(-1, 3), materials=materials, **at_corners)


def _painted(model: Model, found: Resource) -> Iterator[tuple[Resource, Ints, Ints]]:
    """Each group of properties that an object uses, the (F,) faces that do, and their corners' (F, 3) places in it."""
    group_of, first = found.columns("pid", "p1").T
    for column, key in (group_of, "pid"), (first, "pindex"):
        if key in found.attributes:
            column[np.isnan(column)] = as_count(found.attributes[key], key)
    if not (painted := np.flatnonzero(np.isfinite(group_of))).size:
        return
    picks = np.column_stack([first, found.columns("p2", "p3")])
    picks = np.nan_to_num(np.where(np.isnan(picks), picks[:, :1], picks)).clip(-1, 2**31).astype(np.int64)
    names, place = np.unique(group_of[painted], return_inverse=True)
    for name, members in zip(names, members_of(place, len(names)), strict=True):
        if group := model.resources.get(f"{name:.0f}"):
            yield group, painted[members], picks[painted[members]]


def _property_table(group: Resource) -> NDArray[Any]:
    """A colour group's (N, 4) uint8 colours, or a texture group's (N, 2) coordinates."""
    if group.tag == "colorgroup":
        return np.nan_to_num(group.columns("color"), nan=packed_colour("")).astype(">u4").view(np.uint8)
    return group.columns("u", "v")


def _base(attributes: dict[str, str]) -> Material:
    rgba = np.frombuffer(packed_colour(attributes.get("displaycolor", "")).to_bytes(4), np.uint8) / WHITE
    # 3D Builder and others write an alpha of 0 on materials that they show as opaque.
    return Material(attributes.get("name", ""), material_colour(rgba[:3], float(rgba[3]) or 1.0))


def _transform(text: str) -> Floats:
    """(4, 4) for column vectors, from the four rows that 3MF gives for row vectors."""
    if len(values := parse_rows(text).values) != 12:
        raise PartwiseError(f"has a transform of {len(values)} numbers, not 12")
    return motion_of(values[:9].reshape(3, 3).T, values[9:])
