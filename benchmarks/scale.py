"""Time and peak memory of each command, from ten thousand to ten million faces or points.

    python benchmarks/scale.py [--sizes 10000 ...] [--tasks split ...] [--keep DIR]

The shapes are generated, and saved as binary PLY with no groups. The peer is trimesh, which only reads the same file,
finds its connected components and writes it again. Needs Linux, and about 2 GB of disk. Prints a Markdown table.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import trimesh
from measuring import COMMAND, time_and_memory
from reporting import print_table

from partwise.geometry.sampling import sample_surface
from partwise.geometry.transforms import forward_kinematics, transform_points
from partwise.geometry.triangles import triangulate
from partwise.shape import Shape
from partwise.synth.categories import GENERATORS
from partwise.synth.machined import make_machined
from partwise.synth.mechanisms import make_cabinet

SIZES = 10_000, 100_000, 1_000_000, 10_000_000
EXAMPLES = {
    "split": lambda: GENERATORS["chair"](24),
    "label": lambda: GENERATORS["chair"](24),
    "fit": lambda: make_machined(1),
    "articulate": lambda: make_cabinet(3),
}
PEER = (
    "import sys, trimesh as t; m = t.load(sys.argv[1]); "
    "isinstance(m, t.Trimesh) and t.graph.connected_component_labels(m.face_adjacency); m.export('peer.glb')"
)


def subdivide(shape, count):
    """About `count` triangles, joined as the shape's are, and the face that each came from."""
    corners, face = triangulate(shape)
    cuts = max(1, round(np.sqrt(count / len(face))))
    i, j = np.nonzero(np.add.outer(np.arange(cuts + 1), np.arange(cuts + 1)) <= cuts)
    number = np.zeros((cuts + 2, cuts + 2), np.int64)
    number[i, j] = np.arange(len(i))
    upward = np.column_stack([number[i, j], number[i + 1, j], number[i, j + 1]])[i + j < cuts]
    downward = np.column_stack([number[i + 1, j], number[i + 1, j + 1], number[i, j + 1]])[i + j < cuts - 1]
    weights, triangles = np.column_stack([cuts - i - j, i, j]), shape.corners[corners]
    # Random keys for the corners give a point on an edge one key from both sides.
    keys = np.random.default_rng(0).integers(1 << 48, size=len(shape.vertices))[triangles] @ weights.T
    _, first, vertex = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    vertices = (weights / cuts @ shape.vertices[triangles]).reshape(-1, 3)[first]
    faces = vertex.reshape(len(face), -1)[:, np.vstack([upward, downward])].reshape(-1, 3)
    return Shape.from_arrays(vertices, faces), np.repeat(face, cuts * cuts)


def write_inputs(task, form, size, folder):
    example, rng = EXAMPLES[task](), np.random.default_rng(0)
    joints, paths = example.parts.joints, []
    for pose in range(2 if task == "articulate" else 1):
        paths.append(path := folder / f"{task.replace('label', 'split')}-{form}-{size}-{pose}.ply")
        if path.exists():
            continue
        motions = forward_kinematics(joints, [pose * joint.limits[1] / 2 if joint else 0 for joint in joints])
        if form == "cloud":
            points, _, face = sample_surface(example.shape, size, rng, noise=0.002)
            trimesh.PointCloud(transform_points(motions[example.parts.part_of[face]], points)).export(path)
        else:
            mesh, face = subdivide(example.shape, size)
            link = np.zeros(len(mesh.vertices), np.int64)
            link[mesh.corners] = np.repeat(example.parts.part_of[face], 3)
            vertices = transform_points(motions[link], mesh.vertices)
            trimesh.Trimesh(vertices, mesh.corners.reshape(-1, 3), process=False).export(path)
    return paths


def measure_sizes(task, form, sizes, folder):
    """One row of the table."""
    cells = [f"{'trimesh' if task == 'peer' else f'`{task}`'}, {form}"]
    for size in sizes:
        paths = write_inputs(task.replace("peer", "split"), form, size, folder)
        program, arguments = (PEER, paths) if task == "peer" else (COMMAND, [task, *paths])
        with tempfile.TemporaryDirectory() as output:
            cells.append("{:.1f} s, {:.1f} GB".format(*time_and_memory(program, arguments, output)))
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--tasks", nargs="+", choices=[*EXAMPLES, "peer"], default=[*EXAMPLES, "peer"])
    parser.add_argument("--keep", type=Path, help="a folder that keeps the generated files for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        print_table(
            ["Faces or points", *(f"{size:,}" for size in options.sizes)],
            (measure_sizes(task, form, options.sizes, folder) for task in options.tasks for form in ("mesh", "cloud")),
        )


if __name__ == "__main__":
    main()
