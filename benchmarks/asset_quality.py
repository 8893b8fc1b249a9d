"""Export PartNet's jointed training shapes with their true joints, and try the assets in MuJoCo.

    python benchmarks/asset_quality.py --data DIR [--form cloud] [--pictures FOLDER]

The second pose has each joint at 60% of its range. An asset loads if MuJoCo compiles it. It lands if, with its joints
set to that pose, 95% of the second input is within 2% of the size of its visual meshes, and the other way round. It
rests if no joint moves by 5% of a radian or of the size in a second, from either pose. Prints a Markdown table.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import mujoco
import numpy as np
from reporting import print_table
from scipy.spatial import KDTree

import partwise
from partwise.export.frames import metres_per_unit, rotation_to_z_up
from partwise.export.png import encode_png
from partwise.geometry.sampling import sample_dense, sample_surface
from partwise.geometry.transforms import forward_kinematics, joint_values_at, transform_points
from partwise.geometry.triangles import triangle_soup
from partwise.parts import PRISMATIC, REVOLUTE, Joint, MadeBy, Part, Parts, Pose, Source
from partwise.shape import Shape

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from data_index import read_index

PHYSICS = partwise.Physics(size=1)


def jointed_shapes(data):
    """One of each category first."""
    entries = read_index(data, ["partnet"], ["train"])
    ranks = [sum(other.category == entry.category for other in entries[:at]) for at, entry in enumerate(entries)]
    for at in np.argsort(ranks, kind="stable"):
        with np.load(entries[at].path) as arrays:
            if "face_link" in arrays and (arrays["joint_type"] != "fixed").any():
                yield entries[at].id, dict(arrays)


def true_parts(arrays):
    """The parts, and each face's. A fixed link is its parent's."""
    parts, part_of_link = [Part("base")], []
    for link, (kind, parent) in enumerate(zip(arrays["joint_type"], arrays["joint_parent"], strict=True)):
        holder = part_of_link[parent] if link else 0
        part_of_link.append(holder if kind == "fixed" else len(parts))
        if kind != "fixed":
            value = 0.6 * float(np.pi if kind == "continuous" else max(arrays["joint_limits"][link], key=abs))
            place = (tuple(arrays[key][link].tolist()) for key in ("joint_origin", "joint_axis"))
            kind, limits = PRISMATIC if kind == PRISMATIC else REVOLUTE, (min(0, value), max(0, value))
            parts.append(Part(f"link_{len(parts)}", joint=Joint(kind, holder, *place, limits, (0.0, value))))
    return tuple(parts), np.array(part_of_link)[arrays["face_link"]]


def two_poses(arrays, form, rng):
    """Both inputs, their parts, and the second pose as a mesh. Clouds have noise, outliers and 2% wrong labels."""
    links, part_of = true_parts(arrays)
    joints, first = [link.joint for link in links], Shape.from_arrays(arrays["vertices"], arrays["faces"])
    motions = np.repeat(forward_kinematics(joints, joint_values_at(joints, 1))[part_of], 3, axis=0)
    corners = transform_points(motions, first.vertices[first.corners])
    second = Shape.from_arrays(corners, np.arange(len(corners)).reshape(-1, 3))
    shapes, labels = [first, second], [part_of, part_of]
    for pose in range(2 * (form == "cloud")):
        points, _, face = sample_surface(shapes[pose], 8192, rng, noise=0.003)
        points[:40] = rng.uniform(points.min(axis=0), points.max(axis=0), (40, 3))
        labels[pose] = np.where(rng.random(len(face)) < 0.02, rng.integers(len(links), size=len(face)), part_of[face])
        shapes[pose] = Shape.from_points(points)
    later = (Pose(Source.from_shape(shapes[1]), np.eye(4), labels[1]),)
    return (
        shapes,
        Parts(links, labels[0], Source.from_shape(shapes[0]), MadeBy("articulate"), later_poses=later),
        second,
    )


def placed(model, data, colliders):
    """The (T, 3, 3) triangles of each visual mesh, or of each collider."""
    for geom in np.flatnonzero((model.geom_contype > 0) == colliders):
        mesh = model.geom_dataid[geom]
        faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        yield (vertices @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom])[faces]


def in_pose(model, parts, scale, pose):
    data = mujoco.MjData(model)
    for part in parts.parts[1:]:
        data.joint(f"{part.name}_joint").qpos = part.joint.values[pose] * (scale if part.joint.type == PRISMATIC else 1)
    mujoco.mj_forward(model, data)
    return data


def drift(model, data):
    start = data.qpos.copy()
    mujoco.mj_step(model, data, round(1 / model.opt.timestep))
    return np.inf if data.warning.number.any() else np.abs(data.qpos - start).max()


def far_off(points, triangles):
    """The distance from (T, 3, 3) triangles that 95% of the points are within."""
    return np.quantile(KDTree(sample_dense(triangles, 0.008)).query(points)[0], 0.95)


def some_points(triangles):
    return sample_surface(as_mesh(triangles), 3000, np.random.default_rng(0)).points


def as_mesh(triangles):
    return Shape.from_arrays(triangles.reshape(-1, 3), np.arange(3 * len(triangles)).reshape(-1, 3), up="z")


def draw(soups, path):
    shape, part_of = as_mesh(np.concatenate(soups)), np.repeat(range(len(soups)), list(map(len, soups)))
    path.write_bytes(encode_png(shape, Parts((Part(),) * len(soups), part_of, Source.from_shape(shape)), "part"))


def measure(name, arrays, form, pictures):
    """Its row of the table; and the seconds to export it, and whether it loads, lands, and rests in each format."""
    shapes, parts, second = two_poses(arrays, form, np.random.default_rng(0))
    scale = metres_per_unit(shapes[0], PHYSICS)
    truth = triangle_soup(replace(second, vertices=scale * second.vertices @ rotation_to_z_up(second).T))
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        paths = partwise.save(shapes[0], parts, f"{folder}/a", to=("urdf", "mjcf"), poses=shapes[1:], physics=PHYSICS)
        seconds = time.process_time() - start
        try:
            models = [mujoco.MjModel.from_xml_path(str(path)) for path in paths[1:]]
        except ValueError as error:
            return (name, " ".join(str(error).split())), (seconds, False, False, False, False)
    misses, points = [], some_points(truth)
    for model in models:
        visuals, colliders = (
            list(placed(model, in_pose(model, parts, scale, 1), collides)) for collides in (False, True)
        )
        misses += [far_off(points, np.concatenate(visuals)), far_off(some_points(np.concatenate(visuals)), truth)]
    drifts = [max(drift(model, in_pose(model, parts, scale, pose)) for pose in (0, 1)) for model in models]
    if pictures:
        pictures.mkdir(parents=True, exist_ok=True)
        draw(visuals, pictures / f"{name}-{form}-visual.png")
        draw(colliders, pictures / f"{name}-{form}-colliders.png")
    cells = name, len(parts.parts), len(colliders), f"{model.body_mass.sum():.1f}"
    cells += *(f"{error:.3f}" for error in (max(misses), *drifts)), f"{seconds:.1f}"
    return cells, (seconds, True, max(misses) < 0.02, drifts[0] < 0.05, drifts[1] < 0.05)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--form", choices=("mesh", "cloud"), default="mesh")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--pictures", type=Path)
    options = parser.parse_args()
    shapes = islice(jointed_shapes(options.data), options.count)
    rows, figures = zip(*(measure(*shape, options.form, options.pictures) for shape in shapes), strict=True)
    print_table(["Shape", "Links", "Colliders", "kg", "Miss", "URDF drift", "MJCF drift", "Seconds"], rows)
    seconds, *passes = np.transpose(figures)
    loads, lands, urdf, mjcf = np.sum(passes, axis=1).astype(int)
    print(f"Of {len(rows)}: {loads} load, {lands} land, {urdf} rest as URDF and {mjcf} as MJCF.")
    print(f"Seconds a shape: {np.median(seconds):.1f} at the median, and {seconds.max():.1f} at most.")


if __name__ == "__main__":
    main()
