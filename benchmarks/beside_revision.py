"""Time `split` and `label` beside an earlier revision of partwise, in one run: from the shell, and in a warm batch.

    python benchmarks/beside_revision.py 3229825 [FILE ...]

The two versions take turns, and each cell is a median of wall-clock times. With no files, the inputs are a generated
chair and a generated closed surface of about 10,000 faces, and a cloud of 10,000 points. This environment must have the
revision's dependencies.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import trimesh
from reporting import print_table

from partwise.synth.assemblies import make_assembly
from partwise.synth.chairs import make_chair

ROOT = Path(__file__).parents[1]
SIZE, WARM_RUNS = 10_000, 3
WARM = f"""
import sys, time, partwise
task, path = getattr(partwise, sys.argv[1]), sys.argv[2]
task(path)
start = time.perf_counter()
for run in range({WARM_RUNS}):
    partwise.save(path, task(path), str(run))
print((time.perf_counter() - start) / {WARM_RUNS})
"""


def write_inputs(folder):
    for name, shape in ("chair", make_chair(0).shape), ("assembly", make_assembly(0, 50)[0]):
        mesh = trimesh.Trimesh(shape.vertices, shape.corners.reshape(-1, 3), process=False)
        while len(mesh.faces) < SIZE:
            mesh = mesh.subdivide(np.argsort(-mesh.area_faces)[: 1 + (SIZE - len(mesh.faces)) // 3])
        mesh.export(folder / f"{name}.ply")
    points, _ = trimesh.sample.sample_surface(trimesh.load(folder / "chair.ply"), SIZE, seed=0)
    trimesh.PointCloud(points).export(folder / "cloud.ply")
    return [folder / f"{name}.ply" for name in ("chair", "assembly", "cloud")]


def time_both_ways(source, task, path):
    """The seconds of one command, and of reading, running and saving in a process that has done so before."""
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(source)}, "stderr": subprocess.DEVNULL}
        start = time.perf_counter()
        subprocess.check_output([sys.executable, "-m", "partwise", task, path], **options)
        shell = time.perf_counter() - start
        return shell, float(subprocess.check_output([sys.executable, "-c", WARM, task, path], **options))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("revision")
    parser.add_argument("files", nargs="*", type=lambda name: Path(name).resolve())
    parser.add_argument("--runs", type=int, default=5)
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", options.revision, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        sources = Path(folder, "src"), ROOT / "src"
        subprocess.run([sys.executable, "-m", "compileall", "-q", *sources], check=True)
        for task, path in product(("split", "label"), options.files or write_inputs(Path(folder))):
            runs = [[time_both_ways(source, task, path) for source in sources] for _ in range(options.runs)]
            cells = (f"{now:.2f} s, was {then:.2f} ({then / now:.1f} times)" for then, now in np.median(runs, axis=0).T)
            rows.append([f"`{task}`, {path.name}", *cells])
    print_table([f"Beside {options.revision}", "From the shell", "Warm"], rows)


if __name__ == "__main__":
    main()
