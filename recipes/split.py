"""Remake the bundled model of `partwise split`.

    python recipes/split.py --data DIR --work DIR

DIR is laid out as `convert_data.py` describes, with the sets `princeton`, `partnet` and `box-chairs`. Test shapes are
never read. Each step is kept in the work folder, so a run that was stopped goes on from there.
"""

import argparse
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from numpy.random import Generator
from split_data import (
    CLOUD_MIXTURE,
    JOINTED_MIXTURE,
    MESH_MIXTURE,
    TERMS,
    Archive,
    Mixture,
    ShapeSamples,
    credits_of,
    draw_case,
    find_archives,
)
from split_training import (
    Crop,
    GroundTruth,
    draw_crops,
    draw_merge_samples,
    train_merge_net,
    train_neighbour_net,
)

from partwise.cli import console
from partwise.geometry.triangles import element_weights
from partwise.io.writing import write_atomically
from partwise.nn.store import (
    ModelCard,
    bundled_path,
)
from partwise.parallel.workers import Job, ProgressCallback, WorkerPool
from partwise.segmentation.model import Splitter, encode_splitter
from partwise.segmentation.networks import MergeNet, NeighbourNet
from partwise.segmentation.patches import oversegment, patch_statistics
from partwise.segmentation.surface import surface_graph


class Schedule(NamedTuple):
    """Counts of jobs, of SHAPES_PER_JOB shapes each: before there is a network, after, and on JOINTED shapes."""

    name: str
    mixture: Mixture
    first_jobs: int
    later_jobs: int
    jointed_jobs: int
    nets: int


MESHES, CLOUDS = Schedule("mesh", MESH_MIXTURE, 8, 22, 0, 3), Schedule("cloud", CLOUD_MIXTURE, 5, 17, 5, 2)
SHAPES_PER_JOB = 100
CROP_JOBS, CROPS_PER_CLOUD = 12, 16
NEIGHBOUR_STEPS, POLICY_STEPS, MERGE_STEPS = 14_000, 2_000, 8_000


class Recipe(NamedTuple):
    archives: Sequence[Archive]
    work: Path
    workers: WorkerPool
    progress: Callable[[str, float], None]

    def run(self, step: str, jobs: Sequence[Job[object]]) -> list[Path]:
        """The files of the jobs' results, which are too large to pass around. A step's name is its seed."""
        paths = [self.work / f"{step} {index}" for index in range(len(jobs))]
        kept = [partial(_run_and_save, job, path) for job, path in zip(jobs, paths, strict=True)]
        self.workers.run(kept, np.random.default_rng(list(step.encode())), partial(self.progress, step))
        return paths

    def neighbour_net(self) -> NeighbourNet:
        crops = self.run("crops", [partial(_crops, self.archives)] * CROP_JOBS)
        return joblib.load(*self.run("neighbours", [partial(_neighbour_net, crops)]))

    def samples(self, schedule: Schedule, neighbours: NeighbourNet) -> list[list[Path]]:
        """Merges as the truth would make them; then as a network trained on those does, with its mistakes.

        With JOINTED there are two sets, one with and one without it. Networks that learn from it keep a casing whole,
        but take unfamiliar furniture for one too. So the model takes the mean of both kinds.
        """
        draw = partial(_merge_samples, self.archives, schedule.mixture, neighbours)
        first = self.run(f"{schedule.name} lessons", [partial(draw, None)] * schedule.first_jobs)
        first_net = joblib.load(*self.run(f"{schedule.name} teacher", [partial(merge_net, first, (), POLICY_STEPS)]))
        later = self.run(f"{schedule.name} mistakes", [partial(draw, first_net)] * schedule.later_jobs)
        if not schedule.jointed_jobs:
            return [first + later]
        jointed = [
            partial(_merge_samples, self.archives, JOINTED_MIXTURE, neighbours, first_net)
        ] * schedule.jointed_jobs
        return [first + later, first + later + self.run(f"{schedule.name} jointed", jointed)]

    def merge_nets(self, schedule: Schedule, neighbours: NeighbourNet) -> list[MergeNet]:
        sets = self.samples(schedule, neighbours)
        jobs = [partial(merge_net, files, (), MERGE_STEPS) for files in sets for _ in range(schedule.nets)]
        return [joblib.load(path) for path in self.run(f"{schedule.name} nets", jobs)]


def merge_net(
    files: Sequence[Path], left_out: Collection[str], steps: int, rng: Generator, report: ProgressCallback
) -> MergeNet:
    """Trained on the samples in `files`, but for those of the categories that are `left_out`."""
    shapes = [shape for path in files for shape in joblib.load(path)]
    kept = [shape for shape in shapes if not shape.archive or shape.archive.category not in left_out]
    samples = [sample for shape in kept for sample in shape.samples]
    return train_merge_net(samples, steps, rng, report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("-o", "--output", type=Path, default=bundled_path("split"))
    options = parser.parse_args()

    archives = find_archives(options.data, "train")
    options.work.mkdir(parents=True, exist_ok=True)
    with WorkerPool(options.jobs) as workers, console.progress_display() as progress:
        recipe = Recipe(archives, options.work, workers, progress)
        neighbours = recipe.neighbour_net()
        mesh_nets, cloud_nets = (recipe.merge_nets(schedule, neighbours) for schedule in (MESHES, CLOUDS))
    card = ModelCard("split", sorted({archive.category for archive in archives}), credits_of(archives), TERMS)
    write_atomically(options.output, encode_splitter(Splitter(card, neighbours, mesh_nets, cloud_nets)))


def _run_and_save(job: Job[object], path: Path, rng: Generator, report: ProgressCallback) -> None:
    if not path.exists():
        joblib.dump(job(rng, report), unfinished := path.with_suffix(".unfinished"))
        unfinished.replace(path)


def _crops(archives: Sequence[Archive], rng: Generator, report: ProgressCallback) -> list[Crop]:
    cases = (draw_case(archives, CLOUD_MIXTURE, rng)[1] for _ in range(SHAPES_PER_JOB))
    return [crop for case in cases for crop in draw_crops(case.shape, case.normals, case.truths, CROPS_PER_CLOUD, rng)]


def _neighbour_net(files: Sequence[Path], rng: Generator, report: ProgressCallback) -> NeighbourNet:
    return train_neighbour_net([crop for path in files for crop in joblib.load(path)], NEIGHBOUR_STEPS, rng, report)


def _merge_samples(
    archives: Sequence[Archive],
    mixture: Mixture,
    neighbours: NeighbourNet,
    first_net: MergeNet | None,
    rng: Generator,
    report: ProgressCallback,
) -> list[ShapeSamples]:
    shapes = []
    for _ in range(SHAPES_PER_JOB):
        archive, case = draw_case(archives, mixture, rng)
        patch = oversegment(surface := surface_graph(case.shape, neighbours))
        truth = GroundTruth.from_labels(
            case.truths, patch[surface.element_of], element_weights(case.shape), patch.max() + 1
        )
        policy = first_net if rng.random() < 0.8 else None
        shapes.append(ShapeSamples(archive, draw_merge_samples(patch_statistics(surface, patch), truth, policy, rng)))
    return shapes


if __name__ == "__main__":
    main()
