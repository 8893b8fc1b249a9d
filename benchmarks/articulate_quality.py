"""How `articulate` fares with noise, scans, small moves, small links, more poses, and pairs with no answer.

    python benchmarks/articulate_quality.py --data DIR [--split train] [--shapes N] [--model M] [ROW...]

Poses PartNet-Mobility shapes, rotates each later pose as a whole, and prints a Markdown table. A joint is right if it
joins the right two links, is of the right type, and its axis is within 5 degrees and 5% of the radius.
"""

import argparse
import itertools
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from reporting import print_table
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

import partwise
from partwise.geometry.sampling import sample_surface
from partwise.geometry.transforms import axis_angle_matrix, make_transform, transform_points
from partwise.geometry.triangles import face_areas
from partwise.geometry.vectors import norm, unit
from partwise.parts import PRISMATIC, REVOLUTE
from partwise.shape import Shape, remap_indices
from partwise.synth.mechanisms import make_arm, make_carton
from partwise.synth.poses import apply_pose, draw_pose_change, make_pose_change
from partwise.synth.scans import simulate_scan

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from articulate_data import category_of, jointed_examples


class Row(NamedTuple):
    """`noise` is a deviation, as a fraction of the radius. Each pose is scanned from `views` sides, if not 0."""

    title: str
    points: int = 8192
    noise: float = 0.003
    views: int = 0
    form: str = "cloud"
    opened: tuple[float, float] = (0.3, 0.7)
    fractions: tuple[float, float] = (0.02, 1)
    max_angle: float = 0.6
    units: float = 1
    poses: int = 2
    chains: bool = False
    model: Path | None = None


ROWS = {
    "usual": Row("8,192 points, noise 0.3%"),
    "noisier": Row("Noise 1%", noise=0.01),
    "noisiest": Row("Noise 2%", noise=0.02),
    "sparse": Row("2,000 points", points=2000),
    "turned": Row("Turned any way, and in other units", max_angle=np.pi, units=1000),
    "ajar": Row("Opened by only 10% to 20% of the range", opened=(0.1, 0.2)),
    "small": Row("Links of 0.5% to 2% of the area", fractions=(0.005, 0.02)),
    "three": Row("Three poses", poses=3),
    "chains": Row("Generated chains: flaps on flaps, and arms", chains=True),
    "scans": Row("Simulated scans from 8 sides, with 1% outliers", views=8),
    "few": Row("The same from 3 sides", views=3),
    "remeshed": Row("Meshes whose vertices do not correspond", form="soup"),
    "jitter": Row("Meshes with the same vertices, noise 0.1%", form="mesh", noise=0.001),
}
STILL = {"still": Row("Clouds", opened=(0, 0)), "still-scans": Row("Scans from 8 sides", opened=(0, 0), views=8)}


def draw_changes(example, row, rng):
    """The change to each later pose. With several, the last moves every joint, and the others only some."""
    joints, link_of = example.parts.joints, example.parts.part_of
    areas = face_areas(example.shape)
    fractions = np.bincount(link_of, areas, len(joints)) / areas.sum()
    showing = draw_pose_change(example, rng, max_joints=len(joints)).link_transforms
    is_seen = np.abs(showing[0] - showing[1]).max(axis=(1, 2)) > 0  # A knob that spins in place is no test.
    low, high = row.fractions
    is_wanted = (fractions > low) & (fractions < high) & (is_seen | row.chains | (high < 1))
    links = [link for link in rng.permutation(len(joints)) if joints[link] and is_wanted[link]][:4]
    changes = []
    for pose in range(1, row.poses):
        values = np.zeros((2, len(joints)))
        for link in links if pose == row.poses - 1 else links[::2]:
            far_end = max(joints[link].limits or (np.pi,), key=abs)
            far_end = np.clip(far_end, -np.pi / 2, np.pi / 2) if joints[link].type == REVOLUTE else far_end
            values[1, link] = far_end * rng.uniform(*row.opened)
        changes.append(make_pose_change(joints, link_of, values))
    return changes if links else None


def make_input(mesh, row, rng):
    """The input, and the face that each of its elements is from."""
    if row.form == "cloud":
        seen = (
            simulate_scan(mesh, rng, row.views, 128, row.noise)
            if row.views
            else sample_surface(mesh, row.points, rng, row.noise)
        )
        return Shape.from_points(seen.points), seen.face
    face = rng.permutation(mesh.face_count) if row.form == "soup" else np.arange(mesh.face_count)
    corners = mesh.vertices.reshape(-1, 3, 3)[face].reshape(-1, 3)
    return replace(mesh, vertices=corners + rng.normal(0, row.noise * (row.form == "mesh"), corners.shape)), face


def draw_poses(example, changes, row, rng):
    """The inputs; the first's faces, as from `make_input`; and the first's rotation."""
    frame, shapes = make_transform(Rotation.random(random_state=rng).as_matrix(), np.zeros(3)), []
    for pose, links in enumerate([changes[0].link_transforms[0], *(change.link_transforms[1] for change in changes)]):
        rotation = axis_angle_matrix(rng.normal(size=3), rng.uniform(0.25, 1) * row.max_angle)
        placement = make_transform(rotation, rng.uniform(-0.1, 0.1, 3))
        mesh = apply_pose(example.shape, changes[0].link_of, (placement @ frame if pose else frame) @ links)
        shape, face = make_input(mesh, row, rng)
        shapes.append((replace(shape, vertices=shape.vertices * (row.units if pose else 1)), face))
    return [shape for shape, _ in shapes], shapes[0][1], frame


def score(example, row, seed):
    """In percent: mIoU, right joints, whether the poses were refused, and whether nothing was said to move."""
    rng = np.random.default_rng(seed)
    changes = draw_changes(example, row, rng)
    shapes, face, frame = draw_poses(example, changes, row, rng)
    try:
        parts = partwise.articulate(*shapes, model=row.model)
    except partwise.PartwiseError:
        return 0, 0, 100, 0
    truth, joints = remap_indices(changes[-1].body_of[changes[-1].link_of], face), changes[-1].joints
    weights = np.ones(len(face)) if shapes[0].is_cloud else face_areas(shapes[0])
    table = np.zeros((len(joints), len(parts.parts)))
    np.add.at(table, (truth, parts.part_of), weights * (truth >= 0))
    ious = table / (table.sum(axis=1, keepdims=True) + table.sum(axis=0) - table).clip(1e-12)
    match = dict(zip(*linear_sum_assignment(ious, maximize=True), strict=True))
    between = {frozenset((index, joint.parent)): joint for index, joint in enumerate(parts.joints) if joint}
    right, vertices = 0, transform_points(frame, example.shape.vertices)
    radius = norm(vertices - vertices.mean(axis=0)).max()
    for body, joint in list(enumerate(joints))[1:]:
        found = between.get(frozenset((match.get(body), match.get(joint.parent))))
        if found and found.type == joint.type and ious[body, match[body]] >= 0.5:
            is_member = np.repeat(changes[-1].body_of[changes[-1].link_of] == body, example.shape.face_sizes)
            centre = vertices[example.shape.corners[is_member]].mean(axis=0)
            origin, axis = transform_points(frame, np.array([joint.origin]))[0], unit(frame[:3, :3] @ joint.axis)
            error = norm(np.cross(origin + axis * ((centre - origin) @ axis) - found.origin, found.axis))
            is_parallel = abs(axis @ found.axis) > np.cos(np.radians(5))
            right += is_parallel and (joint.type == PRISMATIC or error < 0.05 * radius)
    miou = sum(ious[pair] for pair in match.items()) / max(1, np.sum(table.sum(axis=1) > 0))
    return 100 * miou, 100 * right / max(len(joints) - 1, len(between), 1), 0, 100 * (not between)


def is_refused(first, second, seed):
    rng = np.random.default_rng(seed)
    try:
        partwise.articulate(*(sample_surface(pose.shape, 8192, rng, 0.003).points for pose in (first, second)))
    except partwise.PartwiseError:
        return 100
    return 0


def scores_of(row, examples, count, run):
    """Of the first `count` examples that the row applies to."""
    chosen = [make(seed) for seed in range(count) for make in (make_carton, make_arm)] if row.chains else examples
    usable = (pair for pair in enumerate(chosen) if draw_changes(pair[1], row, np.random.default_rng(pair[0])))
    return np.array(run(joblib.delayed(score)(shape, row, seed) for seed, shape in itertools.islice(usable, count)))


def cells_of(row, scores):
    miou, joints, refused, _ = scores.mean(axis=0)
    return row.title, len(scores), f"{miou:.1f}", f"{joints:.1f}", f"{refused:.0f}%"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", metavar="ROW", nargs="*", default=[*ROWS, *STILL, "different"])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", default="test")
    parser.add_argument("--shapes", type=int, default=30)
    parser.add_argument("--model", type=Path, help="a point network, for the rows of the table")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    examples, run = jointed_examples(options.data, options.split), joblib.Parallel(options.jobs)
    examples = [examples[index] for index in np.random.default_rng(0).permutation(len(examples))]

    rows = (ROWS[name]._replace(model=options.model) for name in options.rows if name in ROWS)
    print_table(
        ["", "Pairs", "mIoU", "Joints", "Refused"],
        (cells_of(row, scores_of(row, examples, options.shapes, run)) for row in rows),
    )
    for row in (STILL[name] for name in options.rows if name in STILL):
        still = scores_of(row, examples, options.shapes, run)[:, 3]
        print(f"{row.title} in which nothing moved: no joint for {still.mean():.0f}% of {len(still)}.\n", flush=True)
    if "different" in options.rows:
        alike = sorted(examples, key=category_of)
        for title, order in ("mostly of one category", alike), ("at random", examples):
            pairs = list(itertools.pairwise(order))[:: max(1, len(order) // options.shapes)][: options.shapes]
            refused = np.mean(run(joblib.delayed(is_refused)(*pair, seed) for seed, pair in enumerate(pairs)))
            print(f"Two different objects, {title}: {refused:.0f}% of {len(pairs)} refused.\n", flush=True)


if __name__ == "__main__":
    main()
