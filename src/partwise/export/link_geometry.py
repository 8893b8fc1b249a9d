"""The geometry of an asset's links: surfaces fused from all poses, mass properties, and convex colliders."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from partwise.errors import OnNote, PartwiseError
from partwise.geometry import reconstruction
from partwise.geometry.convex import Hull, convex_decomposition
from partwise.geometry.grouping import group_indices
from partwise.geometry.inertia import MassProperties, mesh_moments, simplex_moments
from partwise.geometry.mesh import clean_mesh
from partwise.geometry.normals import principal_axes
from partwise.geometry.reconstruction import RECONSTRUCTION_NEIGHBOURS
from partwise.geometry.sampling import sample_dense, voxel_downsample
from partwise.geometry.transforms import forward_kinematics, joint_values_at, transform_points
from partwise.geometry.triangles import area_vectors, subdivide, triangle_areas, triangle_soup, triangulate
from partwise.io.scene_graph import concatenate_shapes
from partwise.parts import PRISMATIC, Joint, Parts
from partwise.shape import Floats, Ints, Shape

# These lengths are fractions of the object's longest side.
WALL_THICKNESS, MIN_THICKNESS = 0.01, 0.002
_MERGE_DISTANCE = 0.01  # Surfaces of two poses that are this close are one.
_MIN_RECONSTRUCTION_CELL, _MAX_DECOMPOSITION_CELL = 1 / 200, 0.01
_SWEEP_STEP = 0.03  # Between the joint values that are checked for collisions. In radians it is twice this.

_MAX_SWEEP_STEPS, _RECONSTRUCTION_CELLS = 64, 20_000
_MIN_DECOMPOSITION_CELLS, _MAX_DECOMPOSITION_CELLS = 24, 128  # along a link
_MIN_UNCOVERED_FRACTION, _MIN_AGREEING_FRACTION = 0.4, 1 / 3  # of a triangle's probes, and of a point's neighbours
_BARYCENTRIC_PROBES = np.array([[4, 4, 4], [10, 1, 1], [1, 10, 1], [1, 1, 10], [2, 5, 5], [5, 2, 5], [5, 5, 2]]) / 12


class LinkSurface(NamedTuple):
    """Triangle meshes: from the poses that are meshes, and a two-sided one where only a cloud shows the link."""

    meshed: Shape | None
    reconstructed: Shape | None


class RigidBody(NamedTuple):
    """In metres. `shell_volume` is the part of its volume that comes from open surfaces, and not from closed solids."""

    visual: Shape
    mass_properties: MassProperties
    colliders: list[Hull]
    shell_volume: float
    was_flat: bool


def link_surfaces(
    shapes: Sequence[Shape], parts: Parts, link_of: Ints, to_metres: Floats, size: float, on_note: OnNote
) -> list[LinkSurface]:
    """Each link's surface in the first pose, fused from every pose: the inside of a drawer may show in only one.

    `link_of` is (parts,), `to_metres` is (4, 4) from the first pose, and `size` is in metres.
    """
    count, added = link_of.max() + 1, 0
    meshes: list[Shape | None] = [None] * count
    scans: list[list[Floats]] = [[] for _ in range(count)]
    if len(shapes) > 1 and any(joint and not joint.values for joint in parts.joints):
        on_note("surfaces: only the first pose's, as a joint does not give its values in the others")
        shapes = shapes[:1]
    for pose, shape in enumerate(shapes):
        to_first, link = np.empty((count, 4, 4)), link_of[parts.in_pose(pose).part_of]
        to_first[link_of] = to_metres @ _transforms_to_first_pose(parts, pose)
        if shape.is_cloud:
            for index, points in enumerate(_points_by_link(shape, link, count)):
                scans[index].append(transform_points(to_first[index], points))
            continue
        corners, face = triangulate(shape)
        for index, members in enumerate(group_indices(link[face], count)):
            mesh = _transformed_submesh(shape.vertices, shape.corners[corners[members]], to_first[index])
            if (known := meshes[index]) and mesh:
                mesh = _uncovered_surface(mesh, known, _MERGE_DISTANCE * size)
            added += mesh.face_count if mesh and pose else 0
            meshes[index] = _concatenate_optional(known, mesh)
    if added:
        on_note(f"surfaces: {added:,} triangles that only later poses show were added to their links")
    reconstructed = _reconstruct_surfaces(scans, meshes, size, on_note) if any(scans) else [None] * count
    return [LinkSurface(*pair) for pair in zip(meshes, reconstructed, strict=True)]


def _concatenate_optional(first: Shape | None, second: Shape | None) -> Shape | None:
    return concatenate_shapes([first, second]) if first and second else first or second


def _transforms_to_first_pose(parts: Parts, pose: int) -> Floats:
    """(parts, 4, 4) from where a pose's file has each part."""
    if not pose:
        return np.eye(4)[None]
    if not np.linalg.det(placement := parts.later_poses[pose - 1].placement):
        raise PartwiseError(f"the placement of pose {pose + 1} flattens the object, so it cannot be undone")
    return np.linalg.inv(placement @ forward_kinematics(parts.joints, joint_values_at(parts.joints, pose)))


def _transformed_submesh(vertices: Floats, triangles: Ints, transform: Floats) -> Shape | None:
    """The mesh of (T, 3) triangles after a (4, 4) transform, or None if they have no area."""
    used, corners = np.unique(triangles, return_inverse=True)
    moved, corners = transform_points(transform, vertices[used]), corners.reshape(-1, 3)
    if not len(used) or triangle_areas(moved[corners]).sum() <= 1e-8 * np.ptp(moved, axis=0).max() ** 2:
        return None
    return Shape.from_arrays(moved, corners)


def _uncovered_surface(mesh: Shape, known: Shape, radius: float) -> Shape | None:
    """What of `mesh` is not within `radius` of `known`. A triangle that is partly so is subdivided."""
    triangles, old = triangle_soup(mesh), triangle_soup(known)
    if triangles.shape == old.shape and np.abs(triangles - old).max() < radius:
        return None
    tree, new = KDTree(sample_dense(old, radius / 2)), []
    while len(triangles):
        uncovered = np.isinf(tree.query(_BARYCENTRIC_PROBES @ triangles, distance_upper_bound=radius)[0]).mean(axis=1)
        is_mixed = (triangle_areas(triangles) > 4 * radius**2) & (uncovered > 0) & (uncovered < 1)
        new.append(triangles[(uncovered > _MIN_UNCOVERED_FRACTION) & ~is_mixed])
        triangles = subdivide(triangles[is_mixed])
    vertices, corners = np.unique(np.concatenate(new).reshape(-1, 3), axis=0, return_inverse=True)
    return _transformed_submesh(vertices, corners.reshape(-1, 3), np.eye(4))


def _points_by_link(cloud: Shape, link: Ints, count: int) -> list[Floats]:
    """Each link's points, less outliers and those whose neighbours disagree, which would move with the wrong link."""
    kept = reconstruction.statistical_inliers(cloud)
    points, link = cloud.vertices[kept], link[kept]
    if len(kept) > RECONSTRUCTION_NEIGHBOURS:
        agreeing = link[KDTree(points).query(points, RECONSTRUCTION_NEIGHBOURS + 1)[1][:, 1:]] == link[:, None]
        link = np.where(agreeing.mean(axis=1) >= _MIN_AGREEING_FRACTION, link, -1)
    return [points[members] for members in group_indices(link, count)]


def _reconstruct_surfaces(
    scans: list[list[Floats]], meshes: list[Shape | None], size: float, on_note: OnNote
) -> list[Shape | None]:
    """For each link, a surface through the scanned points that its mesh does not cover."""
    clouds = [_uncovered_points(np.concatenate(scan), mesh, size) for scan, mesh in zip(scans, meshes, strict=True)]
    area = sum(reconstruction.estimate_cloud_area(cloud) for cloud in clouds if len(cloud) > RECONSTRUCTION_NEIGHBOURS)
    cell = max(np.sqrt(area / _RECONSTRUCTION_CELLS), _MIN_RECONSTRUCTION_CELL * size)
    if any(surfaces := [_reconstruct_surface(cloud, cell) for cloud in clouds]):
        on_note(
            f"surfaces: made from {sum(map(len, clouds)):,} scanned points, carried to the first pose with strays "
            "dropped, smoothed, joined to their neighbours and wrapped in a thin skin on a grid of "
            f"{1000 * cell:.2g} mm; what no pose shows stays open"
        )
    else:
        on_note("surfaces: none were made from the scanned points, as too few lie off the meshes' faces")
    return surfaces


def _uncovered_points(points: Floats, mesh: Shape | None, size: float) -> Floats:
    """Those of (N, 3) points that are in large clusters and off the mesh."""
    if len(points) > RECONSTRUCTION_NEIGHBOURS:
        points = points[reconstruction.in_large_clusters(points)]
    if not mesh or len(points) <= RECONSTRUCTION_NEIGHBOURS:
        return points[:0] if mesh else points
    tree = KDTree(sample_dense(triangle_soup(mesh), _MERGE_DISTANCE * size / 2))
    is_new = np.isinf(tree.query(points, distance_upper_bound=2 * _MERGE_DISTANCE * size)[0])
    # A majority vote of the neighbours drops the tail of a scanner's noise.
    return points[is_new & (is_new[KDTree(points).query(points, RECONSTRUCTION_NEIGHBOURS)[1]].mean(axis=1) > 0.5)]


def _reconstruct_surface(points: Floats, cell: float) -> Shape | None:
    if len(points) < 3 or not np.ptp(points, axis=0).any():
        return None
    cell = max(min(cell, np.ptp(points, axis=0).max() / 16), cell / 8)  # A knob needs a finer grid than its cabinet.
    points = voxel_downsample(points, 1.2 * cell)
    if len(points) > RECONSTRUCTION_NEIGHBOURS:
        return Shape.from_arrays(*reconstruction.reconstruct_surface(points, cell))
    hull = Hull.from_points(points, cell)  # So few points show no more than where a button is.
    return Shape.from_arrays(hull.vertices, hull.triangles)


def build_rigid_body(surface: LinkSurface, size: float) -> RigidBody | None:
    """A link's visual mesh, mass properties and convex decomposition, if it has a surface. `size` is the object's."""
    if (visual := _concatenate_optional(*surface)) is None:
        return None
    moments: Floats = np.zeros((4, 4))
    shell_volume, soups = 0.0, []
    if surface.meshed:
        mesh = clean_mesh(surface.meshed, in_place=True)
        moments, shell_volume = mesh_moments(triangle_soup(surface.meshed), mesh, WALL_THICKNESS * size)
        components = group_indices(mesh.component, mesh.component.max() + 1)
        soups = [mesh.vertices[mesh.triangles[component]] for component in components]
    if surface.reconstructed:
        soups.append(shell := triangle_soup(surface.reconstructed))
        volumes = triangle_areas(shell) * WALL_THICKNESS * size / 2  # It has two sides.
        moments, shell_volume = moments + simplex_moments(shell, volumes), shell_volume + volumes.sum()

    thickness, normal = MIN_THICKNESS * size, principal_axes(visual.vertices)[0]
    # A small link gets a finer grid, and one that later poses made large a coarser one, to bound the time.
    length = np.ptp(visual.vertices, axis=0).max()
    cell = min(_MAX_DECOMPOSITION_CELL * size, length / _MIN_DECOMPOSITION_CELLS)
    cell = max(cell, length / _MAX_DECOMPOSITION_CELLS, thickness)
    colliders = convex_decomposition([soup for soup in soups if triangle_areas(soup).any()], cell, thickness)
    if was_flat := bool(np.ptp(visual.vertices @ normal) < thickness / 10):
        visual = _extrude_sheet(visual, normal * thickness / 2)
    return RigidBody(visual, MassProperties.from_moments(moments, thickness), colliders, float(shell_volume), was_flat)


def _extrude_sheet(sheet: Shape, offset: Floats) -> Shape:
    """Extrude a flat mesh into a closed plate, by the (3,) `offset` to each side."""
    mesh = clean_mesh(sheet, in_place=True)
    is_backwards, count = area_vectors(mesh.vertices[mesh.triangles]) @ offset < 0, len(mesh.vertices)
    top = np.where(is_backwards[:, None], mesh.triangles[:, ::-1], mesh.triangles)
    start, end = top.ravel(), np.roll(top, -1, axis=1).ravel()
    on_boundary = ~np.isin(start * count + end, end * count + start)
    start, end = start[on_boundary], end[on_boundary]
    sides = np.column_stack([start, start + count, end + count, start, end + count, end]).reshape(-1, 3)
    vertices = np.concatenate([mesh.vertices + offset, mesh.vertices - offset])
    return Shape.from_arrays(vertices, np.concatenate([top, top[:, ::-1] + count, sides]))


def trim_colliders(
    colliders: Sequence[list[Hull]], joints: Sequence[Joint | None], size: float, clearance: float
) -> tuple[list[list[Hull]], int]:
    """Clip each link's hulls to about `clearance` from the others', and count those that were clipped or dropped.

    Modelled links pass through each other, and scanned ones blur together. URDF cannot say which contacts to ignore,
    so a simulator would throw such links apart or jam them.
    """
    trimmed: list[list[Hull | None]] = [list(hulls) for hulls in colliders]
    for first, second, transform in _collision_pairs(joints, [bool(hulls) for hulls in colliders], size):
        _separate_hulls(trimmed[first], trimmed[second], transform, clearance)
    pairs = zip(itertools.chain(*colliders), itertools.chain(*trimmed), strict=True)
    return [list(filter(None, hulls)) for hulls in trimmed], sum(before is not after for before, after in pairs)


def nearest_solid_ancestor(joints: Sequence[Joint | None], is_solid: Sequence[bool], link: int) -> int:
    """The nearest link above this one that has a surface, or else the base."""
    while joint := joints[link]:
        if is_solid[link := joint.parent]:
            break
    return link


def _collision_pairs(
    joints: Sequence[Joint | None], is_solid: list[bool], size: float
) -> Iterator[tuple[int, int, Floats]]:
    """Pairs of solid links to keep apart, with the (4, 4) transform of the second in the frame of the first.

    All pairs count in each pose. Between poses only a link and its ancestor do: a door may truly be in a drawer's way.
    """
    count = min([len(joint.values) for joint in joints if joint and joint.values], default=1)
    poses = np.array([[0.0] * len(joints), *(joint_values_at(joints, pose) for pose in range(1, count))])
    for values in poses:
        transforms = forward_kinematics(joints, values.tolist())
        for first, second in itertools.combinations(np.flatnonzero(is_solid).tolist(), 2):
            yield first, second, np.linalg.inv(transforms[first]) @ transforms[second]
    steps = np.array([_SWEEP_STEP * (size if joint and joint.type == PRISMATIC else 2) for joint in joints])
    for link, joint in enumerate(joints):
        if not (joint and is_solid[link] and is_solid[ancestor := nearest_solid_ancestor(joints, is_solid, link)]):
            continue
        limits = joint.limits or ((0, 0) if joint.type == PRISMATIC else (-np.pi, np.pi))
        waypoints = poses if joint.values else np.outer(limits, np.arange(len(joints)) == link)
        for start, end in itertools.pairwise(waypoints):
            for values in np.linspace(start, end, 2 + int(min((np.abs(end - start) / steps).max(), _MAX_SWEEP_STEPS))):
                transforms = forward_kinematics(joints, values.tolist())
                yield ancestor, link, np.linalg.inv(transforms[ancestor]) @ transforms[link]


def _separate_hulls(firsts: list[Hull | None], seconds: list[Hull | None], transform: Floats, clearance: float) -> None:
    """Clip, in place, one of each pair that fails the separating-axis test: that whose link loses the lesser fraction.

    A hull that is clipped away becomes None.
    """
    moved = [hull and hull.transform(transform) for hull in seconds]
    totals = [sum(hull.volume for hull in hulls if hull) for hulls in (firsts, seconds)]
    (first_low, first_high), (second_low, second_high) = _bounding_boxes(firsts)[:, :, None], _bounding_boxes(moved)
    is_near = ((first_low < second_high + clearance) & (second_low < first_high + clearance)).all(axis=2)
    for i, j in np.argwhere(is_near):
        if (first := firsts[i]) is None or (second := moved[j]) is None:
            continue
        normals = np.concatenate([first.normals, -first.normals, second.normals, -second.normals])
        heights = first.vertices @ normals.T, second.vertices @ normals.T
        top, bottom = heights[0].max(axis=0), heights[1].min(axis=0)
        if (top - bottom).min() < -clearance / 4:
            continue
        losses = [((top - bottom + clearance) / np.ptp(height, axis=0)).clip(0, 1) for height in heights]
        if losses[0].min() * first.volume / totals[0] < losses[1].min() * second.volume / totals[1]:
            best = losses[0].argmin()
            firsts[i] = first.clip_by_plane(normals[best], bottom[best] - clearance, clearance)
        else:
            best = losses[1].argmin()
            moved[j] = rest = second.clip_by_plane(-normals[best], -top[best] - clearance, clearance)
            seconds[j] = rest and rest.transform(np.linalg.inv(transform))


def _bounding_boxes(hulls: Sequence[Hull | None]) -> Floats:
    """(2, H, 3) the lowest and the highest corners. A missing hull has NaN, which overlaps nothing."""
    missing = np.full((2, 3), np.nan)
    return np.stack([(hull.vertices.min(axis=0), hull.vertices.max(axis=0)) if hull else missing for hull in hulls], 1)
