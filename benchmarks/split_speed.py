"""Time `split` beside CGAL's shape-diameter segmentation in one run.

    python benchmarks/split_speed.py --data DIR

It needs Linux, a C++ compiler and CGAL's headers (Debian's `libcgal-dev`). CGAL is under the GPL, and partwise itself
does not use it. Prints a Markdown table.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import trimesh
from archives import find_archives
from reporting import print_table

import partwise


def as_trimesh(shape):
    return trimesh.Trimesh(shape.vertices, shape.corners.reshape(-1, 3), process=False)


def time_beside_cgal(data, folder):
    archives = [archive for archive in find_archives(data, "train") if archive.set == "princeton"][::6]
    paths = [folder / f"{archive.path.stem}.off" for archive in archives]
    for archive, path in zip(archives, paths, strict=True):
        as_trimesh(archive.load().shape).export(path)
    peer, source = folder / "peer", Path(__file__).with_name("cgal_segmentation.cpp")
    subprocess.run(["c++", "-O3", "-DNDEBUG", source, "-o", peer, "-lgmp", "-lmpfr"], check=True)
    jobs = {
        "partwise": partwise.split,
        "CGAL": lambda path: subprocess.check_output([peer, path]),
    }
    rows = []
    for name, job in jobs.items():
        job(paths[0])
        start = time.perf_counter()
        for path in paths:
            job(path)
        rows.append((name, f"{(time.perf_counter() - start) / len(paths):.2f} s"))
    print_table(["On one core", "Reading and splitting a mesh"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    with tempfile.TemporaryDirectory() as scratch:
        time_beside_cgal(parser.parse_args().data, Path(scratch))
