"""Time the `articulate` command, start-up included, beside a peer's in the same run.

    python benchmarks/articulate_speed.py --data DIR

The peer only finds what changed: it is trimesh's rigid ICP, and then a threshold on the distance. It gives no motions
or joints. Needs Linux. Prints a Markdown table.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import trimesh
from articulate_quality import ROWS, Row, draw_changes, draw_poses, jointed_examples
from measuring import COMMAND, time_and_memory
from reporting import print_table
from split_speed import as_trimesh

PEER = """
import sys, numpy, trimesh
from scipy.spatial import KDTree
first, second = (trimesh.load(path).vertices for path in sys.argv[2:4])
moved = trimesh.registration.icp(first, second, reflection=False, scale=False)[1]
numpy.savetxt("changed.txt", KDTree(second).query(moved)[0] > 0.05, "%d")
"""
CASES = [
    ("Two clouds of 8,192 points", ROWS["usual"], 20, COMMAND, []),
    ("The same, by the peer", ROWS["usual"], 20, PEER, []),
    ("The same, to a URDF", ROWS["usual"], 3, COMMAND, ["--to", "urdf", "--units", "m"]),
    ("Two meshes with the same vertices", Row("", form="mesh", noise=0), 10, COMMAND, []),
]


def write_poses(example, row, seed, folder):
    rng = np.random.default_rng(seed)
    if not (changes := draw_changes(example, row, rng)):
        return False
    for name, shape in zip("ab", draw_poses(example, changes, row, rng)[0], strict=True):
        (trimesh.PointCloud(shape.vertices) if shape.is_cloud else as_trimesh(shape)).export(folder / f"{name}.ply")
    return True


def time_case(examples, folder, title, row, count, program, arguments):
    """One row of the table."""
    figures = []
    for seed in np.random.default_rng(0).permutation(len(examples)):
        if len(figures) <= count and write_poses(examples[seed], row, seed, folder):
            figures.append(time_and_memory(program, ["articulate", "a.ply", "b.ply", *arguments], folder))
    seconds, memory = np.transpose(figures[1:])  # The first may compile.
    return title, count, f"{seconds.mean():.1f} s", f"{seconds.max():.1f} s", f"{memory.max():.2f} GB"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    examples = jointed_examples(parser.parse_args().data, "train")
    with tempfile.TemporaryDirectory() as scratch:
        rows = (time_case(examples, Path(scratch), *case) for case in CASES)
        print_table(["", "Runs", "Mean", "Longest", "Peak memory"], rows)


if __name__ == "__main__":
    main()
