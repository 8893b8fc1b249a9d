"""Three more forms of a training mesh, which only the recipe needs: united, simplified and scanned."""

import fast_simplification
import numpy as np
from manifold3d import Manifold, ManifoldError, Mesh, OpType
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.geometry.grouping import first_indices, group_indices, merge_parallel_edges, row_ids
from partwise.geometry.mesh import weld_and_ungroup
from partwise.geometry.submesh import remove_unreferenced
from partwise.geometry.triangles import area_vectors, face_areas, face_centres
from partwise.geometry.vectors import dot
from partwise.segmentation.surface import SurfaceGraph, surface_graph
from partwise.shape import Floats, Ints, Shape
from partwise.synth.forms import Segmented, in_form
from partwise.synth.remeshing import remesh

FINE_FACES, SIMPLIFIED_FACES = (3000, 20_000), (800, 16_000)
SCAN_CELLS, SCAN_VIEWS = (55, 100), (5, 20)
MIN_BEND, MIN_CREASED = 0.07, 0.35
"""A boundary shows in a scan if the surface bends inwards by so many radians along this fraction of it."""
MIN_SCANNED_PART = 0.002
"""As a fraction of the area. In a scan, a smaller part is no different from a flaw."""


def in_forms(mesh: Segmented, forms: str, rng: Generator) -> Segmented:
    """In each of the forms that are joined by spaces, one after the other: these three, and those of `in_form`."""
    for form in forms.split():
        change = {"united": unite, "simplified": simplify, "scanned": scan}.get(form)
        mesh = change(mesh, rng) if change else in_form(mesh, form, rng)
    return mesh


def unite(mesh: Segmented, rng: Generator) -> Segmented:
    """The boolean union of its closed pieces, with sharp creases as CAD gives them, and often finely tessellated."""
    piece = row_ids(mesh.shape.groups.of_face[:, None])
    vertices, triangles, solids, face_of_id = mesh.shape.vertices, mesh.triangles, [], {}
    is_open = np.ones(len(piece), bool)
    for faces, first in zip(group_indices(piece, piece.max() + 1), first_indices(piece), strict=True):
        if solid := _solid(vertices, triangles[faces]):
            solids.append(solid)
            face_of_id[solid.original_id()], is_open[faces] = first, False
    if not solids:
        return mesh.with_shape(weld_and_ungroup(mesh.shape))
    union = Manifold.batch_boolean(solids, OpType.Add)
    if rng.random() < 0.5:
        union = union.refine_to_length(np.sqrt(3 * face_areas(mesh.shape).sum() / rng.uniform(*FINE_FACES)))
    united = union.to_mesh()
    source = np.repeat([face_of_id[run] for run in united.run_original_id], np.diff(united.run_index) // 3)
    triangles = np.vstack([united.tri_verts + len(vertices), triangles[is_open]])
    shape = weld_and_ungroup(Shape.from_arrays(np.vstack([vertices, united.vert_properties]), triangles))
    return mesh.resampled(shape, np.concatenate([source, np.flatnonzero(is_open)]).astype(np.int64))


def simplify(mesh: Segmented, rng: Generator) -> Segmented:
    """By quadric edge collapse, as generated meshes are for games."""
    count = min(int(rng.integers(*SIMPLIFIED_FACES)), mesh.shape.face_count // 2)
    shape = Shape.from_arrays(*fast_simplification.simplify(mesh.shape.vertices, mesh.triangles, target_count=count))
    return mesh.resampled(shape, KDTree(face_centres(mesh.shape)).query(face_centres(shape))[1])


def scan(mesh: Segmented, rng: Generator) -> Segmented:
    """As reconstructed from a few views. Parts that meet with no concave crease are one.

    Real boards show a groove where they meet, so a scanned box with none was made in one piece.
    """
    mesh = mesh.resampled(*remesh(mesh.shape, int(rng.integers(*SCAN_CELLS)), rng, int(rng.integers(*SCAN_VIEWS))))
    surface = surface_graph(mesh.shape, None)
    return mesh._replace(truths=np.array([_join_flush_parts(surface, truth) for truth in mesh.truths]))


def _join_flush_parts(surface: SurfaceGraph, truth: Ints) -> Ints:
    """(F,) the parts, after joining those whose boundaries do not show, the longest uncreased one first."""
    edges, part = surface.adjacency, np.zeros(len(surface.areas), np.int64)
    part[surface.element_of] = truth
    is_creased = np.zeros(len(part), bool)
    is_creased[edges.first[edges.bend > MIN_BEND]] = is_creased[edges.second[edges.bend > MIN_BEND]] = True
    is_large = (np.bincount(part, surface.areas) > MIN_SCANNED_PART * surface.areas.sum())[part]
    edges = edges.select(part[edges.first] != part[edges.second])
    ends = np.array([edges.first, edges.second])
    shows = is_creased[ends].any(axis=0) & is_large[ends].all(axis=0)
    lengths = np.column_stack([edges.length, edges.length * shows])
    joined = np.arange(truth.max() + 1)
    while True:
        first, second, sums = merge_parallel_edges(*joined[part[ends]], lengths, len(joined))
        shortfall = MIN_CREASED * sums[:, 0] - sums[:, 1]
        if not (shortfall > 0).any():
            return joined[truth]
        joined[joined == first[shortfall.argmax()]] = second[shortfall.argmax()]


def _solid(vertices: Floats, triangles: Ints) -> Manifold | None:
    """None unless the triangles are closed and consistently wound."""
    corners, used = remove_unreferenced(triangles.ravel(), vertices)
    triangles = corners.reshape(-1, 3)
    if dot(area_vectors(used[triangles]), used[triangles[:, 0]]).sum() < 0:
        triangles = triangles[:, ::-1]
    try:
        solid = Manifold(Mesh(used.astype(np.float32), np.ascontiguousarray(triangles, np.uint32)))
    except ManifoldError:
        return None
    return solid.as_original() if solid.volume() > 0 else None
