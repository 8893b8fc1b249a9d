"""A COLLADA file's XML: its elements by id, and the numbers in them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial, reduce
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.geometry.ragged import concatenate_ranges, sizes_to_starts
from partwise.geometry.transforms import axis_angle_matrix, make_transform, transform_vectors
from partwise.geometry.triangles import triangulate_with_holes
from partwise.geometry.vectors import unit
from partwise.io.appearance import WHITE, linear_base_colour, to_rgba8
from partwise.io.parsing import check_element_limit, pad_degenerate_faces, parse_count, parse_rows, parse_xml, take_rows
from partwise.io.scene_graph import InstanceNode, MeshInstance, expand_instances
from partwise.io.side_files import read_texture
from partwise.shape import FaceTable, Floats, Ints, Material, Shape, normal_matrices


class _Document:
    def __init__(self, data: bytes) -> None:
        self.root = parse_xml(data)
        if self.root.tag != "COLLADA":
            raise PartwiseError(f"is not COLLADA: its outer element is <{self.root.tag[:40]}>")
        # By tag too, since exporters give a node, its geometry and its material one id.
        self._by_id = {(each.tag, each.get("id")): each for each in self.root.iter() if "id" in each.attrib}

    def find(self, tag: str, url: str | None) -> Element | None:
        """The element that `#id`, or a bare id, names."""
        name = (url or "").strip().removeprefix("#")
        return self._by_id.get((tag, name), self._by_id.get((tag, unquote(name))))

    def needed(self, tag: str, url: str | None) -> Element:
        if (element := self.find(tag, url)) is None:
            raise PartwiseError(f"names the {tag} {(url or '')[:60]!r}, which is not in the file")
        return element

    def children_of(self, node: Element) -> list[Element]:
        """The nodes in a node, and those that it instances."""
        return [
            each if each.tag == "node" else self.needed("node", each.get("url"))
            for each in node
            if each.tag in ("node", "instance_node")
        ]

    def rows_of(self, source: Element, width: int) -> Floats:
        """(N, width or more) the numbers of a <source>, as its accessor lays them out. Sources may share one array."""
        accessor = next(source.iterfind("technique_common/accessor"), Element("accessor"))
        if (array := source.find("float_array")) is None:
            array = self.needed("float_array", accessor.get("source"))
        values = _parse_numbers(array)
        _check_declared_count(array, len(values))
        values = values[parse_count(accessor.get("offset", "0"), "offset") :]
        if not len(values):
            return np.zeros((0, width))
        params = accessor.findall("param")
        stride = parse_count(accessor.get("stride", str(max(width, len(params)))), "stride")
        # A param with no name is skipped. Where too few have one, the exporter cannot have meant that.
        if len(columns := [place for place, each in enumerate(params[:stride]) if each.get("name")]) < width:
            columns = list(range(min(stride, width + 1)))
        if stride < width or len(values) <= columns[width - 1]:
            raise PartwiseError(f"has a <source> whose stride of {stride} does not fit its numbers")
        starts = np.arange(0, len(values) - columns[width - 1], stride)
        return values.take(starts[:, None] + columns[: width + 1], mode="clip")


def _parse_numbers(element: Element | None, kind: type[float] | type[int] = float) -> NDArray[Any]:
    """(N,) in an element's text. 3ds Max writes the decimal commas of the computer that it runs on."""
    text = "" if element is None else element.text or ""
    return parse_rows(text.replace(",", "."), kind).values


def _parse_exactly(count: int, element: Element) -> Floats:
    values = _parse_numbers(element)
    if len(values) != count or not np.isfinite(values).all():
        raise PartwiseError(f"<{element.tag}> must hold {count} finite numbers")
    return values


def _check_declared_count(element: Element, held: int) -> None:
    if (declared := parse_count(element.get("count", str(held)), "count")) != held:
        raise PartwiseError(f"has a false count: <{element.tag}> declares {declared}, but holds {held}")


# MERGED: COLLADA 1.4 and 1.5: the visual scene, flattened depth first.

_UP_AXES: dict[str, Literal["x", "y", "z"]] = {"X_UP": "x", "Y_UP": "y", "Z_UP": "z"}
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


def read_collada(data: bytes, path: Path) -> Shape:
    document = _Document(data)
    roots = _root_nodes(document)
    scene = _SceneReader(document, roots, path)
    shape = expand_instances(roots, scene.branch_of)
    up = _UP_AXES.get(document.root.findtext("asset/up_axis", "Y_UP").strip().upper())
    left_out = dict.fromkeys(
        things for tag, things in _IGNORED_ELEMENTS.items() if document.root.find(f".//{tag}") is not None
    )
    notes = *scene.controllers.notes, *(f"left out its {things}" for things in left_out)
    return replace(shape, up=up, metres_per_unit=_metres_per_unit(document.root), notes=notes)


class _SceneReader:
    def __init__(self, document: _Document, roots: list[Element], path: Path) -> None:
        self._document, self._materials = document, _MaterialReader(document, path)
        self._mesh_of, self._bound = cache(partial(_read_geometry, document)), cache(self._bind)
        self.controllers = _ControllerReader(document, roots, self._mesh_of)

    def branch_of(self, node: Element) -> InstanceNode[Element]:
        return InstanceNode(
            node.get("name", ""), _local_matrix(node), self._meshes_in(node), self._document.children_of(node)
        )

    def _meshes_in(self, node: Element) -> Iterator[MeshInstance]:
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
                yield MeshInstance(self._bound(mesh, bindings), fixed)

    def _bind(self, mesh: Shape, bindings: tuple[tuple[str, str], ...]) -> Shape:
        """With a material for each symbol. One that the instance does not bind may be a material's own id."""
        symbols, targets = mesh.materials, dict(bindings)
        assert symbols is not None
        found = [self._materials.named(targets.get(symbol.name, symbol.name)) for symbol in symbols.items]
        places = {material: place for place, material in enumerate(dict.fromkeys(filter(None, found)))}
        renumbered = np.array([places[material] if material else -1 for material in found], np.int32)
        return replace(mesh, materials=FaceTable(tuple(places), renumbered[symbols.of_face]) if places else None)


def _root_nodes(document: _Document) -> list[Element]:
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


# MERGED: The transform of a COLLADA node.

_TRANSFORM_SIZES = {"matrix": 16, "translate": 3, "rotate": 4, "scale": 3, "lookat": 9, "skew": 7}


def _local_matrix(node: Element) -> Floats:
    """(4, 4) from the node's frame to its parent's."""
    return reduce(np.matmul, (_transform_matrix(each) for each in node if each.tag in _TRANSFORM_SIZES), np.eye(4))


def _transform_matrix(step: Element) -> Floats:
    """(4, 4), for column vectors."""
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
        case _:
            # As in RenderMan: points slide along the second axis until the first has turned by the angle.
            along, across = _gram_schmidt(values[4:], values[1:4])
            slope = np.arctan2(values[1:4] @ along, values[1:4] @ across)
            shear = np.tan(slope + np.radians(values[0])) - np.tan(slope)
            return make_transform(np.eye(3) + shear * np.outer(along, across), np.zeros(3))


def _gram_schmidt(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Unit vectors along `first`, and along what of `second` is square to it."""
    first = first / np.linalg.norm(first)
    second = second - (second @ first) * first
    return first, second / np.linalg.norm(second)


# MERGED: A COLLADA geometry's polygons, in the file's order.

_FACE_PRIMITIVES = "triangles", "polylist", "polygons", "tristrips", "trifans"
_SEMANTIC_WIDTHS = {"POSITION": 3, "NORMAL": 3, "TEXCOORD": 2, "COLOR": 3}


class _Primitive(NamedTuple):
    """(F,) corners in each face, and for each semantic the id of its source and (C,) indices into that."""

    sizes: Ints
    inputs: dict[str, tuple[str, Ints]]


def _read_geometry(document: _Document, geometry: Element) -> Shape | None:
    """None if it has no faces. Its materials are only the symbols that each instance binds."""
    elements = [each for each in geometry.iterfind("mesh/*") if each.tag in _FACE_PRIMITIVES]
    check_element_limit(sum(parse_count(each.get("count", "0"), "count") for each in elements), "faces")
    shared = geometry.findall("mesh/vertices/input")
    sources = {source.get("id"): source for source in geometry.iterfind("mesh/source")}

    @cache
    def table(semantic: str, name: str) -> NDArray[Any]:
        if name not in sources:
            raise PartwiseError(f"names the source {name[:60]!r}, which is not in its mesh")
        rows = document.rows_of(sources[name], _SEMANTIC_WIDTHS[semantic])
        return to_rgba8(rows) if semantic == "COLOR" else np.ascontiguousarray(rows[:, : _SEMANTIC_WIDTHS[semantic]])

    positions = partial(table, "POSITION")
    read = {each: found for each in elements if len((found := _read_primitive(each, shared, positions)).sizes)}
    if not (primitives := list(read.values())):
        return None

    def at_corners(semantic: str, width: int, missing: float, kind: type) -> NDArray[Any] | None:
        if not any(semantic in primitive.inputs for primitive in primitives):
            return None
        pieces: list[NDArray[Any]] = []
        for sizes, inputs in primitives:
            if semantic in inputs:
                name, index = inputs[semantic]
                pieces.append(take_rows(table(semantic, name), index, missing).astype(kind, copy=False))
            else:
                pieces.append(np.full((sizes.sum(), width), missing, kind))
        return np.concatenate(pieces)

    symbols = tuple(Material(element.get("material", "")) for element in read)
    return Shape(
        vertices=positions(primitives[0].inputs["POSITION"][0]),
        corners=np.concatenate([primitive.inputs["POSITION"][1] for primitive in primitives]),
        face_starts=sizes_to_starts(np.concatenate([primitive.sizes for primitive in primitives])),
        materials=FaceTable(symbols, np.repeat(np.arange(len(symbols)), [len(each.sizes) for each in primitives])),
        uvs=at_corners("TEXCOORD", 2, np.nan, np.float64),
        corner_normals=at_corners("NORMAL", 3, np.nan, np.float32),
        colours=at_corners("COLOR", 4, WHITE, np.uint8),
    )


def _read_primitive(element: Element, shared: list[Element], positions: Callable[[str], Floats]) -> _Primitive:
    """`shared` are the inputs of the mesh's <vertices>, which all go by the index of the VERTEX input.

    `positions` gives the (V, 3) of a source.
    """
    offsets = {each: parse_count(each.get("offset", "0"), "offset") for each in element.iterfind("input")}
    sizes, corners = _read_faces(element, max(offsets.values(), default=0) + 1)
    columns: dict[str, tuple[str, int]] = {}
    for own, offset in offsets.items():
        for each in shared if own.get("semantic") == "VERTEX" else [own]:
            source = each.get("source", "").removeprefix("#")
            columns.setdefault(each.get("semantic", ""), (source, offset))
    if len(sizes) and "POSITION" not in columns:
        raise PartwiseError(f"has <{element.tag}> with no positions")
    if len(sizes) and element.tag == "polygons" and element.find("ph/h") is not None:
        source, offset = columns["POSITION"]
        sizes, corners = _triangulate_holed_polygons(element, sizes, corners, positions(source), offset)
    return _Primitive(sizes, {semantic: (source, corners[:, offset]) for semantic, (source, offset) in columns.items()})


def _triangulate_holed_polygons(
    element: Element, sizes: Ints, corners: Ints, vertices: Floats, offset: int
) -> tuple[Ints, Ints]:
    """The faces of `_read_faces`, with each polygon that has holes as its triangles. `offset` is that of the positions."""
    holes_of = {each.find("p"): each.findall("h") for each in element.iterfind("ph")}
    outlines = (each for each in element.iter("p") if (each.text or "").strip())
    faces: list[Ints] = []
    for outline, face in zip(outlines, np.split(corners, np.cumsum(sizes)[:-1]), strict=False):
        if not holes_of.get(outline):
            faces.append(face)
            continue
        hole_sizes, hole_corners = _parse_index_lists(holes_of[outline], corners.shape[1])
        rings = np.vstack([face, hole_corners])
        if not np.isfinite(points := take_rows(vertices, rings[:, offset], np.nan)).all():
            raise PartwiseError("has a polygon with holes whose vertices do not exist or are not finite")
        faces.extend(rings[triangulate_with_holes(points, np.cumsum([len(face), *hole_sizes]).tolist())])
    return np.array([len(face) for face in faces]), np.vstack(faces)


def _parse_index_lists(elements: Iterable[Element], stride: int) -> tuple[Ints, Ints]:
    """(N,) corners in each <p> or <h> that is not blank, and (C, stride) indices at each corner."""
    lists = parse_rows("\n".join((each.text or "").replace("\n", " ") for each in elements), int)
    if (lists.sizes % stride).any():
        raise PartwiseError("has faces whose indices do not fit their inputs")
    return lists.sizes // stride, lists.values.reshape(-1, stride)


def _read_faces(element: Element, stride: int) -> tuple[Ints, Ints]:
    """(F,) corners in each face, and (C, stride) indices at each corner. A polygon with holes gives its outline."""
    sizes, corners = _parse_index_lists(element.iter("p"), stride)
    if element.tag == "triangles":
        sizes = np.full(len(corners) // 3, 3)
    elif element.tag == "polylist":
        sizes = _parse_numbers(element.find("vcount"), int)
    _check_declared_count(element, len(sizes))
    if ((sizes < 0) | (sizes > len(corners))).any() or sizes.sum() != len(corners):
        raise PartwiseError(f"has false counts: <{element.tag}> does not list the corners that it declares")
    if element.tag in ("tristrips", "trifans"):
        triangles = _triangulate_strips_or_fans(sizes, is_fan=element.tag == "trifans")
        return np.full(len(triangles), 3), corners[triangles.ravel()]
    corners, starts = pad_degenerate_faces(corners, sizes)
    return np.diff(starts), corners


def _triangulate_strips_or_fans(sizes: Ints, is_fan: bool) -> Ints:
    """(T, 3) places in strips or fans of these sizes, laid end to end."""
    counts = (sizes - 2).clip(0)
    check_element_limit(int(counts.sum()), "faces")
    first, step = np.repeat(sizes_to_starts(sizes)[:-1], counts), concatenate_ranges(np.zeros_like(counts), counts)
    if is_fan:
        return np.column_stack([first, first + step + 1, first + step + 2])
    odd = step % 2  # Every other triangle of a strip runs backwards.
    return (first + step)[:, None] + np.column_stack([odd, 1 - odd, np.full_like(odd, 2)])


# MERGED: The diffuse colour or texture of COLLADA's materials.


class _MaterialReader:
    """Each material and each image is read once, when a mesh first uses it."""

    def __init__(self, document: _Document, path: Path) -> None:
        self._document = document
        self._read_image = cache(partial(read_texture, path))
        # The standard names no colour space. Blender writes linear light, and the others what their pickers show.
        self._is_linear = "Blender" in document.root.findtext("asset/contributor/authoring_tool", "")
        self.named = cache(self._read)

    def _read(self, url: str) -> Material | None:
        if (material := self._document.find("material", url)) is None:
            return None
        name = material.get("name") or material.get("id", "")
        effect = self._document.find("effect", _child_attribute(material, "instance_effect", "url"))
        if effect is None or (profile := effect.find("profile_COMMON")) is None:
            return Material(name)
        # An unlit material has only an emission.
        paint = next(
            (each for tag in ("*/diffuse", "constant/emission") for each in _find_in_technique(profile, tag)), None
        )
        alpha = _read_opacity(profile)
        if paint is None or (rgba := _read_colour(paint)) is None:
            texture = None if paint is None else self._texture(effect, _child_attribute(paint, "texture", "texture"))
            return Material(name, (1.0, 1.0, 1.0, alpha) if alpha < 1 else None, texture)
        red, green, blue = rgba[:3].tolist()
        return Material(name, (red, green, blue, alpha) if self._is_linear else linear_base_colour(rgba[:3], alpha))

    def _texture(self, effect: Element, name: str) -> bytes | None:
        """A sampler leads to an image, in version 1.4 by way of a surface. Some exporters name the image outright."""
        parameters = {each.get("sid"): each for each in effect.iter("newparam")}
        if (sampler := parameters.get(name)) is not None:
            name = sampler.findtext("sampler2D/source") or _child_attribute(sampler, "sampler2D/instance_image", "url")
        if (surface := parameters.get(name.strip())) is not None:
            name = surface.findtext("surface/init_from", "")
        if (image := self._document.find("image", name)) is None:
            return None
        file = (image.findtext("init_from/ref") or image.findtext("init_from", "")).strip().removeprefix("file://")
        return self._read_image(file)


def _find_in_technique(profile: Element, path: str) -> list[Element]:
    return profile.findall(f"technique/{path}")


def _child_attribute(parent: Element, path: str, key: str) -> str:
    return next((each.get(key, "") for each in parent.iterfind(path)), "")


def _read_colour(paint: Element) -> Floats | None:
    """(4,) from 0 to 1."""
    values = np.nan_to_num(_parse_numbers(paint.find("color"))).clip(0, 1)
    return np.append(values, 1)[:4] if len(values) >= 3 else None


def _read_opacity(profile: Element) -> float:
    for transparent in _find_in_technique(profile, "*/transparent"):
        if (rgba := _read_colour(transparent)) is not None:
            mode = transparent.get("opaque", "A_ONE")
            factor = np.prod(_parse_numbers(profile.find("technique/*/transparency/float")))
            amount = float(factor * (rgba[:3].mean() if mode.startswith("RGB") else rgba[3]))
            opacity = 1 - amount if mode.endswith("ZERO") else amount
            return opacity if 0 < opacity < 1 else 1.0  # Old exporters had it backwards, and wrote 0 for opaque.
    return 1.0


# MERGED: COLLADA's skins and morphs: a mesh as its joints and its morph weights pose it.


class _ControllerReader:
    """`roots` are the scene's top nodes, and `mesh_of` reads a <geometry>. `notes` gathers what was not applied."""

    def __init__(self, document: _Document, roots: list[Element], mesh_of: Callable[[Element], Shape | None]) -> None:
        self._document, self._roots, self._mesh_of = document, roots, mesh_of
        self._nodes_by_name = cache(self._name_nodes)
        self.notes: set[str] = set()

    def posed(self, instance: Element) -> MeshInstance | None:
        """An <instance_controller> of a skin, a morph, or a skin of a morph. A skin is placed by its joints alone."""
        skin, url = self._control("skin", instance.get("url"))
        morph, url = self._control("morph", url)
        if (mesh := self._mesh_of(self._document.needed("geometry", url))) is None:
            return None
        if morph is not None:
            mesh = self._morphed(mesh, morph)
        if skin is None:
            return MeshInstance(mesh)
        bind = skin.find("bind_shape_matrix")
        bind_shape = np.eye(4) if bind is None else _parse_exactly(16, bind).reshape(4, 4)
        if (matrices := self._joint_matrices(skin, instance)) is None:
            self.notes.add("left a skinned mesh in its bind pose, as its joints are not in the scene")
            return MeshInstance(mesh, bind_shape)
        return _apply_skinning(
            mesh, _blend_joint_matrices(skin, np.vstack([np.eye(4)[None], matrices]) @ bind_shape, len(mesh.vertices))
        )

    def _control(self, kind: str, url: str | None) -> tuple[Element | None, str | None]:
        """The skin or morph that `url` names, if it does, and the url of what lies under it."""
        controller = self._document.find("controller", url)
        control = None if controller is None else controller.find(kind)
        return control, url if control is None else control.get("source")

    def _morphed(self, mesh: Shape, morph: Element) -> Shape:
        weights = _source_numbers(_find_source(morph, "targets", "MORPH_WEIGHT"))
        is_relative = morph.get("method") == "RELATIVE"
        vertices = mesh.vertices
        for name, weight in zip(_source_names(_find_source(morph, "targets", "MORPH_TARGET")), weights, strict=False):
            if weight:
                target = self._document.needed("geometry", name)
                positions = self._document.rows_of(_find_source(target.find("mesh"), "vertices", "POSITION"), 3)[:, :3]
                if positions.shape != vertices.shape:
                    raise PartwiseError(f"has a morph target, {name[:60]!r}, that does not fit its mesh")
                vertices = vertices + weight * (positions if is_relative else positions - mesh.vertices)
        return replace(mesh, vertices=vertices)

    def _joint_matrices(self, skin: Element, instance: Element) -> Floats | None:
        """(J, 4, 4) from the bind pose to the world. None if a joint is missing."""
        names = _source_names(_find_source(skin, "joints", "JOINT"))
        by_name = self._nodes_by_name(tuple(each.text for each in instance.iterfind("skeleton")))
        if not names or not by_name.keys() >= set(names):
            return None
        if len(inverse_binds := _source_numbers(_find_source(skin, "joints", "INV_BIND_MATRIX"))) != 16 * len(names):
            raise PartwiseError("has a skin without an inverse bind matrix for each joint")
        return np.array([self._to_world[by_name[name]] for name in names]) @ inverse_binds.reshape(-1, 4, 4)

    def _name_nodes(self, skeletons: tuple[str | None, ...]) -> dict[str | None, Element]:
        """A joint is named by its sid under one of the skeletons. Exporters also use ids, names and other nodes."""
        tops = [top for url in skeletons if (top := self._document.find("node", url)) is not None] + self._roots
        nodes = [node for top in tops for node in top.iter("node") if node in self._to_world]
        return {node.get(key): node for key in ("name", "id", "sid") for node in reversed(nodes)}

    @cached_property
    def _to_world(self) -> dict[Element, Floats]:
        """(4, 4) for each node of the scene, where it is first used."""
        matrices: dict[Element, Floats] = {}
        pending: list[tuple[Element, Floats]] = [(node, np.eye(4)) for node in reversed(self._roots)]
        while pending:
            node, above = pending.pop()
            if node not in matrices:
                matrices[node] = above @ _local_matrix(node)
                pending += [(child, matrices[node]) for child in reversed(self._document.children_of(node))]
        return matrices


def _find_source(owner: Element | None, group: str, semantic: str) -> Element:
    """The owner's <source> that an input of its `group` names, or an empty one."""
    link = None if owner is None else owner.find(f"{group}/input[@semantic='{semantic}']")
    if owner is None or link is None:
        return Element("source")
    name = link.get("source", "").removeprefix("#")
    return next((each for each in owner.iterfind("source") if each.get("id") == name), Element("source"))


def _source_names(source: Element) -> list[str]:
    return (source.findtext("Name_array") or source.findtext("IDREF_array") or "").split()


def _source_numbers(source: Element) -> Floats:
    return _parse_numbers(source.find("float_array"))


def _blend_joint_matrices(skin: Element, matrices: Floats, vertex_count: int) -> Floats:
    """(V, 3, 4) each vertex's weighted mean of (1 + J, 4, 4) matrices.

    The first is that of joint -1, the bind shape, which a vertex with no weights also takes.
    """
    inputs = skin.iterfind("vertex_weights/input")
    offsets = {each.get("semantic"): parse_count(each.get("offset", "0"), "offset") for each in inputs}
    counts, indices = (_parse_numbers(skin.find(f"vertex_weights/{tag}"), int) for tag in ("vcount", "v"))
    table, stride = (
        _source_numbers(_find_source(skin, "vertex_weights", "WEIGHT")),
        max(offsets.values(), default=0) + 1,
    )
    misfit = PartwiseError("has a skin whose weights do not fit its mesh or its joints")
    if (
        len(counts) > vertex_count
        or not _indices_in_range(counts, len(indices) + 1)
        or int(counts.sum()) * stride != len(indices)
    ):
        raise misfit
    joint, place = indices[offsets.get("JOINT", 0) :: stride] + 1, indices[offsets.get("WEIGHT", 0) :: stride]
    if not (_indices_in_range(joint, len(matrices)) and _indices_in_range(place, len(table))):
        raise misfit
    vertex, weight = np.repeat(np.arange(len(counts)), counts), table[place]
    entries = matrices[:, :3].reshape(-1, 12).T
    sums = np.column_stack([np.bincount(vertex, weight * entry[joint], vertex_count) for entry in entries])
    totals = np.bincount(vertex, weight, vertex_count)[:, None]
    return np.where(totals == 0, entries[:, 0], sums / totals).reshape(-1, 3, 4)


def _indices_in_range(indices: Ints, count: int) -> bool:
    return bool(((indices >= 0) & (indices < count)).all())


def _apply_skinning(mesh: Shape, blended: Floats) -> MeshInstance:
    """With each vertex under its matrix of (V, 3, 4)."""
    # A mirrored rig's reflection is left to the placement, which also reverses the faces.
    side = -1.0 if (np.linalg.det(blended[:, :, :3]) < 0).mean() > 0.5 else 1.0
    linear, shifts = side * blended[:, :, :3], side * blended[:, :, 3]
    normals = mesh.corner_normals
    if normals is not None:
        normals = unit(transform_vectors(normal_matrices(linear)[mesh.corners], normals)).astype(np.float32)
    posed = replace(mesh, vertices=transform_vectors(linear, mesh.vertices) + shifts, corner_normals=normals)
    return MeshInstance(posed, np.diag([side, side, side, 1]))
