"""A cloud's noise, from its residuals. They say more than its neighbourhoods did."""

import math
from typing import NamedTuple

import numpy as np

from partwise.fitting.clouds import Cloud
from partwise.fitting.surfaces import project, project_each
from partwise.geometry.ragged import members_of
from partwise.geometry.vectors import dot
from partwise.shape import Floats, Ints

_LEAST = 60


class Measured(NamedTuple):
    """The deviation on a quiet surface and on a loud one, and the `power` of `Noise`.

    A scanner errs along its rays, so what faces it is noisier than what it grazes.
    """

    quiet: float
    loud: float
    power: int


def measure_noise(cloud: Cloud, surfaces: Floats, label: Ints) -> Measured | None:
    """None if no surface has points enough to tell."""
    residuals, normals = project_each(surfaces, label, cloud.points)
    if not (large := [own for own in members_of(label, len(surfaces)) if len(own) >= _LEAST]):
        return None
    deviations, sizes = np.array([(np.sqrt(np.mean(residuals[own] ** 2)), len(own)) for own in large]).T
    usual = np.quantile(deviations, 0.3, weights=np.sqrt(sizes), method="inverted_cdf")
    pooled = residuals[np.concatenate([large[own] for own in np.flatnonzero(deviations <= 1.1 * usual)])]
    variance = np.mean(pooled**2) + 1e-20
    quiet, kurtosis = math.sqrt(variance), np.mean(pooled**4) / variance**2
    if kurtosis < 2.25 and np.all(deviations[sizes >= sizes.max() / 4] > 0.75 * quiet):
        return Measured(quiet, quiet, 6 if kurtosis < 2.05 else 4)
    bells = [_bell(cloud, surfaces[label[own[0]]], own, normals) for own in large if len(own) > 0.01 * len(label)]
    return Measured(quiet, max([quiet, *(own for own in bells if own < 5 * quiet)]), 2)


def _bell(cloud: Cloud, surface: Floats, members: Ints, normals: Floats) -> float:
    """The deviation of all the points about a surface, its own or not, if they are Gaussian noise. Or else 0.

    The two sides of a thin wall have too flat a top for that, and a warp is too much alike from point to point.
    """
    around = np.unique(cloud.near[members[:: len(members) // 400 + 1]])
    misses, own = project(surface, cloud.points[around])
    is_parallel = (np.abs(dot(own, normals[around])) > 0.97) | ~normals[around].any(axis=1)
    around, misses = around[is_parallel], misses[is_parallel]
    middle = np.median(misses)
    half, most = np.quantile(np.abs(misses - middle), [0.5, 0.9])
    steps = np.median(np.abs(misses - project(surface, cloud.points[cloud.near[around, 8]])[0]))
    return float(half / 0.6745) if len(around) > 150 and 2.2 * half < most < 2.75 * half and steps > half else 0.0
