"""COLLADA's skins and morphs: a mesh as its joints and its morph weights pose it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from xml.etree.ElementTree import Element

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.collada_document import Document, exactly, numbers_of
from partwise.files.collada_transforms import local_matrix
from partwise.files.indices import as_count
from partwise.files.instancing import Placed
from partwise.geometry.skinning import applied
from partwise.geometry.vectors import unit
from partwise.shape import Floats, Ints, Shape, normal_matrices


class Controllers:
    """`roots` are the scene's top nodes, and `mesh_of` reads a <geometry>. `notes` gathers what was not applied."""

    def __init__(self, document: Document, roots: list[Element], mesh_of: Callable[[Element], Shape | None]) -> None:
        self._document, self._roots, self._mesh_of = document, roots, mesh_of
        self._nodes_by_name = cache(self._name_nodes)
        self.notes: set[str] = set()

    def posed(self, instance: Element) -> Placed | None:
        """An <instance_controller> of a skin, a morph, or a skin of a morph. A skin is placed by its joints alone."""
        skin, url = self._control("skin", instance.get("url"))
        morph, url = self._control("morph", url)
        if (mesh := self._mesh_of(self._document.needed("geometry", url))) is None:
            return None
        if morph is not None:
            mesh = self._morphed(mesh, morph)
        if skin is None:
            return Placed(mesh)
        bind = skin.find("bind_shape_matrix")
        bind_shape = np.eye(4) if bind is None else exactly(16, bind).reshape(4, 4)
        if (matrices := self._joint_matrices(skin, instance)) is None:
            self.notes.add("left a skinned mesh in its bind pose, as its joints are not in the scene")
            return Placed(mesh, bind_shape)
        return _skinned(mesh, _blended(skin, np.vstack([np.eye(4)[None], matrices]) @ bind_shape, len(mesh.vertices)))

    def _control(self, kind: str, url: str | None) -> tuple[Element | None, str | None]:
        """The skin or morph that `url` names, if it does, and the url of what lies under it."""
        controller = self._document.find("controller", url)
        control = None if controller is None else controller.find(kind)
        return control, url if control is None else control.get("source")

    def _morphed(self, mesh: Shape, morph: Element) -> Shape:
        weights = _numbers_in(_source(morph, "targets", "MORPH_WEIGHT"))
        is_relative = morph.get("method") == "RELATIVE"
        vertices = mesh.vertices
        for name, weight in zip(_names_in(_source(morph, "targets", "MORPH_TARGET")), weights, strict=False):
            if weight:
                target = self._document.needed("geometry", name)
                positions = self._document.rows_of(_source(target.find("mesh"), "vertices", "POSITION"), 3)[:, :3]
                if positions.shape != vertices.shape:
                    raise PartwiseError(f"has a morph target, {name[:60]!r}, that does not fit its mesh")
                vertices = vertices + weight * (positions if is_relative else positions - mesh.vertices)
        return replace(mesh, vertices=vertices)

    def _joint_matrices(self, skin: Element, instance: Element) -> Floats | None:
        """(J, 4, 4) from the bind pose to the world. None if a joint is missing."""
        names = _names_in(_source(skin, "joints", "JOINT"))
        by_name = self._nodes_by_name(tuple(each.text for each in instance.iterfind("skeleton")))
        if not names or not by_name.keys() >= set(names):
            return None
        if len(inverse_binds := _numbers_in(_source(skin, "joints", "INV_BIND_MATRIX"))) != 16 * len(names):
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
                matrices[node] = above @ local_matrix(node)
                pending += [(child, matrices[node]) for child in reversed(self._document.children_of(node))]
        return matrices


def _source(owner: Element | None, group: str, semantic: str) -> Element:
    """The owner's <source> that an input of its `group` names, or an empty one."""
    link = None if owner is None else owner.find(f"{group}/input[@semantic='{semantic}']")
    if owner is None or link is None:
        return Element("source")
    name = link.get("source", "").removeprefix("#")
    return next((each for each in owner.iterfind("source") if each.get("id") == name), Element("source"))


def _names_in(source: Element) -> list[str]:
    return (source.findtext("Name_array") or source.findtext("IDREF_array") or "").split()


def _numbers_in(source: Element) -> Floats:
    return numbers_of(source.find("float_array"))


def _blended(skin: Element, matrices: Floats, vertex_count: int) -> Floats:
    """(V, 3, 4) each vertex's weighted mean of (1 + J, 4, 4) matrices.

    The first is that of joint -1, the bind shape, which a vertex with no weights also takes.
    """
    inputs = skin.iterfind("vertex_weights/input")
    offsets = {each.get("semantic"): as_count(each.get("offset", "0"), "offset") for each in inputs}
    counts, indices = (numbers_of(skin.find(f"vertex_weights/{tag}"), int) for tag in ("vcount", "v"))
    table, stride = _numbers_in(_source(skin, "vertex_weights", "WEIGHT")), max(offsets.values(), default=0) + 1
    misfit = PartwiseError("has a skin whose weights do not fit its mesh or its joints")
    if (
        len(counts) > vertex_count
        or not _within(counts, len(indices) + 1)
        or int(counts.sum()) * stride != len(indices)
    ):
        raise misfit
    joint, place = indices[offsets.get("JOINT", 0) :: stride] + 1, indices[offsets.get("WEIGHT", 0) :: stride]
    if not (_within(joint, len(matrices)) and _within(place, len(table))):
        raise misfit
    vertex, weight = np.repeat(np.arange(len(counts)), counts), table[place]
    entries = matrices[:, :3].reshape(-1, 12).T
    sums = np.column_stack([np.bincount(vertex, weight * entry[joint], vertex_count) for entry in entries])
    totals = np.bincount(vertex, weight, vertex_count)[:, None]
    return np.where(totals == 0, entries[:, 0], sums / totals).reshape(-1, 3, 4)


def _within(indices: Ints, count: int) -> bool:
    return bool(((indices >= 0) & (indices < count)).all())


def _skinned(mesh: Shape, blended: Floats) -> Placed:
    """With each vertex under its matrix of (V, 3, 4)."""
    # A mirrored rig's reflection is left to the placement, which also reverses the faces.
    side = -1.0 if (np.linalg.det(blended[:, :, :3]) < 0).mean() > 0.5 else 1.0
    linear, shifts = side * blended[:, :, :3], side * blended[:, :, 3]
    normals = mesh.corner_normals
    if normals is not None:
        normals = unit(applied(normal_matrices(linear)[mesh.corners], normals)).astype(np.float32)
    posed = replace(mesh, vertices=applied(linear, mesh.vertices) + shifts, corner_normals=normals)
    return Placed(posed, np.diag([side, side, side, 1]))
