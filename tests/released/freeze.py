"""Save what a release stores, from generated shapes, for later versions to open.

    python tests/released/freeze.py tests/released/NAME

Run it with the release's own code, and never remake a folder that is committed. Each model's answer on one shape is
saved beside it, under `answers/`. Training is brief, so those answers are poor: they only have to stay the same.
"""

import argparse
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

import partwise
from partwise.cli import main as run_command
from partwise.export.obj import encode_obj
from partwise.geometry.transforms import forward_kinematics
from partwise.io.parts_file import encode_parts, parts_path_for
from partwise.parts import Part, Parts, Source
from partwise.shape import FaceTable, Shape
from partwise.synth.machined import make_machined
from partwise.synth.mechanisms import make_carton
from partwise.synth.poses import apply_pose
from partwise.synth.solids import box, joined, shaft
from partwise.viewer.session import AnnotationSession

TRAINING = partwise.Preset(training=60, train_views=12, batch=2)
SEARCH = partwise.Preset(batch=2, trial=2, final=2, search_views=1, scored=2, rounds=2, candidates=2, finalists=1)


def write_signpost(seed, path, labelled=True):
    rng = np.random.default_rng(seed)
    height, foot = rng.uniform([1.8, 0.15], [2.6, 0.3])
    pieces = [
        ("stand/foot", box((-foot, 0, -foot), (foot, 0.08, foot))),
        ("stand/pole", shaft((0, 0.08, 0), (0, height, 0), (0.08, 0.06))),
    ]
    for top in height - 0.25 * np.arange(3):
        board = box((0.04, top - 0.18, -0.01), (rng.uniform(0.5, 0.9), top, 0.01))
        pieces.append(("sign", board.turned("y", rng.uniform(0, 360))))
    labels, solids = zip(*pieces, strict=True)
    part_of = np.repeat(np.arange(len(solids)), [len(solid.triangles) for solid in solids])
    groups = FaceTable(tuple(f"mesh{index}" for index in range(len(solids))), part_of)
    write(path, encode_obj(Shape.from_arrays(*joined(solids), groups=groups)))
    if labelled:
        parts = Parts(tuple(Part(label=label) for label in labels), part_of, Source(Path(path).name))
        write(parts_path_for(Path(path)), encode_parts(parts))


def write(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)


def write_shapes():
    write_signpost(100, "shapes/signpost.obj", labelled=False)
    write("shapes/machined.obj", encode_obj(min((make_machined(seed).shape for seed in range(12)), key=face_count)))
    carton = make_carton(100)
    for name, angle in ("shut", 0), ("open", 1):
        values = [0] + [angle] * (len(carton.parts.parts) - 1)
        pose = apply_pose(carton.shape, carton.parts.part_of, forward_kinematics(carton.parts.joints, values))
        write(f"shapes/{name}.obj", encode_obj(pose))


def face_count(shape):
    return shape.face_count


def write_results():
    """A parts file of each task, with the record of its run, and one of `annotate`."""
    for task, *arguments in (
        ("split", "shapes/signpost.obj"),
        ("label", "shapes/signpost.obj", "--category", "lamp"),
        ("fit", "shapes/machined.obj"),
        ("articulate", "shapes/shut.obj", "shapes/open.obj"),
    ):
        assert run_command([task, *arguments, "-o", f"results/{task}", "--to", "csv"]) == 0
    write("annotated/signpost.obj", Path("shapes/signpost.obj").read_bytes())
    with closing(AnnotationSession(Path("annotated"), None, None, 0.1, False)) as course:
        for face, label in (0, "stand/foot"), (-1, "sign"):
            with course.editing(0, course.open(0).revision) as annotation:
                annotation.label(int(annotation.cells.cell_of[face]), course.add_label(label))


def write_models():
    for seed in range(6):
        write_signpost(seed, f"examples/{seed}/signpost.obj")
    partwise.learn("examples", "models/learn.model", up="y", effort=0.05, jobs=1)
    for task, examples in (
        ("split", "examples"),
        ("fit", [make_machined(seed) for seed in range(12, 16)]),
        ("articulate", [make_carton(seed) for seed in range(4)]),
    ):
        partwise.train(task, examples, f"models/{task}.model", preset=TRAINING, jobs=1)
    for seed in range(2, 6):
        shutil.rmtree(f"examples/{seed}")

    poses = "shapes/shut.obj", "shapes/open.obj"
    for name, parts in {
        "learn": partwise.label("shapes/signpost.obj", "models/learn.model"),
        "split": partwise.split("shapes/signpost.obj", method="network", model="models/split.model"),
        "fit": partwise.fit("shapes/machined.obj", method="network", model="models/fit.model"),
        "articulate": partwise.articulate(*poses, method="network", model="models/articulate.model"),
    }.items():
        write(f"answers/{name}.parts.json", encode_parts(parts))


def write_search():
    """The state of a search that was stopped in its second round, and what it goes on to find."""

    def search(output, progress):
        with ThreadPoolExecutor(1) as executor:
            domains = ["examples/0", "examples/1"]
            return partwise.search("split", domains, output, preset=SEARCH, executor=executor, progress=progress)

    def stop(stage, done):
        if stage.startswith("Searching") and done > 0.7:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        search("search", stop)
    Path("search/.lock").unlink(missing_ok=True)
    findings = search(shutil.copytree("search", "resumed"), lambda stage, done: None)
    write("answers/search.txt", repr(findings).encode())
    shutil.rmtree("resumed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="a new one")
    (folder := parser.parse_args().folder).mkdir(parents=True)
    os.chdir(folder)
    write_shapes()
    write_results()
    write_models()
    write_search()
