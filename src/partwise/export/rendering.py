"""Shaded and outlined views of a shape's parts, drawn with no display."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageFilter
from scipy.spatial import KDTree

from partwise.export.colours import part_colours
from partwise.export.frames import rotation_to_view
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.raster import rasterise
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.parts import Parts
from partwise.shape import Bools, Floats, Ints, Shape, remap_indices

_AZIMUTHS = (-34, 146)  # degrees about the up axis from the front
_ELEVATION = 20  # degrees
_EYE_DISTANCE = 7  # in radii of the shape: a long lens
_MAX_VIEW_SIZE = (640, 720)  # pixels, without the border
_BORDER = 40  # pixels, for the shadow to fade in
_SUPERSAMPLING = 2
_SHADOW_DOWNSAMPLING = 4  # pixels to a sample: it is blurred anyway
_DEPTH_EDGE_THRESHOLD = 10  # samples by which depth must leave a straight line to get an outline
_MAX_SPLATS = 200_000  # More would be smaller than a pixel.
_KEY_LIGHT = np.array([0.42, 0.68, 0.6])  # in the eye's frame: from above the right shoulder


class _View(NamedTuple):
    """`body` is the (V, 3) points in pixels, and `footprint` the same on the floor. `scale` is pixels a unit."""

    camera: Floats
    body: Floats
    footprint: Floats
    scale: float
    width: int
    height: int


def render_views(shape: Shape, parts: Parts, colours: Floats | None = None) -> list[Image.Image]:
    """Three-quarter views from the front and from the rear, on white, at one scale and of one height.

    `colours` is (elements, 3), in place of the parts' own.
    """
    shape = retract_outliers(shape).turned(rotation_to_view(shape, parts.recognition))
    colours = np.array(part_colours(parts), np.float32)[parts.part_of] if colours is None else colours
    return list(_render_cloud_views(shape, colours) if shape.is_cloud else _render_mesh_views(shape, parts, colours))


def _render_cloud_views(shape: Shape, colours: Floats) -> Iterator[Image.Image]:
    drawn = points_to_draw(shape.vertices, _MAX_SPLATS)
    points, place = _normalise_used_vertices(shape, drawn)
    points, colours = points[place], colours[drawn]
    radius = SPLAT_RADIUS * splat_spacing(points)
    for view in _layout_views(points):
        covered = np.zeros((view.height // _SHADOW_DOWNSAMPLING, view.width // _SHADOW_DOWNSAMPLING), bool)
        column, row = (view.footprint[:, :2] // _SHADOW_DOWNSAMPLING).astype(int).T
        covered[row, column] = True
        size = (view.width * _SUPERSAMPLING, view.height * _SUPERSAMPLING)
        dots = _render_splats(view.body * _SUPERSAMPLING, colours, radius * view.scale * _SUPERSAMPLING, *size)
        yield _composite_over_shadow(dots.reduce(_SUPERSAMPLING), covered)


def _render_mesh_views(shape: Shape, parts: Parts, colours: Floats) -> Iterator[Image.Image]:
    corners, face = triangulate(shape)
    points, triangles = _normalise_used_vertices(shape, shape.corners[corners])
    part_of, colours = parts.part_of[face].astype(np.int32), colours[face]
    normals = area_vectors(points.astype(np.float32)[triangles])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
    for view in _layout_views(points):
        coarse = (view.width // _SHADOW_DOWNSAMPLING, view.height // _SHADOW_DOWNSAMPLING)
        covered = rasterise(view.footprint / _SHADOW_DOWNSAMPLING, triangles, *coarse).triangle >= 0
        lit = colours * _flat_shading(normals @ view.camera.T)[:, None]
        yield _composite_over_shadow(_render_mesh(view.body, triangles, part_of, lit, view.width, view.height), covered)


def _layout_views(points: Floats) -> Iterator[_View]:
    """Where (V, 3) points in the unit ball fall in each view."""
    on_floor = points * [1, 0, 1] + [0, points[:, 1].min(), 0]
    cameras = [_camera_rotation(azimuth) for azimuth in _AZIMUTHS]
    projected = np.array([[_project(each @ camera.T) for each in (points, on_floor)] for camera in cameras])
    low, high = projected.min(axis=(1, 2)), projected.max(axis=(1, 2))
    low[:, 1], high[:, 1] = low[:, 1].min(), high[:, 1].max()
    scale = (_MAX_VIEW_SIZE / (high - low)[:, :2].clip(1e-3)).min()
    sizes = np.ceil((high - low)[:, :2] * scale).astype(int) + 2 * _BORDER
    for camera, in_view, corner, (width, height) in zip(cameras, projected, low, sizes.tolist(), strict=True):
        body, footprint = (in_view - corner) * scale + [_BORDER, _BORDER, 0]
        yield _View(camera, body, footprint, scale, width, height)


def _normalise_used_vertices(shape: Shape, indices: Ints) -> tuple[Floats, Ints]:
    """Only the vertices in use, since the others may lie anywhere, and the indices renumbered to suit."""
    used = np.zeros(len(shape.vertices), bool)
    used[indices] = True
    points = shape.vertices[used]
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    return points / (np.linalg.norm(points, axis=1).max() or 1), (np.cumsum(used) - 1)[indices]


def _camera_rotation(azimuth: float) -> Floats:
    """(3, 3) whose rows point to the right, upwards and towards the eye."""
    turn, tilt = np.radians([azimuth, _ELEVATION])
    right = np.array([np.cos(turn), 0, -np.sin(turn)])
    towards = np.array([np.sin(turn) * np.cos(tilt), np.sin(tilt), np.cos(turn) * np.cos(tilt)])
    return np.array([right, np.cross(towards, right), towards])


def _project(points: Floats) -> Floats:
    """(V, 3) in the eye's frame to right, down and away. Depth is foreshortened too, so that planes stay planes."""
    return points * [1, -1, -1] * _EYE_DISTANCE / (_EYE_DISTANCE - points[:, 2:])


def _flat_shading(normals: Floats) -> Floats:
    """(T,) from (T, 3) unit normals in the eye's frame. Both sides of a face are lit alike."""
    facing = np.where(normals[:, 2:] < 0, -normals, normals)
    return 0.66 + 0.3 * (facing @ _KEY_LIGHT).clip(0) + 0.14 * facing[:, 2]


def _composite_over_shadow(drawing: Image.Image, covered: Bools) -> Image.Image:
    """On white, with a soft patch where a coarse grid of samples is `covered`, which stands the shape on a floor."""
    patch = Image.fromarray(np.where(covered, 232, 255).astype(np.uint8)).resize(drawing.size)
    view = patch.filter(ImageFilter.GaussianBlur(_BORDER / 3.5)).convert("RGB")
    view.paste(drawing, mask=drawing)
    return view


def _render_mesh(
    points: Floats, triangles: Ints, part_of: Ints, colours: Floats, width: int, height: int
) -> Image.Image:
    """RGBA, from (V, 3) points in pixels and each triangle's part and (T, 3) lit colour."""
    # Parts often share a plane. A tiny offset in depth for each lets one win throughout, where rounding would speckle.
    copies, renumbered = np.unique(triangles + len(points) * part_of[:, None].astype(np.int64), return_inverse=True)
    part, original = np.divmod(copies, len(points))
    points = points[original] * _SUPERSAMPLING
    points[:, 2] += 0.1 * (part * 0.618034 % 1)
    triangle, depth = rasterise(points, renumbered.reshape(-1, 3), width * _SUPERSAMPLING, height * _SUPERSAMPLING)

    # The background's index, -1, picks the entry appended for it.
    opaque = np.pad(colours.clip(0, 255).astype(np.uint8), ((0, 0), (0, 1)), constant_values=255)
    fill = Image.fromarray(np.pad(opaque, ((0, 1), (0, 0))).take(triangle, axis=0))
    ink = ImageChops.add(fill.point(lambda value: value * 0.42), Image.new("RGBA", fill.size, (0, 0, 0, 150)))
    fill.paste(ink, mask=Image.fromarray(_outline_mask(remap_indices(part_of, triangle), depth)))
    return fill.reduce(_SUPERSAMPLING)


def _outline_mask(part: Ints, depth: Floats) -> Bools:
    """(H, W): the samples on either side of a border between parts, or of a jump in depth."""
    depth = np.where(part < 0, 0, depth)
    outlines = np.zeros(part.shape, bool)
    for marks, ids, distance in ((outlines, part, depth), (outlines.T, part.T, depth.T)):
        border = ids[1:] != ids[:-1]
        marks[1:] |= border
        marks[:-1] |= border
        # The second difference ignores planes, however steeply they are seen.
        marks[1:-1] |= np.abs(distance[2:] + distance[:-2] - 2 * distance[1:-1]) > _DEPTH_EDGE_THRESHOLD
    return outlines


# MERGED: A cloud's points as small shaded balls, sized to close the gaps between them.

SPLAT_RADIUS = 1.3  # in distances between neighbouring points
_OUTLIER_FACTOR = 3  # times the distance from the middle within which nearly all points lie
_SPLAT_RADIUS_RANGE = (1.5, 14)  # samples
_EMPTY_DEPTH = np.iinfo(np.int64).max


def points_to_draw(points: Floats, most: int) -> Ints:
    """Which of (N, 3) points: not those with no position, nor far outliers, which would shrink the rest to a speck."""
    chosen = np.flatnonzero(np.isfinite(points).all(axis=1))
    if len(chosen) > most:
        chosen = np.random.default_rng(0).choice(chosen, most, replace=False)
    distances = np.abs(points[chosen] - np.median(points[chosen], axis=0)).max(axis=1)
    return chosen[distances <= _OUTLIER_FACTOR * np.quantile(distances, 0.98, method="higher")]


def splat_spacing(points: Floats) -> float:
    """The usual distance from one of (N, 3) points to its fourth neighbour."""
    distinct = np.unique(points, axis=0)
    distances, _ = KDTree(distinct).query(distinct[:: len(distinct) // 2000 + 1], [min(5, len(distinct))])
    return float(np.median(distances))


def _render_splats(points: Floats, colours: Floats, radius: float, width: int, height: int) -> Image.Image:
    """RGBA, from (N, 3) colours and (N, 3) points in samples: right, down and away. None may touch the edge."""
    radius = float(np.clip(radius, *_SPLAT_RADIUS_RANGE))
    nearest, depth = _rasterise_splats(points, radius, width, height)
    drawn = nearest >= 0
    dot = nearest[drawn]
    row, column = np.nonzero(drawn)
    right, down = (column - points[dot, 0].round()) / radius, (row - points[dot, 1].round()) / radius
    roundness = 0.12 * (right - down) - 0.1 * (right**2 + down**2)  # lit from above the right shoulder
    distance = depth[drawn] / (depth[drawn].max() or 1)
    brightness = (1.1 - 0.22 * distance + roundness * min(1, radius / 6)) * _eye_dome_lighting(depth, radius)[drawn]

    picture = np.zeros((height, width, 4), np.uint8)
    picture[drawn] = np.column_stack([(colours[dot] * brightness[:, None]).clip(0, 255), np.full(len(dot), 255)])
    return Image.fromarray(picture)


def _rasterise_splats(points: Floats, radius: float, width: int, height: int) -> tuple[Ints, Floats]:
    """(H, W) the nearest ball or -1, and (H, W) its depth in samples from the front of the cloud, or infinity."""
    column, row = points[:, :2].round().astype(np.int64).T
    depth = points[:, 2] - points[:, 2].min() + radius
    # With depth in the high bits and the point in the low ones, one minimum finds both.
    keys = (depth * 256).astype(np.int64) << 32 | np.arange(len(points))
    buffer = np.full(height * width, _EMPTY_DEPTH)
    reach = range(-int(radius), int(radius) + 1)
    for down, right in ((down, right) for down in reach for right in reach if down**2 + right**2 <= radius**2):
        bulge = int(256 * (radius**2 - down**2 - right**2) ** 0.5) << 32
        np.minimum.at(buffer, (row + down) * width + column + right, keys - bulge)
    found = buffer.reshape(height, width)
    return found.astype(np.int32), np.where(
        found == _EMPTY_DEPTH, np.inf, (found >> 32) / 256
    )  # _EMPTY's low bits are -1


def _eye_dome_lighting(depth: Floats, radius: float) -> Floats:
    """(H, W) up to 1: darker where a neighbour stands in front, which shows edges and slopes with no normals."""
    step = round(radius) + 2
    known = np.nan_to_num(depth, posinf=1e9).astype(np.float32)
    behind = [(known - np.roll(known, shift, axis)).clip(0, 12 * step) for axis in (0, 1) for shift in (-step, step)]
    return 1 - 0.55 * (np.sum(behind, axis=0) / (24 * step)).clip(0, 1)
