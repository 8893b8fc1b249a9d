"""The five exact surfaces as rows of numbers, which compiled loops can read, and the distance from each."""

import math
from typing import TypeAlias

import numpy as np

from partwise.geometry.compiled import compiled, dot, inner, minus, moved, put, row, times
from partwise.primitives import Vector
from partwise.shape import Floats, Ints

Surface: TypeAlias = Floats
"""(WIDTH,) in the columns below. A table of them is (S, WIDTH).

A cone's POINT is not its apex, but any place on its axis, and its RADIUS is the one there. So it passes smoothly
through being a cylinder. BEND is a cone's half angle, of either sign, or a torus's minor radius.
"""
KIND, POINT, AXIS, RADIUS, BEND, WIDTH = 0, slice(1, 4), slice(4, 7), 7, 8, 9
PLANE, CYLINDER, CONE, SPHERE, TORUS = range(5)
"""The KIND, in the order of `primitives.TYPES`."""
FREEDOMS = np.array([3, 5, 6, 4, 7])
"""How many numbers define each kind."""

Unpacked: TypeAlias = tuple[int, Vector, Vector, float, float, float]
"""Kind, point, axis, radius, and the minor radius twice or the half angle's sine and cosine."""


@inner
def make(kind: int, point: Vector, axis: Vector, radius: float, bend: float) -> Surface:
    surface = np.empty(WIDTH)
    surface[KIND], surface[RADIUS], surface[BEND] = kind, radius, bend
    for place in range(3):
        surface[1 + place], surface[4 + place] = point[place], axis[place]
    return surface


@inner
def unpack(surface: Surface) -> Unpacked:
    kind, bend = int(surface[KIND]), surface[BEND]
    sine, cosine = (math.sin(bend), math.cos(bend)) if kind == CONE else (bend, bend)
    point, axis = (surface[1], surface[2], surface[3]), (surface[4], surface[5], surface[6])
    return kind, point, axis, surface[RADIUS], sine, cosine


@inner
def nearest(surface: Unpacked, place: Vector) -> tuple[float, Vector]:
    """The signed distance of `place`, and the unit normal along which it grows: away from the axis or the centre."""
    kind, point, axis, radius, sine, cosine = surface
    offset = minus(place, point)
    height = dot(offset, axis)
    if kind == PLANE:
        return height, axis
    outward = offset if kind == SPHERE else moved(offset, axis, -height)
    reach = math.sqrt(dot(outward, outward)) + 1e-100
    beyond, outward = reach - radius, times(outward, 1 / reach)
    if kind == CONE:
        return beyond * cosine - height * sine, moved(times(outward, cosine), axis, -sine)
    if kind == TORUS:
        tube = math.sqrt(beyond * beyond + height * height) + 1e-100
        return tube - sine, moved(times(outward, beyond / tube), axis, height / tube)
    return beyond, outward


@compiled
def project(surface: Surface, points: Floats) -> tuple[Floats, Floats]:
    """`nearest` for (N, 3) points: (N,) distances and (N, 3) normals."""
    distances, normals, own = np.empty(len(points)), np.empty((len(points), 3)), unpack(surface)
    for index in range(len(points)):
        distances[index], normal = nearest(own, row(points, index))
        put(normals, index, normal)
    return distances, normals


@compiled
def project_each(surfaces: Floats, which: Ints, points: Floats) -> tuple[Floats, Floats]:
    """As `project`, where (N,) `which` picks each point's own surface. For -1 the answer is zeros."""
    distances, normals = np.zeros(len(points)), np.zeros((len(points), 3))
    for index in range(len(points)):
        if which[index] >= 0:
            distances[index], normal = nearest(unpack(surfaces[which[index]]), row(points, index))
            put(normals, index, normal)
    return distances, normals
