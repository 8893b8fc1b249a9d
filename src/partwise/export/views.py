"""Shaded and outlined views of a shape's parts, drawn with no display."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageFilter

from partwise.export.colours import part_colours
from partwise.export.dots import DOT_RADIUS, draw_dots, points_to_draw, spacing
from partwise.export.frame import rotation_to_view
from partwise.geometry.outliers import without_outliers
from partwise.geometry.raster import rasterise
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.parts import Parts
from partwise.shape import Bools, Floats, Ints, Shape, looked_up

_AZIMUTHS = (-34, 146)  # degrees about the up axis from the front
_ELEVATION = 20  # degrees
_EYE_DISTANCE = 7  # in radii of the shape: a long lens
_LARGEST_VIEW = (640, 720)  # pixels, without the border
_BORDER = 40  # pixels, for the shadow to fade in
_OVERSAMPLING = 2
_SHADOW_COARSENESS = 4  # pixels to a sample: it is blurred anyway
_DEPTH_EDGE = 10  # samples by which depth must leave a straight line to get an outline
_MOST_DOTS = 200_000  # More would be smaller than a pixel.
_KEY_LIGHT = np.array([0.42, 0.68, 0.6])  # in the eye's frame: from above the right shoulder


class _View(NamedTuple):
    """`body` is the (V, 3) points in pixels, and `footprint` the same on the floor. `scale` is pixels a unit."""

    camera: Floats
    body: Floats
    footprint: Floats
    scale: float
    width: int
    height: int


def draw_views(shape: Shape, parts: Parts, colours: Floats | None = None) -> list[Image.Image]:
    """Three-quarter views from the front and from the rear, on white, at one scale and of one height.

    `colours` is (elements, 3), in place of the parts' own.
    """
    shape = without_outliers(shape).turned(rotation_to_view(shape, parts.recognition))
    colours = np.array(part_colours(parts), np.float32)[parts.part_of] if colours is None else colours
    return list(_cloud_views(shape, colours) if shape.is_cloud else _mesh_views(shape, parts, colours))


def _cloud_views(shape: Shape, colours: Floats) -> Iterator[Image.Image]:
    drawn = points_to_draw(shape.vertices, _MOST_DOTS)
    points, place = _in_unit_ball(shape, drawn)
    points, colours = points[place], colours[drawn]
    radius = DOT_RADIUS * spacing(points)
    for view in _lay_out(points):
        covered = np.zeros((view.height // _SHADOW_COARSENESS, view.width // _SHADOW_COARSENESS), bool)
        column, row = (view.footprint[:, :2] // _SHADOW_COARSENESS).astype(int).T
        covered[row, column] = True
        size = (view.width * _OVERSAMPLING, view.height * _OVERSAMPLING)
        dots = draw_dots(view.body * _OVERSAMPLING, colours, radius * view.scale * _OVERSAMPLING, *size)
        yield _over_shadow(dots.reduce(_OVERSAMPLING), covered)


def _mesh_views(shape: Shape, parts: Parts, colours: Floats) -> Iterator[Image.Image]:
    corners, face = triangulate(shape)
    points, triangles = _in_unit_ball(shape, shape.corners[corners])
    part_of, colours = parts.part_of[face].astype(np.int32), colours[face]
    normals = area_vectors(points.astype(np.float32)[triangles])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
    for view in _lay_out(points):
        coarse = (view.width // _SHADOW_COARSENESS, view.height // _SHADOW_COARSENESS)
        covered = rasterise(view.footprint / _SHADOW_COARSENESS, triangles, *coarse).triangle >= 0
        lit = colours * _brightness(normals @ view.camera.T)[:, None]
        yield _over_shadow(_draw_body(view.body, triangles, part_of, lit, view.width, view.height), covered)


def _lay_out(points: Floats) -> Iterator[_View]:
    """Where (V, 3) points in the unit ball fall in each view."""
    on_floor = points * [1, 0, 1] + [0, points[:, 1].min(), 0]
    cameras = [_camera(azimuth) for azimuth in _AZIMUTHS]
    projected = np.array([[_project(each @ camera.T) for each in (points, on_floor)] for camera in cameras])
    low, high = projected.min(axis=(1, 2)), projected.max(axis=(1, 2))
    low[:, 1], high[:, 1] = low[:, 1].min(), high[:, 1].max()
    scale = (_LARGEST_VIEW / (high - low)[:, :2].clip(1e-3)).min()
    sizes = np.ceil((high - low)[:, :2] * scale).astype(int) + 2 * _BORDER
    for camera, in_view, corner, (width, height) in zip(cameras, projected, low, sizes.tolist(), strict=True):
        body, footprint = (in_view - corner) * scale + [_BORDER, _BORDER, 0]
        yield _View(camera, body, footprint, scale, width, height)


def _in_unit_ball(shape: Shape, indices: Ints) -> tuple[Floats, Ints]:
    """Only the vertices in use, since the others may lie anywhere, and the indices renumbered to suit."""
    used = np.zeros(len(shape.vertices), bool)
    used[indices] = True
    points = shape.vertices[used]
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    return points / (np.linalg.norm(points, axis=1).max() or 1), (np.cumsum(used) - 1)[indices]


def _camera(azimuth: float) -> Floats:
    """(3, 3) whose rows point to the right, upwards and towards the eye."""
    turn, tilt = np.radians([azimuth, _ELEVATION])
    right = np.array([np.cos(turn), 0, -np.sin(turn)])
    towards = np.array([np.sin(turn) * np.cos(tilt), np.sin(tilt), np.cos(turn) * np.cos(tilt)])
    return np.array([right, np.cross(towards, right), towards])


def _project(points: Floats) -> Floats:
    """(V, 3) in the eye's frame to right, down and away. Depth is foreshortened too, so that planes stay planes."""
    return points * [1, -1, -1] * _EYE_DISTANCE / (_EYE_DISTANCE - points[:, 2:])


def _brightness(normals: Floats) -> Floats:
    """(T,) from (T, 3) unit normals in the eye's frame. Both sides of a face are lit alike."""
    facing = np.where(normals[:, 2:] < 0, -normals, normals)
    return 0.66 + 0.3 * (facing @ _KEY_LIGHT).clip(0) + 0.14 * facing[:, 2]


def _over_shadow(drawing: Image.Image, covered: Bools) -> Image.Image:
    """On white, with a soft patch where a coarse grid of samples is `covered`, which stands the shape on a floor."""
    patch = Image.fromarray(np.where(covered, 232, 255).astype(np.uint8)).resize(drawing.size)
    view = patch.filter(ImageFilter.GaussianBlur(_BORDER / 3.5)).convert("RGB")
    view.paste(drawing, mask=drawing)
    return view


def _draw_body(points: Floats, triangles: Ints, part_of: Ints, colours: Floats, width: int, height: int) -> Image.Image:
    """RGBA, from (V, 3) points in pixels and each triangle's part and (T, 3) lit colour."""
    # Parts often share a plane. A tiny offset in depth for each lets one win throughout, where rounding would speckle.
    copies, renumbered = np.unique(triangles + len(points) * part_of[:, None].astype(np.int64), return_inverse=True)
    part, original = np.divmod(copies, len(points))
    points = points[original] * _OVERSAMPLING
    points[:, 2] += 0.1 * (part * 0.618034 % 1)
    triangle, depth = rasterise(points, renumbered.reshape(-1, 3), width * _OVERSAMPLING, height * _OVERSAMPLING)

    # The background's index, -1, picks the entry appended for it.
    opaque = np.pad(colours.clip(0, 255).astype(np.uint8), ((0, 0), (0, 1)), constant_values=255)
    fill = Image.fromarray(np.pad(opaque, ((0, 1), (0, 0))).take(triangle, axis=0))
    ink = ImageChops.add(fill.point(lambda value: value * 0.42), Image.new("RGBA", fill.size, (0, 0, 0, 150)))
    fill.paste(ink, mask=Image.fromarray(_outlines(looked_up(part_of, triangle), depth)))
    return fill.reduce(_OVERSAMPLING)


def _outlines(part: Ints, depth: Floats) -> Bools:
    """(H, W): the samples on either side of a border between parts, or of a jump in depth."""
    depth = np.where(part < 0, 0, depth)
    outlines = np.zeros(part.shape, bool)
    for marks, ids, distance in ((outlines, part, depth), (outlines.T, part.T, depth.T)):
        border = ids[1:] != ids[:-1]
        marks[1:] |= border
        marks[:-1] |= border
        # The second difference ignores planes, however steeply they are seen.
        marks[1:-1] |= np.abs(distance[2:] + distance[:-2] - 2 * distance[1:-1]) > _DEPTH_EDGE
    return outlines
