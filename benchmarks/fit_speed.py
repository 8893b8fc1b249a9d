"""Time `fit` beside CGAL's Efficient RANSAC in one run, and the command's first run.

    pip install cgal
    python benchmarks/fit_speed.py --data DIR

It needs Linux. CGAL is under the GPL, and partwise itself does not use it. Prints Markdown tables.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh
from CGAL.CGAL_Point_set_3 import Point_set_3
from CGAL.CGAL_Point_set_processing_3 import jet_estimate_normals
from CGAL.CGAL_Shape_detection import efficient_RANSAC
from fit_quality import in_form, matches
from measuring import COMMAND, time_and_memory
from reporting import print_table
from split_speed import as_trimesh

import partwise
from partwise.geometry.sampling import sample_surface
from partwise.synth.machined import make_machined

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from convert_data import load_examples

EPSILONS = {"oriented": 0.002, "cloud": 0.002, "noisy": 0.012}
"""CGAL is given the inlier distance, as a fraction of the radius. partwise is not."""


def by_partwise(path, form, radius):
    return partwise.fit(path).part_of


def by_cgal(path, form, radius):
    points = Point_set_3(str(path))
    if form != "oriented":
        points.add_normal_map()
        jet_estimate_normals(points, 16)
    shape_of = points.add_int_map("shape")
    kinds = dict.fromkeys(("planes", "cylinders", "cones", "spheres", "tori"), True)
    limits = {"epsilon": EPSILONS[form] * radius, "cluster_epsilon": 0.05 * radius, "normal_threshold": 0.9}
    efficient_RANSAC(points, shape_of, min_points=60, probability=0.01, **limits, **kinds)
    return np.array([shape_of.get(index) + 1 for index in range(points.size())])


def write_case(case, path):
    if not case.shape.is_cloud:
        as_trimesh(case.shape).export(path := path.with_suffix(".stl"))
    else:
        columns = [case.shape.vertices] + [case.shape.normals] * (case.shape.normals is not None)
        np.savetxt(path := path.with_suffix(".xyz"), np.hstack(columns), "%.9g")
    return path


def time_beside_cgal(data, folder):
    examples = list(load_examples(data, "cad", "train"))[::12]
    rows = []
    for form in "mesh", *EPSILONS:
        cases = [in_form(example, form, np.random.default_rng(number)) for number, example in enumerate(examples)]
        paths, cells = [write_case(case, folder / str(number)) for number, case in enumerate(cases)], []
        for job in [by_partwise] + [by_cgal] * (form != "mesh"):
            job(paths[0], form, cases[0].radius)
            start = time.perf_counter()
            answers = [job(path, form, case.radius) for path, case in zip(paths, cases, strict=True)]
            seconds = (time.perf_counter() - start) / len(paths)
            ious = [[iou for *_, iou in matches(*pair)] for pair in zip(cases, answers, strict=True)]
            cells.append(f"{seconds:.2f} s ({100 * np.mean([np.mean(row) for row in ious if row]):.0f})")
        rows.append([form, *cells, ""][:3])
    print_table([f"Reading and fitting one of {len(examples)} parts (mIoU)", "partwise", "CGAL"], rows)


def time_commands(folder):
    points = sample_surface(make_machined(4).shape, 8192, np.random.default_rng(0), 0.002).points
    trimesh.PointCloud(points).export(folder / "small.ply")
    environment, rows = os.environ | {"NUMBA_CACHE_DIR": str(folder / "compiled")}, []
    for title in "8,192 points, the first time ever", "8,192 points":
        seconds, gigabytes = time_and_memory(COMMAND, ["fit", "small.ply", "--force"], folder, environment)
        rows.append((title, f"{seconds:.1f} s", f"{gigabytes:.1f} GB"))
    print_table(["`partwise fit`, with start-up and writing", "Time", "Peak memory"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    with tempfile.TemporaryDirectory() as scratch:
        time_beside_cgal(parser.parse_args().data, Path(scratch))
        time_commands(Path(scratch))
