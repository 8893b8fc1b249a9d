"""Time labelling beside a plain random forest, and reading beside trimesh, in one run.

    python benchmarks/speed.py --data DIR

Prints Markdown tables of wall-clock times, without start-up.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import trimesh
from reporting import print_table
from sklearn.ensemble import RandomForestClassifier

import partwise
from partwise.axes import AxisHints
from partwise.io.loading import read_shape
from partwise.labelling.dataset import build_training_set
from partwise.labelling.features import region_features
from partwise.labelling.inference import classify_shape
from partwise.labelling.regions import oversegment_by_components
from partwise.synth.categories import GENERATORS

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from convert_data import load_examples


def milliseconds_each(job, items):
    job(items[0])
    start = time.perf_counter()
    for item in items:
        job(item)
    return f"{1000 * (time.perf_counter() - start) / len(items):.0f} ms"


def time_labelling(data):
    training = build_training_set(islice(load_examples(data, "box-chairs", "train"), 40), None, print, effort=0)
    forest = RandomForestClassifier(100, random_state=0).fit(
        np.concatenate([region_features(shape.regions).unary for shape in training.shapes]),
        np.concatenate([shape.terminals for shape in training.shapes]),
    )
    jobs = {
        "A random forest on the same features": lambda shape: forest.predict(
            region_features(oversegment_by_components(shape).regions).unary
        )
    }
    jobs |= {f"`label`, k = {k:,}": partial(partwise.label, k=k) for k in (1, 10_000)}
    jobs["Finding the category and orientation alone"] = partial(classify_shape, hints=AxisHints())
    sets = [
        [example.shape for example in load_examples(data, *where)]
        for where in [("box-chairs", "val"), ("partnet/chair", "train")]
    ]
    rows = [[name, *(milliseconds_each(job, shapes) for shapes in sets)] for name, job in jobs.items()]
    print_table(["A shape in memory", "Box chair", "PartNet chair"], rows)


def time_command():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for category, generate in GENERATORS.items():
            shape, path = generate(0).shape, Path(folder, f"{category}.stl")
            mesh = trimesh.Trimesh(shape.vertices, shape.corners.reshape(-1, 3), process=False)
            while len(mesh.faces) < 50_000:
                mesh = mesh.subdivide(np.argsort(-mesh.area_faces)[: 1 + (50_000 - len(mesh.faces)) // 3])
            mesh.export(path)
            run = partial(subprocess.run, check=True, capture_output=True)
            commands = [
                [sys.executable, "-m", "partwise", task, path, "-o", Path(folder, task)] for task in ("label", "split")
            ]
            rows.append([f"A {category} as STL", *(milliseconds_each(run, [command]) for command in commands)])
    print_table(["50,000 faces or so, from the shell", "`label`", "`split`"], rows)


def time_reading():
    sphere, suffixes = trimesh.creation.icosphere(7), ["obj", "off", "glb", "stl", "ply"]
    readers = {"partwise": read_shape, "trimesh": partial(trimesh.load, process=False)}
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"sphere.{suffix}") for suffix in suffixes]
        for path in paths:
            sphere.export(path)
        rows = [[name, *(milliseconds_each(read, [path] * 3) for path in paths)] for name, read in readers.items()]
    print_table([f"Reading {len(sphere.faces):,} faces", *map(str.upper, suffixes)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    time_labelling(parser.parse_args().data)
    time_command()
    time_reading()
