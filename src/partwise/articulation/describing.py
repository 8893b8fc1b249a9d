"""What the judge is told of each proposed joint. The offsets and logarithms only bring each feature near 0."""

import numpy as np

from partwise.articulation.settling import HINGE, Hold
from partwise.articulation.suspects import Case, Suspects
from partwise.articulation.views import Pair
from partwise.geometry.rigid import carried, screw_of
from partwise.geometry.vectors import dot, norm, squared_distances
from partwise.shape import Floats


def describe(
    pair: Pair, suspects: list[Suspects], proposals: list[tuple[Floats, Hold, Case]], owned: list[Floats]
) -> Floats:
    """(H, features) of H proposals. `owned` is, for each, (n, 3) points of its parent in the first pose."""
    cases = [case for _, _, case in proposals]
    sides = [
        _side(
            pair, side, own, *(np.array([getattr(case, name)[side] for case in cases]) for name in ("fits", "mutual"))
        )
        for side, own in enumerate(suspects)
    ]
    joints = [_joint(pair, suspects, *proposal, points) for proposal, points in zip(proposals, owned, strict=True)]
    return np.column_stack([np.minimum(*sides), np.maximum(*sides), joints]).astype(np.float32)


def _side(pair: Pair, side: int, own: Suspects, fits: Floats, mutual: Floats) -> Floats:
    """What one pose's suspects say of each proposal, and of it beside its rivals. `fits` is (H, n)."""
    surfels, support = pair[side].surfels, fits * own.weights + 1e-12
    gains = support.sum(axis=1)
    shares, spread, whole = support / gains[:, None], fits, []
    for depth in range(8):  # A true motion explains the whole of the thing that it explains some of.
        spread = dot(spread[:, own.near], own.links)
        whole += [dot(shares, spread)] * (depth in (0, 2, 7))
    points, normals = surfels.points[own.chosen], surfels.normals[own.chosen]
    extents = np.linalg.eigvalsh(_second_moments(shares, points) - _outer(shares @ points))
    facings = np.linalg.eigvalsh(_second_moments(shares, normals))
    claimed = shares @ fits.T  # Of each one's support, how much each other explains too.
    rivals = np.where(np.eye(len(fits), dtype=bool), 0, claimed * gains)
    columns = {
        "gain": np.log(gains + 1e-4) + 4,
        "share of the change": gains / own.weights.sum(),
        "all the change": np.full(len(fits), np.log(own.weights.sum()) + 3),
        "lands on changed points": mutual @ own.weights / gains,
        "lands well": dot(shares, fits),
        "wholeness": np.transpose(whole),
        "extents": np.log(np.abs(extents) + 1e-4) / 2 + 2,
        "spread of normals": np.sqrt(np.abs(facings[:, :2])),
        "hidden in the other pose": shares @ own.hidden,
        "hidden in its own": shares @ pair[side].cover.at(points),
        "roughness": shares @ surfels.slope[own.chosen] * 5,
        "best rival": np.log((rivals.max(axis=1) + 1e-4) / (np.diag(claimed) * gains + 1e-4)).clip(-1, 1),
        "beside the best": np.log((gains + 1e-4) / (gains.max() + 1e-4)),
    }
    return np.column_stack(list(columns.values()))


def _joint(pair: Pair, suspects: list[Suspects], motion: Floats, hold: Hold, case: Case, parent: Floats) -> Floats:
    """How much it looks like a joint that someone would build: where its axis lies, and how far it moves."""
    first, relative = pair[0].surfels, np.linalg.inv(hold.parent) @ motion
    origin, axis, angle, slide = screw_of(relative, is_turn=hold.kind == HINGE)
    second = carried(np.linalg.inv(motion), pair[1].surfels.points[suspects[1].chosen])
    weights = np.concatenate([fits * own.weights for fits, own in zip(case.fits, suspects, strict=True)]) + 1e-12
    points, weights = np.vstack([first.points[suspects[0].chosen], second]), weights / weights.sum()
    middle, sure = weights @ points, case.support
    spreads, axes = np.linalg.eigh((points - middle).T * weights @ (points - middle))
    normals = first.normals[suspects[0].chosen], pair[1].surfels.normals[suspects[1].chosen] @ motion[:3, :3]
    is_hinge, facing = hold.kind == HINGE, np.abs(np.vstack(normals) @ axis)
    pivot = origin + axis * ((middle - origin) @ axis)
    from_axis, beside = np.sort(norm(np.cross(sure - origin, axis))), np.abs((parent - middle) @ axis) < 0.5
    held = np.sort(norm(np.cross(parent[beside] - origin, axis)))[:4].max(initial=0) if beside.any() else 1.0
    touching = np.sqrt(squared_distances(sure[:: len(sure) // 40 + 1], parent).min(axis=1))
    nearest = from_axis[min(2, len(sure) - 1)]
    hinge = {
        "angle": angle,
        "axis to the link": np.log(nearest + 0.02) + 2,
        "the same by its width": np.log(nearest / (from_axis[-1] + 1e-3) + 0.02) + 2,
        "axis to the parent": np.log(held + 0.02) + 2,
        "axis off the link's plane": np.log(abs((pivot - middle) @ axes[:, 0]) + 0.01) + 3,
        "axis off its middle": norm(pivot - middle) / np.sqrt(spreads.sum() + 1e-4),
    }
    slides = {"length": slide, "outwards": slide * (middle @ axis), "off centre": norm(np.cross(middle, axis))}
    either = {
        "move": norm(carried(relative, middle[None])[0] - middle),
        "off the shape's axes": _tilt(np.abs(pair[0].axes @ axis).max(initial=0)),
        "off the link's axes": _tilt(np.abs(axis @ axes).max()),
        "along its thickness": abs(axis @ axes[:, 0]),
        "along its length": abs(axis @ axes[:, 2]),
        "faces the axis": weights @ facing,
        "gap to the parent": np.log(touching.min() + 0.02) + 2,
        "usual gap": np.log(np.median(touching) + 0.02) + 2,
        "noise": np.log(first.slab / first.spacing),
    }
    of_kind = np.clip([*hinge.values()], -5, 5) * is_hinge, np.multiply([*slides.values()], not is_hinge)
    return np.concatenate([[is_hinge], *of_kind, [*either.values()]])


def _tilt(cosine: float) -> float:
    return np.log(np.sqrt(max(0.0, 1 - cosine**2)) + 0.02) + 2


def _outer(rows: Floats) -> Floats:
    return rows[:, :, None] * rows[:, None]


def _second_moments(shares: Floats, rows: Floats) -> Floats:
    """(H, n) and (n, 3) to (H, 3, 3)."""
    return (shares @ _outer(rows).reshape(-1, 9)).reshape(-1, 3, 3)
