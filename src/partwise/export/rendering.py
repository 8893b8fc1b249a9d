"""A software renderer: flat-shaded and outlined meshes, and clouds as splats with eye-dome lighting."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageFilter
from scipy.spatial import KDTree

from partwise.export.colours import part_colours
from partwise.export.frames import rotation_to_view
from partwise.geometry.normalisation import Normalisation
from partwise.geometry.outliers import retract_outliers
from partwise.geometry.raster import rasterise
from partwise.geometry.sampling import subsample
from partwise.geometry.submesh import remove_unreferenced
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.parts import Parts
from partwise.shape import Bools, Floats, Ints, Shape, remap_indices

SUPERSAMPLING = 2  # samples to a pixel, along each side
_AZIMUTHS, _ELEVATION = (-34, 146), 20  # degrees about the up axis from the front, and above the horizon
_EYE_DISTANCE = 7  # in radii of the shape: a long lens
_MAX_VIEW_SIZE, _BORDER = (640, 720), 40  # pixels; the border is for the shadow to fade in
_SHADOW_GREY, _SHADOW_DOWNSAMPLING = 232, 4  # It is blurred, so a coarse grid will do.
_KEY_LIGHT = np.array([0.42, 0.68, 0.6])  # in the eye's frame: from above and to the right
_AMBIENT, _KEY_STRENGTH, _HEADLIGHT_STRENGTH, _OUTLINE_BRIGHTNESS = 0.66, 0.3, 0.14, 0.42
_DEPTH_EDGE_THRESHOLD = 10  # samples by which depth must leave a straight line to get an outline
_GOLDEN_RATIO = 0.618034
_MAX_SPLATS = 200_000  # More would be smaller than a pixel.
_SPLAT_RADIUS, _SPLAT_RADIUS_RANGE = 1.3, (1.5, 14)  # in distances between neighbours, and in samples
_OUTLIER_QUANTILE, _OUTLIER_FACTOR = 0.98, 3  # of the distances from the median point
_EMPTY_DEPTH = np.iinfo(np.int64).max


class _View(NamedTuple):
    camera: Floats  # (3, 3) with rows that point to the right, upwards and towards the eye
    points: Floats  # (V, 3) in pixels: right, down and away
    footprint: Floats  # (V, 3) the same points on the floor, on the shadow's grid
    scale: float  # pixels a unit
    size: Ints  # the width and the height, in pixels


def render_views(shape: Shape, parts: Parts, colours: Floats | None = None) -> list[Image.Image]:
    """Three-quarter views from the front and from the rear, on white, at one scale and of one height.

    `colours` is (elements, 3) sRGB, and by default the parts'.
    """
    shape = retract_outliers(shape).turned(rotation_to_view(shape, parts.recognition))
    colours = np.array(part_colours(parts), np.float32)[parts.part_of] if colours is None else colours
    return list(_render_cloud_views(shape, colours) if shape.is_cloud else _render_mesh_views(shape, parts, colours))


def points_to_draw(points: Floats, max_count: int) -> Ints:
    """Indices into (N, 3) points: none with no position, nor far outliers, which would shrink the rest to a speck."""
    chosen = np.flatnonzero(np.isfinite(points).all(axis=1))
    if len(chosen) > max_count:
        chosen = np.random.default_rng(0).choice(chosen, max_count, replace=False)
    distances = np.abs(points[chosen] - np.median(points[chosen], axis=0)).max(axis=1)
    return chosen[distances <= _OUTLIER_FACTOR * np.quantile(distances, _OUTLIER_QUANTILE, method="higher")]


def splat_radius(points: Floats) -> float:
    """A radius that closes the gaps between (N, 3) points, from the median distance to the fourth neighbour."""
    distinct = np.unique(points, axis=0)
    distances, _ = KDTree(distinct).query(subsample(distinct, 2000), [min(5, len(distinct))])
    return _SPLAT_RADIUS * float(np.median(distances))


def unweld_by_label(vertices: Floats, triangles: Ints, labels: Ints) -> tuple[Floats, Ints, Ints]:
    """Copy each vertex for each of the (T,) labels round it. Returns the vertices, their labels and the triangles."""
    copies, renumbered = np.unique(labels[:, None].astype(np.int64) * len(vertices) + triangles, return_inverse=True)
    label, original = np.divmod(copies, len(vertices))
    return vertices[original], label, renumbered.reshape(-1, 3)


def _render_mesh_views(shape: Shape, parts: Parts, colours: Floats) -> Iterator[Image.Image]:
    corners, face = triangulate(shape)
    points, index = _normalise_used_vertices(shape, shape.corners[corners].ravel())
    triangles, part_of, colours = index.reshape(-1, 3), parts.part_of[face].astype(np.int32), colours[face]
    normals = area_vectors(points.astype(np.float32)[triangles])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
    for view in _layout_views(points):
        facing = normals @ view.camera.T
        facing = np.where(facing[:, 2:] < 0, -facing, facing)  # Both sides of a face are lit alike.
        light = _AMBIENT + _KEY_STRENGTH * (facing @ _KEY_LIGHT).clip(0) + _HEADLIGHT_STRENGTH * facing[:, 2]
        caster, _ = rasterise(view.footprint, triangles, *(view.size // _SHADOW_DOWNSAMPLING).tolist())
        yield _composite(_render_mesh(view, triangles, part_of, colours * light[:, None]), caster >= 0)


def _render_cloud_views(shape: Shape, colours: Floats) -> Iterator[Image.Image]:
    drawn = points_to_draw(shape.vertices, _MAX_SPLATS)
    points, index = _normalise_used_vertices(shape, drawn)
    radius = splat_radius(points := points[index])
    for view in _layout_views(points):
        shadow = np.zeros(view.size[::-1] // _SHADOW_DOWNSAMPLING, bool)
        column, row = view.footprint[:, :2].astype(int).T
        shadow[row, column] = True
        yield _composite(_render_splats(view, colours[drawn], radius), shadow)


def _normalise_used_vertices(shape: Shape, indices: Ints) -> tuple[Floats, Ints]:
    """The vertices in use, in the unit ball, and the renumbered indices. The others may lie anywhere."""
    indices, points = remove_unreferenced(indices, shape.vertices)
    return Normalisation.from_bounding_ball(points).apply(points), indices


def _layout_views(points: Floats) -> Iterator[_View]:
    """Project (V, 3) points in the unit ball into each view."""
    both = np.array([points, points * [1, 0, 1] + [0, points[:, 1].min(), 0]])
    cameras = [_camera_rotation(azimuth) for azimuth in _AZIMUTHS]
    in_eye = np.array([both @ camera.T for camera in cameras])
    # Depth is foreshortened too, so that planes stay planes.
    projected = in_eye * [1, -1, -1] * _EYE_DISTANCE / (_EYE_DISTANCE - in_eye[..., 2:])
    low, high = projected.min(axis=(1, 2)), projected.max(axis=(1, 2))
    low[:, 1], high[:, 1] = low[:, 1].min(), high[:, 1].max()
    scale = (_MAX_VIEW_SIZE / (high - low)[:, :2].clip(1e-3)).min()
    sizes = np.ceil((high - low)[:, :2] * scale).astype(int) + 2 * _BORDER
    for camera, in_view, corner, size in zip(cameras, projected, low, sizes, strict=True):
        pixels, footprint = (in_view - corner) * scale + [_BORDER, _BORDER, 0]
        yield _View(camera, pixels, footprint / _SHADOW_DOWNSAMPLING, scale, size)


def _camera_rotation(azimuth: float) -> Floats:
    yaw, pitch = np.radians([azimuth, _ELEVATION])
    right = np.array([np.cos(yaw), 0, -np.sin(yaw)])
    towards = np.array([np.sin(yaw) * np.cos(pitch), np.sin(pitch), np.cos(yaw) * np.cos(pitch)])
    return np.array([right, np.cross(towards, right), towards])


def _composite(supersampled: Image.Image, shadow: Bools) -> Image.Image:
    """Put an RGBA image on white, over a soft shadow from a coarse mask, which stands the shape on a floor."""
    image = supersampled.reduce(SUPERSAMPLING)
    floor = Image.fromarray(np.where(shadow, _SHADOW_GREY, 255).astype(np.uint8)).resize(image.size)
    view = floor.filter(ImageFilter.GaussianBlur(_BORDER / 3.5)).convert("RGB")
    view.paste(image, mask=image)
    return view


def _render_mesh(view: _View, triangles: Ints, part_of: Ints, colours: Floats) -> Image.Image:
    """Supersampled RGBA, from each triangle's part and (T, 3) lit colour."""
    points, part, triangles = unweld_by_label(view.points * SUPERSAMPLING, triangles, part_of)
    points[:, 2] += 0.1 * (part * _GOLDEN_RATIO % 1)  # A depth offset for each part stops z-fighting in a common plane.
    triangle, depth = rasterise(points, triangles, *(view.size * SUPERSAMPLING).tolist())

    # The background's index, -1, picks the entry appended for it.
    opaque = np.pad(colours.clip(0, 255).astype(np.uint8), ((0, 0), (0, 1)), constant_values=255)
    fill = Image.fromarray(np.pad(opaque, ((0, 1), (0, 0))).take(triangle, axis=0))
    dark = fill.point(lambda value: value * _OUTLINE_BRIGHTNESS)
    outline = ImageChops.add(dark, Image.new("RGBA", fill.size, (0, 0, 0, 150)))
    fill.paste(outline, mask=Image.fromarray(_outline_mask(remap_indices(part_of, triangle), depth)))
    return fill


def _outline_mask(part: Ints, depth: Floats) -> Bools:
    """(H, W) the samples on either side of a boundary between parts, or of a jump in depth."""
    depth = np.where(part < 0, 0, depth)
    outlines = np.zeros(part.shape, bool)
    for mask, ids, distance in ((outlines, part, depth), (outlines.T, part.T, depth.T)):
        boundary = ids[1:] != ids[:-1]
        mask[1:] |= boundary
        mask[:-1] |= boundary
        # The second difference ignores planes, however steeply they are seen.
        mask[1:-1] |= np.abs(distance[2:] + distance[:-2] - 2 * distance[1:-1]) > _DEPTH_EDGE_THRESHOLD
    return outlines


def _render_splats(view: _View, colours: Floats, radius: float) -> Image.Image:
    """Supersampled RGBA, with a shaded sphere of (N, 3) `colours` for each point."""
    points = view.points * SUPERSAMPLING
    radius = float(np.clip(radius * view.scale * SUPERSAMPLING, *_SPLAT_RADIUS_RANGE))
    nearest, depth = _rasterise_splats(points, radius, *(view.size * SUPERSAMPLING).tolist())
    row, column = np.nonzero(drawn := nearest >= 0)
    splat = nearest[drawn]
    right, down = (column - points[splat, 0].round()) / radius, (row - points[splat, 1].round()) / radius
    shading = 0.12 * (right - down) - 0.1 * (right**2 + down**2)  # lit from above and to the right
    distance = depth[drawn] / (depth[drawn].max() or 1)
    brightness = (1.1 - 0.22 * distance + shading * min(1, radius / 6)) * _eye_dome_lighting(depth, radius)[drawn]
    pixels = np.zeros((*drawn.shape, 4), np.uint8)
    pixels[drawn] = np.column_stack([(colours[splat] * brightness[:, None]).clip(0, 255), np.full(len(splat), 255)])
    return Image.fromarray(pixels)


def _rasterise_splats(points: Floats, radius: float, width: int, height: int) -> tuple[Ints, Floats]:
    """Z-buffer spheres, none at the edge: (H, W) the nearest or -1, and its depth from the front or infinity."""
    column, row = points[:, :2].round().astype(np.int64).T
    depth = points[:, 2] - points[:, 2].min() + radius
    # With depth in the high bits and the point in the low ones, one minimum finds both. Those of _EMPTY_DEPTH are -1.
    keys = (depth * 256).astype(np.int64) << 32 | np.arange(len(points))
    buffer = np.full((height, width), _EMPTY_DEPTH)
    for down, right in product(range(-int(radius), int(radius) + 1), repeat=2):
        if down**2 + right**2 <= radius**2:
            bulge = int(256 * (radius**2 - down**2 - right**2) ** 0.5) << 32
            np.minimum.at(buffer.ravel(), (row + down) * width + column + right, keys - bulge)
    return buffer.astype(np.int32), np.where(buffer == _EMPTY_DEPTH, np.inf, (buffer >> 32) / 256)


def _eye_dome_lighting(depth: Floats, radius: float) -> Floats:
    """(H, W) up to 1: darker where a neighbour stands in front, which shows edges and slopes with no normals."""
    step = round(radius) + 2
    known = np.nan_to_num(depth, posinf=1e9).astype(np.float32)
    behind = [(known - np.roll(known, offset, axis)).clip(0, 12 * step) for axis in (0, 1) for offset in (-step, step)]
    return 1 - 0.55 * (np.sum(behind, axis=0) / (24 * step)).clip(0, 1)
