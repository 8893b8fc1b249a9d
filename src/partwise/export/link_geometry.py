"""Each link's surface in the first pose, gathered from every pose: the inside of a drawer may show in only one."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from partwise.errors import PartwiseError
from partwise.geometry.convex import Hull, convex_decomposition
from partwise.geometry.inertia import MassProperties, mesh_moments, simplex_moments
from partwise.geometry.mesh import clean_mesh
from partwise.geometry.normals import principal_axes
from partwise.geometry.ragged import group_indices
from partwise.geometry.reconstruction import (
    RECONSTRUCTION_NEIGHBOURS,
    estimate_cloud_area,
    in_large_clusters,
    reconstruct_surface,
    statistical_inliers,
)
from partwise.geometry.sampling import sample_dense, voxel_downsample
from partwise.geometry.transforms import forward_kinematics, joint_values_at, transform_points
from partwise.geometry.triangles import subdivide, triangle_areas, triangle_soup, triangulate
from partwise.io import scene_graph
from partwise.parts import PRISMATIC, Joint, Parts
from partwise.shape import Bools, Floats, Ints, Shape

_MERGE_DISTANCE = 0.01
"""Surfaces of two poses this close, as a share of the size, are one."""
_RECONSTRUCTION_CELLS = 20_000
_MIN_CELL_SIZE = 1 / 200
_BARYCENTRIC_PROBES = np.array([[4, 4, 4], [10, 1, 1], [1, 10, 1], [1, 1, 10], [2, 5, 5], [5, 2, 5], [5, 5, 2]]) / 12


class LinkSurface(NamedTuple):
    """Triangle meshes: the `faces` of the poses that are meshes, and a two-sided `skin` where only a cloud saw it."""

    faces: Shape | None
    skin: Shape | None


def link_surfaces(
    shapes: Sequence[Shape], parts: Parts, link_of: Ints, to_metres: Floats, size: float, told: Callable[[str], None]
) -> list[LinkSurface]:
    """One for each link. `link_of` is (parts,), `to_metres` is (4, 4) from the first pose, and `size` is in metres."""
    count, near = link_of.max() + 1, _MERGE_DISTANCE * size
    faces: list[Shape | None] = [None] * count
    scanned: list[list[Floats]] = [[] for _ in range(count)]
    if len(shapes) > 1 and any(joint and not joint.values for joint in parts.joints):
        told("surfaces: only the first pose's, as a joint does not give its values in the others")
        shapes = shapes[:1]
    added = 0
    for pose, shape in enumerate(shapes):
        backs = np.empty((count, 4, 4))
        backs[link_of] = to_metres @ _transforms_to_first_pose(parts, pose)
        link = link_of[parts.in_pose(pose).part_of]
        if shape.is_cloud:
            for own, back, points in zip(scanned, backs, _points_by_link(shape, link, count), strict=True):
                own.append(transform_points(back, points))
            continue
        corners, face = triangulate(shape)
        for index, own_triangles in enumerate(group_indices(link[face], count)):
            mesh = _transformed_submesh(shape.vertices, shape.corners[corners[own_triangles]], backs[index])
            known = faces[index]
            if known and mesh:
                mesh = _uncovered_surface(mesh, known, near)
            added += mesh.face_count if mesh and pose else 0
            faces[index] = _concatenate_optional(known, mesh)
    if added:
        told(f"surfaces: {added:,} triangles that only later poses show were added to their links")
    skins = _reconstruct_link_surfaces(scanned, faces, size, told) if any(scanned) else [None] * count
    return [LinkSurface(*pair) for pair in zip(faces, skins, strict=True)]


def _concatenate_optional(first: Shape | None, second: Shape | None) -> Shape | None:
    """Either may be missing."""
    return scene_graph.concatenate_shapes([first, second]) if first and second else first or second


def _transforms_to_first_pose(parts: Parts, pose: int) -> Floats:
    """(parts, 4, 4) from where a pose's file has each part."""
    if not pose:
        return np.eye(4)[None]
    if not np.linalg.det(placement := parts.later_poses[pose - 1].placement):
        raise PartwiseError(f"the placement of pose {pose + 1} flattens the object, so it cannot be undone")
    return np.linalg.inv(placement @ forward_kinematics(parts.joints, joint_values_at(parts.joints, pose)))


def _transformed_submesh(vertices: Floats, triangles: Ints, motion: Floats) -> Shape | None:
    """None if the (T, 3) triangles have no area."""
    used, corners = np.unique(triangles, return_inverse=True)
    moved, corners = transform_points(motion, vertices[used]), corners.reshape(-1, 3)
    if not len(used) or triangle_areas(moved[corners]).sum() <= 1e-8 * np.ptp(moved, axis=0).max() ** 2:
        return None
    return Shape.from_arrays(moved, corners)


def _uncovered_surface(mesh: Shape, known: Shape, near: float) -> Shape | None:
    """What of `mesh` is not within `near` of `known`. A triangle that is partly so is cut up."""
    triangles, old = triangle_soup(mesh), triangle_soup(known)
    if triangles.shape == old.shape and np.abs(triangles - old).max() < near:
        return None
    tree, new = KDTree(sample_dense(old, near / 2)), []
    while len(triangles):
        lacked = np.isinf(tree.query(_BARYCENTRIC_PROBES @ triangles, distance_upper_bound=near)[0]).mean(axis=1)
        is_large = triangle_areas(triangles) > 4 * near**2
        is_mixed = is_large & (lacked > 0) & (lacked < 1)
        new.append(triangles[(lacked > 0.4) & ~is_mixed])
        triangles = subdivide(triangles[is_mixed])
    vertices, corners = np.unique(np.concatenate(new).reshape(-1, 3), axis=0, return_inverse=True)
    return _transformed_submesh(vertices, corners.reshape(-1, 3), np.eye(4))


def _points_by_link(cloud: Shape, link: Ints, count: int) -> list[Floats]:
    """With no strays, nor points that few of their neighbours agree with: the wrong link would carry them off."""
    kept = statistical_inliers(cloud)
    points, link = cloud.vertices[kept], link[kept]
    if len(kept) > RECONSTRUCTION_NEIGHBOURS:
        agreeing = link[KDTree(points).query(points, RECONSTRUCTION_NEIGHBOURS + 1)[1][:, 1:]] == link[:, None]
        link = np.where(agreeing.mean(axis=1) >= 1 / 3, link, -1)
    return [points[own] for own in group_indices(link, count)]


def _reconstruct_link_surfaces(
    scanned: list[list[Floats]], faces: list[Shape | None], size: float, told: Callable[[str], None]
) -> list[Shape | None]:
    clouds = [np.concatenate(own) for own in scanned]
    for index, (points, mesh) in enumerate(zip(clouds, faces, strict=True)):
        if len(points) > RECONSTRUCTION_NEIGHBOURS:
            points = points[in_large_clusters(points)]
        if mesh and len(points):
            tree = KDTree(sample_dense(triangle_soup(mesh), _MERGE_DISTANCE * size / 2))
            is_new = np.isinf(tree.query(points, distance_upper_bound=2 * _MERGE_DISTANCE * size)[0])
            points = _coherent_new_points(points, is_new)
        clouds[index] = points
    area = sum(estimate_cloud_area(points) for points in clouds if len(points) > RECONSTRUCTION_NEIGHBOURS)
    cell = max(np.sqrt(area / _RECONSTRUCTION_CELLS), _MIN_CELL_SIZE * size)
    skins, used = [_reconstruct_link_surface(points, cell) for points in clouds], sum(map(len, clouds))
    if any(skins):
        told(
            f"surfaces: made from {used:,} scanned points, carried to the first pose with strays dropped, smoothed, "
            f"joined to their neighbours and wrapped in a thin skin on a grid of {1000 * cell:.2g} mm; "
            "what no pose shows stays open"
        )
    else:
        told("surfaces: none were made from the scanned points, as too few lie off the meshes' faces")
    return skins


def _coherent_new_points(points: Floats, is_new: Bools) -> Floats:
    """The new ones among (N, 3) points that lie together. The tail of a scanner's noise does not."""
    if len(points) <= RECONSTRUCTION_NEIGHBOURS:
        return points[:0]
    return points[is_new & (is_new[KDTree(points).query(points, RECONSTRUCTION_NEIGHBOURS)[1]].mean(axis=1) > 0.5)]


def _reconstruct_link_surface(points: Floats, cell: float) -> Shape | None:
    if len(points) < 3 or not np.ptp(points, axis=0).any():
        return None
    # A knob needs a finer grid than the cabinet that it is on.
    cell = max(min(cell, np.ptp(points, axis=0).max() / 16), cell / 8)
    points = voxel_downsample(points, 1.2 * cell)
    if len(points) > RECONSTRUCTION_NEIGHBOURS:
        return Shape.from_arrays(*reconstruct_surface(points, cell))
    hull = Hull.from_points(points, cell)  # So few points show no more than where a button is.
    return Shape.from_arrays(hull.vertices, hull.triangles)


# MERGED: A link's surface as a rigid body: a mesh to see, matter to weigh, and convex pieces to touch.

# Shares of the object's longest side.
WALL_THICKNESS = 0.01
MIN_THICKNESS = 0.002
_DECOMPOSITION_CELL = 0.01


class RigidBody(NamedTuple):
    """In metres. `wall_volume` is what of its matter stands for open surfaces, and not for closed solids."""

    visual: Shape
    mass_properties: MassProperties
    colliders: list[Hull]
    wall_volume: float
    was_flat: bool


def build_rigid_body(surface: LinkSurface, size: float) -> RigidBody | None:
    """None for a link with no surface. `size` is the whole object's longest side."""
    if (visual := _concatenate_optional(*surface)) is None:
        return None
    moments: Floats = np.zeros((4, 4))
    wall_volume, pieces = 0.0, []
    if surface.faces:
        mesh = clean_mesh(surface.faces, in_place=True)
        moments, wall_volume = mesh_moments(triangle_soup(surface.faces), mesh, WALL_THICKNESS * size)
        pieces = [mesh.vertices[mesh.triangles[own]] for own in group_indices(mesh.component, mesh.component.max() + 1)]
    if surface.skin:
        pieces.append(skin := triangle_soup(surface.skin))
        volumes = triangle_areas(skin) * WALL_THICKNESS * size / 2  # It has two sides.
        moments, wall_volume = moments + simplex_moments(skin, volumes), wall_volume + volumes.sum()

    thinnest, normal = MIN_THICKNESS * size, principal_axes(visual.vertices)[0]
    # A small link is looked at more closely, and one that later poses made large no less quickly.
    length = np.ptp(visual.vertices, axis=0).max()
    cell = max(min(_DECOMPOSITION_CELL * size, length / 24), length / 128, thinnest)
    colliders = convex_decomposition([piece for piece in pieces if triangle_areas(piece).any()], cell, thinnest)
    if was_flat := bool(np.ptp(visual.vertices @ normal) < thinnest / 10):
        visual = _extrude_sheet(visual, normal * thinnest / 2)
    return RigidBody(visual, MassProperties.from_moments(moments, thinnest), colliders, float(wall_volume), was_flat)


def _extrude_sheet(sheet: Shape, step: Floats) -> Shape:
    """A flat mesh as a closed plate that reaches the (3,) `step` to each side."""
    mesh = clean_mesh(sheet, in_place=True)
    corners, count = mesh.vertices[mesh.triangles], len(mesh.vertices)
    is_backwards = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) @ step < 0
    top = np.where(is_backwards[:, None], mesh.triangles[:, ::-1], mesh.triangles)
    start, end = top.ravel(), np.roll(top, -1, axis=1).ravel()
    on_rim = ~np.isin(start * count + end, end * count + start)
    start, end = start[on_rim], end[on_rim]
    rim = np.column_stack([start, start + count, end + count, start, end + count, end]).reshape(-1, 3)
    vertices = np.concatenate([mesh.vertices + step, mesh.vertices - step])
    return Shape.from_arrays(vertices, np.concatenate([top, top[:, ::-1] + count, rim]))


# MERGED: Trim colliders until links do not overlap where they were seen to be.
# MERGED: Modelled links pass through each other, and scanned ones blur together. URDF cannot say which contacts to ignore, so a
# MERGED: simulator would throw such links apart or jam them.

_SWEEP_STEP = 0.03
"""Between the places tried along a joint's way: twice this in radians, or this share of the size."""
_MAX_SWEEP_STEPS = 64


def trim_colliders(
    colliders: Sequence[list[Hull]], joints: Sequence[Joint | None], size: float, gap: float
) -> tuple[list[list[Hull]], int]:
    """Each link's hulls, about `gap` clear of the others', and how many were trimmed or dropped for that."""
    hulls: list[list[Hull | None]] = [list(own) for own in colliders]
    for first, second, motion in _collision_pairs(joints, [bool(own) for own in colliders], size):
        if hulls[first] and hulls[second]:
            _separate_hulls(hulls[first], hulls[second], motion, gap)
    pairs = zip(itertools.chain(*colliders), itertools.chain(*hulls), strict=True)
    return [[hull for hull in own if hull] for own in hulls], sum(before is not after for before, after in pairs)


def nearest_solid_ancestor(joints: Sequence[Joint | None], is_solid: Sequence[bool], link: int) -> int:
    """The nearest link above this one that has a surface, or else the base."""
    while joint := joints[link]:
        if is_solid[link := joint.parent]:
            break
    return link


def _collision_pairs(
    joints: Sequence[Joint | None], is_solid: list[bool], size: float
) -> Iterator[tuple[int, int, Floats]]:
    """Two links, and the (4, 4) motion of the second as the first sees it.

    All pairs meet in each pose. Between poses only a link and its holder do: a door may truly be in a drawer's way.
    """
    count = min([len(joint.values) for joint in joints if joint and joint.values], default=1)
    stops = np.array([[0.0] * len(joints), *(joint_values_at(joints, pose) for pose in range(1, count))])
    for values in stops:
        motions = forward_kinematics(joints, values.tolist())
        for first, second in itertools.combinations(np.flatnonzero(is_solid).tolist(), 2):
            yield first, second, np.linalg.inv(motions[first]) @ motions[second]
    steps = np.array([_SWEEP_STEP * (size if joint and joint.type == PRISMATIC else 2) for joint in joints])
    for link, joint in enumerate(joints):
        if not joint or not is_solid[link]:
            continue
        holder, ways = nearest_solid_ancestor(joints, is_solid, link), list(itertools.pairwise(stops))
        if not joint.values:
            own = np.arange(len(joints)) == link
            low, high = joint.limits or ((0, 0) if joint.type == PRISMATIC else (-np.pi, np.pi))
            ways = [(own * low, own * high)]
        for start, end in ways:
            for values in np.linspace(start, end, 2 + int(min((np.abs(end - start) / steps).max(), _MAX_SWEEP_STEPS))):
                motions = forward_kinematics(joints, values.tolist())
                yield holder, link, np.linalg.inv(motions[holder]) @ motions[link]


def _separate_hulls(firsts: list[Hull | None], seconds: list[Hull | None], motion: Floats, gap: float) -> None:
    """Of each pair that overlaps, cut the one whose link loses the lesser share, in place. None is cut away."""
    moved = [hull and hull.transform(motion) for hull in seconds]
    totals = [sum(hull.volume for hull in own if hull) for own in (firsts, seconds)]
    here, there = _bounding_boxes(firsts)[:, None], _bounding_boxes(moved)[None]
    is_near = ((here[..., 0, :] < there[..., 1, :] + gap) & (there[..., 0, :] < here[..., 1, :] + gap)).all(axis=2)
    for one, other in np.argwhere(is_near):
        first, second = firsts[one], moved[other]
        if first is None or second is None:
            continue
        normals = np.concatenate([first.normals, -first.normals, second.normals, -second.normals])
        heights = first.vertices @ normals.T, second.vertices @ normals.T
        top, bottom = heights[0].max(axis=0), heights[1].min(axis=0)
        if (top - bottom).min() < -gap / 4:
            continue
        shares = [((top - bottom + gap) / np.ptp(own, axis=0)).clip(0, 1) for own in heights]
        if shares[0].min() * first.volume / totals[0] < shares[1].min() * second.volume / totals[1]:
            best = shares[0].argmin()
            firsts[one] = first.clip_by_plane(normals[best], bottom[best] - gap, gap)
        else:
            best = shares[1].argmin()
            moved[other] = rest = second.clip_by_plane(-normals[best], -top[best] - gap, gap)
            seconds[other] = rest and rest.transform(np.linalg.inv(motion))


def _bounding_boxes(hulls: Sequence[Hull | None]) -> Floats:
    """(H, 2, 3) lowest and highest corners. NaN is near nothing."""
    nowhere = np.full((2, 3), np.nan)
    return np.array([(hull.vertices.min(axis=0), hull.vertices.max(axis=0)) if hull else nowhere for hull in hulls])
