"""COLLADA 1.4 and 1.5: the visual scene, flattened depth first, with its skins and morphs applied."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial, reduce
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.geometry.grouping import concatenate_ranges, sizes_to_starts
from partwise.geometry.transforms import axis_angle_matrix, make_transform, transform_vectors
from partwise.geometry.triangles import triangulate_with_holes
from partwise.geometry.vectors import unit
from partwise.io import parsing
from partwise.io.appearance import WHITE, linear_base_colour, to_rgba8
from partwise.io.parsing import check_element_limit, pad_degenerate_faces, parse_count, parse_rows, rows_or_default
from partwise.io.scene_graph import InstanceNode, MeshInstance, distinct_face_table, expand_instances
from partwise.io.side_files import ImageReader
from partwise.shape import FaceTable, Floats, Ints, Material, Shape, normal_matrices

_UP_AXES = {"X_UP": "x", "Y_UP": "y", "Z_UP": "z"}
_TRANSFORM_SIZES = {"matrix": 16, "translate": 3, "rotate": 4, "scale": 3, "lookat": 9, "skew": 7}
_FACE_PRIMITIVES = "triangles", "polylist", "polygons", "tristrips", "trifans"
_SEMANTIC_WIDTHS = {"POSITION": 3, "NORMAL": 3, "TEXCOORD": 2, "COLOR": 3}
_IGNORED_ELEMENTS = {
    "lines": "lines",
    "linestrips": "lines",
    "spline": "splines",
    "brep": "exact surfaces",
    "skin": "skin weights",
    "morph": "morph targets",
    "channel": "animations",
    **{f"{slot}/texture": "textures other than diffuse" for slot in ("bump", "emission", "specular", "transparent")},
}


class _Primitive(NamedTuple):
    """(F,) face sizes, and for each semantic the id of its source and (C,) indices into that."""

    sizes: Ints
    inputs: dict[str, tuple[str, Ints]]


def read_collada(data: bytes, path: Path) -> Shape:
    if (root := parsing.parse_xml(data)).tag != "COLLADA":
        raise PartwiseError(f"is not COLLADA: its outer element is <{root.tag[:40]}>")
    scene = _SceneReader(_Document(root), path)
    shape = expand_instances(scene.roots, scene.read_node)
    up = _UP_AXES.get(root.findtext("asset/up_axis", "Y_UP").strip().upper())
    unit_text = _child_attribute(root, "asset/unit", "meter", default="1")
    metres = parse_rows(unit_text.replace(",", ".")).values
    if len(metres) != 1 or not 0 < metres[0] < np.inf:
        raise PartwiseError(f"has {unit_text[:24]!r} where the length of its unit should be")
    ignored = dict.fromkeys(kind for tag, kind in _IGNORED_ELEMENTS.items() if root.find(f".//{tag}") is not None)
    notes = *scene.notes, *(f"left out its {kind}" for kind in ignored)
    return replace(shape, up=up, metres_per_unit=float(metres[0]), notes=notes)


class _Document:
    """The XML tree, indexed by tag and id: exporters give a node, its geometry and its material the same id."""

    def __init__(self, root: Element) -> None:
        self.root = root
        self._by_id = {(element.tag, element.get("id")): element for element in root.iter() if "id" in element.attrib}

    def find(self, tag: str, url: str | None) -> Element | None:
        """The element that `#id`, or a bare id, names."""
        name = (url or "").strip().removeprefix("#")
        return self._by_id.get((tag, name), self._by_id.get((tag, unquote(name))))

    def require(self, tag: str, url: str | None) -> Element:
        if (element := self.find(tag, url)) is None:
            raise PartwiseError(f"names the {tag} {(url or '')[:60]!r}, which is not in the file")
        return element

    def root_nodes(self) -> list[Element]:
        """Those of the chosen scene, or else of the first. With no scene, a node is made for each geometry."""
        if (chosen := self.root.find("scene/instance_visual_scene")) is not None:
            return self.require("visual_scene", chosen.get("url")).findall("node")
        if (scene := self.root.find("library_visual_scenes/visual_scene")) is not None:
            return scene.findall("node")
        nodes = []
        for geometry in self.root.iterfind("library_geometries/geometry"):
            nodes.append(Element("node", name=geometry.get("name", "")))
            nodes[-1].append(Element("instance_geometry", url=geometry.get("id", "")))
        return nodes

    def child_nodes(self, node: Element) -> list[Element]:
        """The nodes in a node, and those that it instances."""
        children = (child for child in node if child.tag in ("node", "instance_node"))
        return [child if child.tag == "node" else self.require("node", child.get("url")) for child in children]

    def read_source(self, source: Element, width: int) -> Floats:
        """(N, width or width + 1) the numbers of a <source>, as its accessor lays them out. Arrays may be shared."""
        accessor = next(source.iterfind("technique_common/accessor"), Element("accessor"))
        if (array := source.find("float_array")) is None:
            array = self.require("float_array", accessor.get("source"))
        values = _parse_numbers(array)
        _check_declared_count(array, len(values))
        if not len(values := values[_integer_attribute(accessor, "offset") :]):
            return np.zeros((0, width))
        params = accessor.findall("param")
        stride = _integer_attribute(accessor, "stride", max(width, len(params)))
        # A param with no name is skipped. Where too few have one, the exporter cannot have meant that.
        if len(columns := [column for column, param in enumerate(params[:stride]) if param.get("name")]) < width:
            columns = list(range(min(stride, width + 1)))
        if stride < width or len(values) <= columns[width - 1]:
            raise PartwiseError(f"has a <source> whose stride of {stride} does not fit its numbers")
        starts = np.arange(0, len(values) - columns[width - 1], stride)
        return values.take(starts[:, None] + columns[: width + 1], mode="clip")


class _SceneReader:
    """Reads each geometry, material and image once, on first use. `notes` gathers what was not applied."""

    def __init__(self, document: _Document, path: Path) -> None:
        self.roots, self.notes = document.root_nodes(), set[str]()
        self._document = document
        self._mesh = cache(partial(_read_geometry, document))
        self._material = cache(partial(_read_material, document, ImageReader(path)))
        self._with_materials, self._joints_by_name = cache(self._bind_materials), cache(self._index_joints)

    def read_node(self, node: Element) -> InstanceNode[Element]:
        name, matrix = node.get("name", ""), _local_matrix(node)
        return InstanceNode(name, matrix, self._mesh_instances(node), self._document.child_nodes(node))

    def _mesh_instances(self, node: Element) -> Iterator[MeshInstance]:
        for instance in node:
            mesh = world_matrix = None
            if instance.tag == "instance_geometry":
                mesh = self._mesh(self._document.require("geometry", instance.get("url")))
            elif instance.tag == "instance_controller":
                mesh, world_matrix = self._apply_controller(instance) or (None, None)
            if mesh:
                links = instance.iter("instance_material")
                bindings = tuple((link.get("symbol", ""), link.get("target", "")) for link in links)
                yield MeshInstance(self._with_materials(mesh, bindings), world_matrix)

    def _bind_materials(self, mesh: Shape, bindings: tuple[tuple[str, str], ...]) -> Shape:
        """Replace each symbol with its material. A symbol that the instance does not bind may be a material's id."""
        symbols, targets = mesh.materials, dict(bindings)
        assert symbols is not None
        materials = [self._material(targets.get(symbol.name, symbol.name)) for symbol in symbols.items]
        return replace(mesh, materials=distinct_face_table(materials, symbols.of_face))

    def _apply_controller(self, instance: Element) -> MeshInstance | None:
        """Deform by a skin, a morph, or a skin of a morph. A skinned mesh is positioned by its joints alone."""
        skin, url = self._find_controller("skin", instance.get("url"))
        morph, url = self._find_controller("morph", url)
        if (mesh := self._mesh(self._document.require("geometry", url))) is None:
            return None
        if morph is not None:
            mesh = _apply_morph(self._document, mesh, morph)
        if skin is None:
            return MeshInstance(mesh)
        bind = skin.find("bind_shape_matrix")
        bind_shape = np.eye(4) if bind is None else _parse_exactly(16, bind).reshape(4, 4)
        names = _source_names(skin, "joints", "JOINT")
        joints = self._joints_by_name(tuple(skeleton.text for skeleton in instance.iterfind("skeleton")))
        if not names or not joints.keys() >= set(names):
            self.notes.add("left a skinned mesh in its bind pose, as its joints are not in the scene")
            return MeshInstance(mesh, bind_shape)
        if len(inverse_binds := _source_numbers(skin, "joints", "INV_BIND_MATRIX")) != 16 * len(names):
            raise PartwiseError("has a skin without an inverse bind matrix for each joint")
        matrices = np.array([self._world_matrices[joints[name]] for name in names]) @ inverse_binds.reshape(-1, 4, 4)
        return _apply_skin(mesh, skin, np.vstack([np.eye(4)[None], matrices]) @ bind_shape)

    def _find_controller(self, kind: str, url: str | None) -> tuple[Element | None, str | None]:
        """The skin or morph that `url` names, and the url of what it deforms; or else None and `url` itself."""
        controller = self._document.find("controller", url)
        deformer = None if controller is None else controller.find(kind)
        return deformer, url if deformer is None else deformer.get("source")

    def _index_joints(self, skeletons: tuple[str | None, ...]) -> dict[str | None, Element]:
        """A joint is named by its sid under one of the skeletons. Exporters also use ids, names and other nodes."""
        roots = [root for url in skeletons if (root := self._document.find("node", url)) is not None] + self.roots
        nodes = [node for root in roots for node in root.iter("node") if node in self._world_matrices]
        return {node.get(key): node for key in ("name", "id", "sid") for node in reversed(nodes)}

    @cached_property
    def _world_matrices(self) -> dict[Element, Floats]:
        """(4, 4) for each node of the scene, at its first instance."""
        matrices: dict[Element, Floats] = {}
        pending: list[tuple[Element, Floats]] = [(node, np.eye(4)) for node in reversed(self.roots)]
        while pending:
            node, parent_matrix = pending.pop()
            if node not in matrices:
                matrices[node] = parent_matrix @ _local_matrix(node)
                pending += [(child, matrices[node]) for child in reversed(self._document.child_nodes(node))]
        return matrices


def _local_matrix(node: Element) -> Floats:
    """(4, 4) from the node's frame to its parent's."""
    return reduce(np.matmul, (_transform_matrix(step) for step in node if step.tag in _TRANSFORM_SIZES), np.eye(4))


def _transform_matrix(step: Element) -> Floats:
    values = _parse_exactly(_TRANSFORM_SIZES[step.tag], step)
    match step.tag:
        case "matrix":
            return values.reshape(4, 4)
        case "translate":
            return make_transform(np.eye(3), values)
        case "scale":
            return np.diag([*values, 1])
        case "rotate":
            return make_transform(axis_angle_matrix(values[:3], np.radians(values[3])), np.zeros(3))
        case "lookat":
            eye, target, up = values.reshape(3, 3)
            back, up = _gram_schmidt(eye - target, up)
            return make_transform(np.column_stack([np.cross(up, back), up, back]), eye)
        case _:  # A skew, as in RenderMan: a shear along the second axis that rotates the first by the angle.
            along, across = _gram_schmidt(values[4:], values[1:4])
            slope = np.arctan2(values[1:4] @ along, values[1:4] @ across)
            shear = np.tan(slope + np.radians(values[0])) - np.tan(slope)
            return make_transform(np.eye(3) + shear * np.outer(along, across), np.zeros(3))


def _gram_schmidt(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    first = first / np.linalg.norm(first)
    second = second - (second @ first) * first
    return first, second / np.linalg.norm(second)


def _read_geometry(document: _Document, geometry: Element) -> Shape | None:
    """The polygons in the file's order, or None. Their materials are only the symbols that each instance binds."""
    elements = [element for element in geometry.iterfind("mesh/*") if element.tag in _FACE_PRIMITIVES]
    check_element_limit(sum(_integer_attribute(element, "count") for element in elements), "faces")
    sources = {source.get("id"): source for source in geometry.iterfind("mesh/source")}

    @cache
    def table(semantic: str, name: str) -> NDArray[Any]:
        if name not in sources:
            raise PartwiseError(f"names the source {name[:60]!r}, which is not in its mesh")
        rows = document.read_source(sources[name], _SEMANTIC_WIDTHS[semantic])
        return to_rgba8(rows) if semantic == "COLOR" else np.ascontiguousarray(rows[:, : _SEMANTIC_WIDTHS[semantic]])

    positions, vertex_inputs = partial(table, "POSITION"), geometry.findall("mesh/vertices/input")
    primitives, symbols = list[_Primitive](), []
    for element in elements:
        if primitive := _read_primitive(element, vertex_inputs, positions):
            primitives.append(primitive)
            symbols.append(Material(element.get("material", "")))
    if not primitives:
        return None

    def corner_attribute(semantic: str, width: int, missing: float, dtype: type) -> NDArray[Any] | None:
        if not any(semantic in primitive.inputs for primitive in primitives):
            return None
        blocks: list[NDArray[Any]] = []
        for sizes, inputs in primitives:
            if semantic in inputs:
                name, index = inputs[semantic]
                blocks.append(rows_or_default(table(semantic, name), index, missing).astype(dtype, copy=False))
            else:
                blocks.append(np.full((sizes.sum(), width), missing, dtype))
        return np.concatenate(blocks)

    return Shape(
        vertices=positions(primitives[0].inputs["POSITION"][0]),
        corners=np.concatenate([inputs["POSITION"][1] for _, inputs in primitives]),
        face_starts=sizes_to_starts(np.concatenate([sizes for sizes, _ in primitives])),
        materials=FaceTable(tuple(symbols), np.arange(len(symbols)).repeat([len(sizes) for sizes, _ in primitives])),
        uvs=corner_attribute("TEXCOORD", 2, np.nan, np.float64),
        corner_normals=corner_attribute("NORMAL", 3, np.nan, np.float32),
        colours=corner_attribute("COLOR", 4, WHITE, np.uint8),
    )


def _read_primitive(element: Element, shared: list[Element], positions: Callable[[str], Floats]) -> _Primitive | None:
    """None if it has no faces. VERTEX stands for the `shared` inputs. `positions` reads a source as (V, 3)."""
    offsets = {link: _integer_attribute(link, "offset") for link in element.iterfind("input")}
    sizes, corners = _read_faces(element, max(offsets.values(), default=0) + 1)
    if not len(sizes):
        return None
    columns: dict[str, tuple[str, int]] = {}
    for link, offset in offsets.items():
        for resolved in shared if link.get("semantic") == "VERTEX" else [link]:
            columns.setdefault(resolved.get("semantic", ""), (resolved.get("source", "").removeprefix("#"), offset))
    if "POSITION" not in columns:
        raise PartwiseError(f"has <{element.tag}> with no positions")
    if element.tag == "polygons" and element.find("ph/h") is not None:
        source, offset = columns["POSITION"]
        faces = _triangulate_holes(element, np.split(corners, np.cumsum(sizes)[:-1]), positions(source), offset)
        sizes, corners = np.array([len(face) for face in faces]), np.vstack(faces)
    return _Primitive(sizes, {semantic: (source, corners[:, offset]) for semantic, (source, offset) in columns.items()})


def _read_faces(element: Element, stride: int) -> tuple[Ints, Ints]:
    """(F,) face sizes, and (C, stride) indices at each corner. A polygon with holes gives its outline."""
    sizes, corners = _parse_index_lists(element.iter("p"), stride)
    if element.tag == "triangles":
        sizes = np.full(len(corners) // 3, 3)
    elif element.tag == "polylist":
        sizes = _parse_numbers(element.find("vcount"), int)
    _check_declared_count(element, len(sizes))
    if not _in_range(sizes, len(corners) + 1) or sizes.sum() != len(corners):
        raise PartwiseError(f"has false counts: <{element.tag}> does not list the corners that it declares")
    if element.tag not in ("tristrips", "trifans"):
        corners, starts = pad_degenerate_faces(corners, sizes)
        return np.diff(starts), corners
    counts = (sizes - 2).clip(0)
    check_element_limit(int(counts.sum()), "faces")
    first, step = np.repeat(sizes_to_starts(sizes)[:-1], counts), concatenate_ranges(np.zeros_like(counts), counts)
    odd = step % 2  # Every other triangle of a strip runs backwards.
    steps = [0 * step, step + 1, step + 2] if element.tag == "trifans" else [step + odd, step + 1 - odd, step + 2]
    return np.full(len(first), 3), corners[(first[:, None] + np.column_stack(steps)).ravel()]


def _triangulate_holes(element: Element, outlines: list[Ints], vertices: Floats, offset: int) -> list[Ints]:
    """Replace each (size, stride) outline that has holes with its triangles. Column `offset` indexes `vertices`."""
    holes_of = {polygon.find("p"): polygon.findall("h") for polygon in element.iterfind("ph")}
    all_holes = (holes_of.get(outline) for outline in element.iter("p") if (outline.text or "").strip())
    faces: list[Ints] = []
    for outline, holes in zip(outlines, all_holes, strict=False):
        if not holes:
            faces.append(outline)
            continue
        hole_sizes, hole_corners = _parse_index_lists(holes, outline.shape[1])
        rings = np.vstack([outline, hole_corners])
        if not np.isfinite(points := rows_or_default(vertices, rings[:, offset], np.nan)).all():
            raise PartwiseError("has a polygon with holes whose vertices do not exist or are not finite")
        faces.extend(rings[triangulate_with_holes(points, np.cumsum([len(outline), *hole_sizes]).tolist())])
    return faces


def _parse_index_lists(elements: Iterable[Element], stride: int) -> tuple[Ints, Ints]:
    """(N,) corner counts of the non-blank <p> or <h>, and (C, stride) indices at each corner."""
    lists = parse_rows("\n".join((element.text or "").replace("\n", " ") for element in elements), int)
    if (lists.sizes % stride).any():
        raise PartwiseError("has faces whose indices do not fit their inputs")
    return lists.sizes // stride, lists.values.reshape(-1, stride)


def _read_material(document: _Document, images: ImageReader, url: str) -> Material | None:
    """The diffuse colour or texture, and the opacity. An unlit material's emission stands in for the diffuse."""
    if (material := document.find("material", url)) is None:
        return None
    name = material.get("name") or material.get("id", "")
    effect = document.find("effect", _child_attribute(material, "instance_effect", "url"))
    if effect is None or (profile := effect.find("profile_COMMON")) is None:
        return Material(name)
    slots = *profile.iterfind("technique/*/diffuse"), *profile.iterfind("technique/constant/emission")
    alpha = _read_opacity(profile)
    if not slots or (rgba := _read_colour(slots[0])) is None:
        texture = _read_texture(document, images, effect, slots[0]) if slots else None
        return Material(name, (1.0, 1.0, 1.0, alpha) if alpha < 1 else None, texture)
    # The standard names no colour space. Blender writes linear RGB, and other programs sRGB.
    is_linear = "Blender" in document.root.findtext("asset/contributor/authoring_tool", "")
    red, green, blue = rgba[:3].tolist()
    return Material(name, (red, green, blue, alpha) if is_linear else linear_base_colour(rgba[:3], alpha))


def _read_texture(document: _Document, images: ImageReader, effect: Element, slot: Element) -> bytes | None:
    """A sampler leads to an image, in version 1.4 by way of a surface. Some exporters name the image outright."""
    name = _child_attribute(slot, "texture", "texture")
    parameters = {parameter.get("sid"): parameter for parameter in effect.iter("newparam")}
    if (sampler := parameters.get(name)) is not None:
        name = sampler.findtext("sampler2D/source") or _child_attribute(sampler, "sampler2D/instance_image", "url")
    if (surface := parameters.get(name.strip())) is not None:
        name = surface.findtext("surface/init_from", "")
    if (image := document.find("image", name)) is None:
        return None
    file = image.findtext("init_from/ref") or image.findtext("init_from", "")
    return images.read(file.strip().removeprefix("file://"))


def _read_colour(slot: Element) -> Floats | None:
    """(4,) from 0 to 1."""
    values = np.nan_to_num(_parse_numbers(slot.find("color"))).clip(0, 1)
    return np.append(values, 1)[:4] if len(values) >= 3 else None


def _read_opacity(profile: Element) -> float:
    for transparent in profile.iterfind("technique/*/transparent"):
        if (rgba := _read_colour(transparent)) is not None:
            mode = transparent.get("opaque", "A_ONE")
            factor = np.prod(_parse_numbers(profile.find("technique/*/transparency/float")))
            amount = float(factor * (rgba[:3].mean() if mode.startswith("RGB") else rgba[3]))
            opacity = 1 - amount if mode.endswith("ZERO") else amount
            return opacity if 0 < opacity < 1 else 1.0  # Old exporters had it backwards, and wrote 0 for opaque.
    return 1.0


def _apply_morph(document: _Document, mesh: Shape, morph: Element) -> Shape:
    names, weights = _source_names(morph, "targets", "MORPH_TARGET"), _source_numbers(morph, "targets", "MORPH_WEIGHT")
    vertices, is_relative = mesh.vertices, morph.get("method") == "RELATIVE"
    for name, weight in zip(names, weights, strict=False):
        if weight:
            target = document.require("geometry", name).find("mesh")
            positions = document.read_source(_find_source(target, "vertices", "POSITION"), 3)[:, :3]
            if positions.shape != vertices.shape:
                raise PartwiseError(f"has a morph target, {name[:60]!r}, that does not fit its mesh")
            vertices = vertices + weight * (positions if is_relative else positions - mesh.vertices)
    return replace(mesh, vertices=vertices)


def _apply_skin(mesh: Shape, skin: Element, matrices: Floats) -> MeshInstance:
    """Linear blend skinning by (1 + J, 4, 4) matrices. The first is for joint -1, and for vertices with no weights."""
    count = len(mesh.vertices)
    vertex, joint, weight = _read_influences(skin, count, len(matrices))
    entries = matrices[:, :3].reshape(-1, 12).T
    sums = np.column_stack([np.bincount(vertex, weight * entry[joint], count) for entry in entries])
    totals = np.bincount(vertex, weight, count)[:, None]
    blended = np.where(totals == 0, entries[:, 0], sums / totals).reshape(-1, 3, 4)
    # A mirrored rig's reflection is left to the world matrix, which also reverses the winding.
    sign = -1.0 if (np.linalg.det(blended[:, :, :3]) < 0).mean() > 0.5 else 1.0
    linear, translations = sign * blended[:, :, :3], sign * blended[:, :, 3]
    if (normals := mesh.corner_normals) is not None:
        normals = unit(transform_vectors(normal_matrices(linear)[mesh.corners], normals)).astype(np.float32)
    skinned = replace(mesh, vertices=transform_vectors(linear, mesh.vertices) + translations, corner_normals=normals)
    return MeshInstance(skinned, np.diag([sign, sign, sign, 1]))


def _read_influences(skin: Element, vertex_count: int, matrix_count: int) -> tuple[Ints, Ints, Floats]:
    """The (N,) vertex, joint + 1 and weight of each of a skin's influences."""
    links = skin.iterfind("vertex_weights/input")
    offsets = {link.get("semantic"): _integer_attribute(link, "offset") for link in links}
    counts, indices = (_parse_numbers(skin.find(f"vertex_weights/{tag}"), int) for tag in ("vcount", "v"))
    weights, stride = _source_numbers(skin, "vertex_weights", "WEIGHT"), max(offsets.values(), default=0) + 1
    joint, weight_index = indices[offsets.get("JOINT", 0) :: stride] + 1, indices[offsets.get("WEIGHT", 0) :: stride]
    ranges = (counts, len(indices) + 1), (joint, matrix_count), (weight_index, len(weights))
    if len(counts) > vertex_count or int(counts.sum()) * stride != len(indices) or not all(starmap(_in_range, ranges)):
        raise PartwiseError("has a skin whose weights do not fit its mesh or its joints")
    return np.repeat(np.arange(len(counts)), counts), joint, weights[weight_index]


def _find_source(owner: Element | None, group: str, semantic: str) -> Element:
    """The owner's <source> that an input of its `group` names, or an empty one."""
    if owner is None or (link := owner.find(f"{group}/input[@semantic='{semantic}']")) is None:
        return Element("source")
    name = link.get("source", "").removeprefix("#")
    return next((source for source in owner.iterfind("source") if source.get("id") == name), Element("source"))


def _source_names(owner: Element, group: str, semantic: str) -> list[str]:
    source = _find_source(owner, group, semantic)
    return (source.findtext("Name_array") or source.findtext("IDREF_array") or "").split()


def _source_numbers(owner: Element, group: str, semantic: str) -> Floats:
    return _parse_numbers(_find_source(owner, group, semantic).find("float_array"))


def _parse_numbers(element: Element | None, dtype: type[float] | type[int] = float) -> NDArray[Any]:
    """(N,) the numbers in an element's text. 3ds Max writes decimal commas in some locales."""
    text = "" if element is None else element.text or ""
    return parse_rows(text.replace(",", "."), dtype).values


def _parse_exactly(count: int, element: Element) -> Floats:
    if len(values := _parse_numbers(element)) != count or not np.isfinite(values).all():
        raise PartwiseError(f"<{element.tag}> must hold {count} finite numbers")
    return values


def _integer_attribute(element: Element, key: str, default: int = 0) -> int:
    return parse_count(element.get(key, str(default)), key)


def _child_attribute(parent: Element, path: str, key: str, default: str = "") -> str:
    return next((child.get(key, default) for child in parent.iterfind(path)), default)


def _check_declared_count(element: Element, actual: int) -> None:
    if (declared := _integer_attribute(element, "count", actual)) != actual:
        raise PartwiseError(f"has a false count: <{element.tag}> declares {declared}, but holds {actual}")


def _in_range(indices: Ints, end: int) -> bool:
    return bool(((indices >= 0) & (indices < end)).all())
