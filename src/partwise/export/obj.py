"""Wavefront OBJ and MTL, in the shape's frame and with its polygons whole. Coordinates read back exactly.

An OBJ has one UV set, and an MTL cannot rotate or mirror a texture. So the UV set and transform of each material's
first map are baked into the UVs, and its other maps are placed relative to that one.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise.errors import PartwiseError
from partwise.export.names import OBJ_DEFAULT_GROUP, safe_obj_names
from partwise.geometry.grouping import group_indices
from partwise.geometry.submesh import remove_unreferenced, select_elements, split_seam_vertices
from partwise.io.appearance import image_to_png, material_to_gltf, to_gltf_image
from partwise.io.gltf_document import MALFORMED_JSON_ERRORS
from partwise.io.textures import CLAMP_TO_EDGE, MIRRORED_REPEAT, TextureMap, WrapModes, texture_maps
from partwise.io.writing import CHECKSUM_PLACEHOLDER, checksum_name, embed_checksum
from partwise.shape import FaceTable, Floats, Ints, Material, Shape

OBJ_HEADER = f"# {CHECKSUM_PLACEHOLDER}\n".encode()
_UV_LINE, _NORMAL_LINE = "vt %r %r\n", "vn %.9g %.9g %.9g\n"
_CORNER_FORMATS = "%d", "%d/%d", "%d//%d", "%d/%d/%d"
_CORNER_TEMPLATES = np.array([form % text for text in _CORNER_FORMATS for form in ("f %s", " %s", " %s\n")], object)
"""The first, a middle and the last corner of a face: with a vertex alone, a UV too, a normal too, or both."""
_ROWS_PER_BLOCK = 1 << 16  # One `%` formats a whole block, so Python does no work for each number.
_IMAGE_SUFFIXES = {"image/png": ".png", "image/jpeg": ".jpg", "image/webp": ".webp", "image/ktx2": ".ktx2"}


def encode_obj(shape: Shape) -> bytes:
    """Only the vertices, polygons and groups, in their order, for saving meshes that are to be read again."""
    headings = {}
    if shape.groups:
        names, group_of = [*safe_obj_names(shape.groups.items), OBJ_DEFAULT_GROUP], shape.groups.of_face
        headings = {face: f"g {names[group_of[face]]}\n" for face in _run_starts(group_of)}
    index = np.column_stack([shape.corners + 1, np.zeros((len(shape.corners), 2), np.int64)])
    return b"".join([*_vertex_lines(shape.vertices, None), *_face_lines(shape, index, headings)])


class ObjWriter:
    """Writes subsets of a shape as OBJs that share an MTL. Every face must have a material."""

    def __init__(self, shape: Shape, part_of: Ints, part_names: Sequence[str]) -> None:
        if table := shape.materials:
            names = safe_obj_names(material.name for material in table.items)
            items = tuple(replace(material, name=name) for material, name in zip(table.items, names, strict=True))
            shape = replace(shape, materials=FaceTable(items, table.of_face))
        self._shape, self._part_of, self._part_names = shape, part_of, safe_obj_names(part_names)

    def encode(self, elements: Ints, mtl_name: str) -> bytes:
        """An object and a group for each part, from elements sorted by part. The checksum is left as a placeholder."""
        if table := self._shape.materials:  # Many readers make an object of each run of one material.
            elements = elements[np.lexsort([table.of_face[elements], self._part_of[elements]])]
        shape, part_of = select_elements(self._shape, elements), self._part_of[elements]
        headings = {first: "o {0}\ng {0}\n".format(self._part_names[part_of[first]]) for first in _run_starts(part_of)}
        if not (table := shape.materials):
            return b"".join([OBJ_HEADER, *_cloud_lines(shape, headings)])

        for face in {*headings, *_run_starts(table.of_face)}:
            headings[face] = f"{headings.get(face, '')}usemtl {table.items[table.of_face[face]].name}\n"
        corners, vertices, colours = shape.corners, shape.vertices, None
        if shape.colours is not None:
            corner_colours = shape.colours[:, :3].astype(np.float32)
            corners, original, colours = split_seam_vertices(corners, len(vertices), corner_colours)
            vertices = vertices[original]
        uv_index, uv_lines = _attribute_lines(shape, _bake_uvs(shape, table), _UV_LINE)
        normal_index, normal_lines = _attribute_lines(shape, shape.corner_normals, _NORMAL_LINE)
        faces = _face_lines(shape, np.column_stack([corners + 1, uv_index, normal_index]), headings)
        header = OBJ_HEADER + f"mtllib {mtl_name}\n".encode()
        return b"".join([header, *_vertex_lines(vertices, colours), *uv_lines, *normal_lines, *faces])

    def material_files(self, mtl: Path, folder: Path, checked_name: str = "") -> dict[Path, Callable[[], bytes]]:
        """The MTL, in Blender's dialect, and its images in `folder`. Its checksum covers `checked_name`."""
        if not self._shape.materials:
            return {}
        images: dict[Path, bytes] = {}

        @cache
        def add_image(image: bytes, wraps: WrapModes) -> str | None:
            if (converted := to_gltf_image(_mirror_image(image, wraps))) is None:
                return None
            data, media_type = converted
            images[path := folder / (checksum_name(data) + _IMAGE_SUFFIXES[media_type])] = data
            return f"{folder.name}/{path.name}"

        text = ""
        for material in self._shape.materials.items:
            with _material_errors(material):
                text += "\n".join(["", *_material_statements(material, add_image), ""])
        files = {mtl: embed_checksum(OBJ_HEADER + text.encode(), checked_name)} | images
        return {path: partial(bytes, data) for path, data in files.items()}


def fits_mtl(material: Material) -> bool:
    """Whether an MTL can hold all of a material's textures."""
    with _material_errors(material):
        maps = list(texture_maps(material).values())
        placed = {texture.image for texture in maps if _relative_uv_transform(texture, maps[0])}
    return all(texture.image in placed for texture in material_to_gltf(material)[1])


def format_rows(template: str, rows: NDArray[Any]) -> list[bytes]:
    """`template` once for each of the (N, k) rows, in blocks. `%r` writes the fewest digits that read back exactly."""
    blocks = (rows[first : first + _ROWS_PER_BLOCK] for first in range(0, len(rows), _ROWS_PER_BLOCK))
    return [(template * len(block) % tuple(block.ravel().tolist())).encode() for block in blocks]


def _run_starts(labels: Ints) -> list[int]:
    """Where each run of equal labels starts. A first run of -1, for none, does not count."""
    return np.flatnonzero(np.diff(labels.astype(np.int64), prepend=-1)).tolist()


def _vertex_lines(vertices: Floats, colours: Floats | Ints | None) -> list[bytes]:
    """`colours` is (V, 3 or 4) from 0 to 255."""
    if colours is None:
        return format_rows("v %r %r %r\n", vertices)
    return format_rows("v %r %r %r %.4g %.4g %.4g\n", np.hstack([vertices, colours[:, :3] / 255]))


def _cloud_lines(cloud: Shape, headings: dict[int, str]) -> Iterator[bytes]:
    for first, end in pairwise([*headings, len(cloud.vertices)]):
        yield headings[first].encode()
        yield from _vertex_lines(cloud.vertices[first:end], None if cloud.colours is None else cloud.colours[first:end])
        if cloud.normals is not None:
            yield from format_rows(_NORMAL_LINE, np.nan_to_num(cloud.normals[first:end], posinf=0, neginf=0))
        yield from format_rows("p %d\n", np.arange(first, end) + 1)


def _attribute_lines(shape: Shape, values: Floats | None, template: str) -> tuple[Ints, list[bytes]]:
    """(C,) the number of each corner's line among those returned, or 0 throughout a face that lacks a value."""
    numbers = np.zeros(len(shape.corners), np.int64)
    if values is None:
        return numbers, []
    is_complete = np.logical_and.reduceat(np.isfinite(values).all(axis=1), shape.face_starts[:-1])
    has_value = np.repeat(is_complete, shape.face_sizes)
    index, _, rows = split_seam_vertices(shape.corners[has_value], len(shape.vertices), values[has_value])
    index, rows = remove_unreferenced(index, rows)
    numbers[has_value] = index + 1
    return numbers, format_rows(template, rows)


def _face_lines(shape: Shape, index: Ints, headings: dict[int, str]) -> Iterator[bytes]:
    """`index` is (C, 3): the vertex, UV and normal, from 1, or 0 for none. `headings` go before their faces."""
    position = np.ones(len(index), np.int8)
    position[shape.face_starts[:-1]], position[shape.face_starts[1:] - 1] = 0, 2
    templates = _CORNER_TEMPLATES[position + 3 * (index[:, 1] > 0) + 6 * (index[:, 2] > 0)]
    for face, heading in headings.items():
        templates[shape.face_starts[face]] = heading.replace("%", "%%") + templates[shape.face_starts[face]]
    for first in range(0, len(index), _ROWS_PER_BLOCK):
        block = index[rows := slice(first, first + _ROWS_PER_BLOCK)]
        yield ("".join(templates[rows].tolist()) % tuple(block[block > 0].tolist())).encode()


def _bake_uvs(shape: Shape, materials: FaceTable[Material]) -> Floats | None:
    """(C, 2) where each corner lies on its material's first map, or NaN. Untransformed UVs stay exactly as they are."""
    to_bake = {}
    for index, material in enumerate(materials.items):
        with _material_errors(material):
            first = next(iter(texture_maps(material).values()), None)
        if first and (first.uv_set or first.wraps.count(CLAMP_TO_EDGE) == 1 or (first.matrix != np.eye(3)).any()):
            to_bake[index] = first
    if not to_bake:
        return shape.uvs
    uvs = np.full((len(shape.corners), 2), np.nan) if shape.uvs is None else shape.uvs.astype(np.float64)
    corners = group_indices(np.repeat(materials.of_face, shape.face_sizes), len(materials.items))
    for index, first in to_bake.items():
        given = shape.uv_set(first.uv_set)
        baked = np.nan if given is None else given[corners[index]] @ first.matrix[:2, :2].T + first.matrix[:2, 2]
        if first.wraps.count(CLAMP_TO_EDGE) == 1:  # An MTL clamps along both axes or neither.
            baked = np.where(np.array(first.wraps) == CLAMP_TO_EDGE, np.clip(baked, 0, 1), baked)
        uvs[corners[index]] = baked
    return uvs


def _relative_uv_transform(texture: TextureMap, first: TextureMap) -> tuple[Floats, Floats] | None:
    """The (2,) offset and (2,) scale from the baked UVs to a map, or None if those cannot place it."""
    if texture.uv_set != first.uv_set:
        return None
    if np.array_equal(texture.matrix, first.matrix):
        return np.zeros(2), np.ones(2)
    matrix = texture.matrix @ np.linalg.pinv(first.matrix)
    is_aligned = np.allclose(matrix[[0, 1], [1, 0]], 0) and np.allclose(matrix @ first.matrix, texture.matrix)
    return (matrix[:2, 2], matrix.diagonal()[:2]) if is_aligned else None


def _mirror_image(image: bytes, wraps: WrapModes) -> bytes:
    """Append the mirror image along each axis that mirrors, so that plain repetition looks the same."""
    if MIRRORED_REPEAT in wraps:
        from PIL import Image  # here, since most meshes have no texture

        with suppress(OSError, ValueError), Image.open(BytesIO(image)) as opened:  # Pillow cannot read KTX2.
            pixels = np.asarray(opened.convert("RGBA" if opened.has_transparency_data else "RGB"))
            columns, rows = (size * (wrap == MIRRORED_REPEAT) for size, wrap in zip(opened.size, wraps, strict=True))
            return image_to_png(Image.fromarray(np.pad(pixels, ((0, rows), (0, columns), (0, 0)), "symmetric")))
    return image


def _material_statements(material: Material, add_image: Callable[[bytes, WrapModes], str | None]) -> Iterator[str]:
    definition, _ = material_to_gltf(material)
    pbr, is_opaque = definition.get("pbrMetallicRoughness", {}), definition.get("alphaMode", "OPAQUE") == "OPAQUE"
    *colour, opacity = material.colour or (1, 1, 1, 1)
    yield f"newmtl {material.name}"
    yield f"Kd {_format_floats(colour)}"
    yield f"d {_format_floats(1 if is_opaque else opacity)}"
    # MTL cannot pick the channels of such a texture, and the factors alone would mislead.
    if pbr and "metallicRoughnessTexture" not in pbr:
        yield f"Pm {_format_floats(pbr.get('metallicFactor', 1))}"
        yield f"Pr {_format_floats(pbr.get('roughnessFactor', 1))}"
    if "emissiveFactor" in definition:
        yield f"Ke {_format_floats(definition['emissiveFactor'])}"

    colour_keywords = ["map_Kd", "map_d"] if not is_opaque and opacity == 1 else ["map_Kd"]
    keywords = {"colour": colour_keywords, "emissive": ["map_Ke"], "normal": ["map_Bump", "norm"]}
    for kind, texture in (maps := texture_maps(material)).items():
        placement = _relative_uv_transform(texture, next(iter(maps.values())))
        if placement and (path := add_image(texture.image, texture.wraps)):
            yield from (" ".join([keyword, *_map_options(texture, *placement), path]) for keyword in keywords[kind])


def _map_options(texture: TextureMap, offset: Floats, scale: Floats) -> Iterator[str]:
    if "scale" in texture.info:
        yield f"-bm {_format_floats(texture.info['scale'])}"
    if texture.wraps == (CLAMP_TO_EDGE, CLAMP_TO_EDGE):
        yield "-clamp on"
    if offset.any() or (scale != 1).any():
        yield f"-o {_format_floats([*offset.round(9), 0])} -s {_format_floats([*scale, 1])}"


def _format_floats(values: ArrayLike) -> str:
    return " ".join(f"{value:.6g}" for value in np.asarray(values, float).ravel())


@contextmanager
def _material_errors(material: Material) -> Iterator[None]:
    """Report a malformed glTF material, which is kept unchecked until its values are needed."""
    try:
        yield
    except MALFORMED_JSON_ERRORS as error:
        raise PartwiseError(f"the material {material.name} is malformed; --part-colours leaves it out") from error
