"""Remake the bundled model of `partwise split`.

    python recipes/split.py --data DIR --work DIR

DIR is laid out as `convert_data.py` describes, with the sets `artist` and `cad`. Each step is kept in the work
folder, so a run that was stopped goes on from there.
"""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from numpy.random import Generator
from open_data import TERMS, describe
from split_data import (
    CLOUD_MIXTURE,
    CLOUD_TUNING_MIXTURE,
    MESH_MIXTURE,
    SCAN_MIXTURE,
    TUNING_MIXTURE,
    WHOLE_BODY_MIXTURE,
    Mixture,
    Sources,
)

from partwise.cli import console
from partwise.io.writing import write_atomically
from partwise.nn.store import ModelCard, bundled_path
from partwise.parallel.workers import Job, ProgressCallback, WorkerPool
from partwise.segmentation import training
from partwise.segmentation.merging import MergePriors
from partwise.segmentation.model import Splitter, encode_splitter
from partwise.segmentation.networks import MergeNet, NeighbourNet
from partwise.segmentation.training import Crop, MergeSample


class Round(NamedTuple):
    """`jobs` of SHAPES_PER_JOB shapes each. A network is then trained for `steps`, on these and all earlier samples."""

    mixture: Mixture
    jobs: int
    steps: int


MESH_ROUNDS = (
    Round(MESH_MIXTURE, 6, 3000),
    Round(MESH_MIXTURE, 8, 6000),
    Round(WHOLE_BODY_MIXTURE, 4, 6000),
    Round(MESH_MIXTURE, 22, 20_000),
)
CLOUD_ROUNDS = Round(CLOUD_MIXTURE, 2, 3000), Round(CLOUD_MIXTURE, 4, 6000), Round(CLOUD_MIXTURE, 6, 12_000)
MESH_TUNING, CLOUD_TUNING = Round(TUNING_MIXTURE, 20, 14_000), Round(CLOUD_TUNING_MIXTURE, 9, 10_000)
SCAN_TUNING = Round(SCAN_MIXTURE, 40, 20_000)
MESH_NETS, CLOUD_NETS, TUNING_RATE, MUON_RATE = 2, 1, 1.5e-3, 2.5e-3
PRIORS = MergePriors(0.1, smooth_log_odds=0.4, seam_log_odds=-0.8, seam_size_exponent=0.3, joins_plain_bodies=True)
SHAPES_PER_JOB = 250
CROP_JOBS, CROPS_PER_CLOUD = 6, 14
NEIGHBOUR_STEPS = 14_000


class Recipe(NamedTuple):
    sources: Sources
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
        crops = self.run("crops", [partial(_crops, self.sources)] * CROP_JOBS)
        return joblib.load(*self.run("neighbours", [partial(_neighbour_net, crops)]))

    def merge_nets(self, name: str, rounds: Sequence[Round], count: int, neighbours: NeighbourNet) -> list[MergeNet]:
        """DAgger: the first round merges as the truth would, and each later one by the network of the one before."""
        files, nets = [], [None]
        for number, (mixture, jobs, steps) in enumerate(rounds):
            draw = partial(_merge_samples, self.sources, mixture, neighbours, nets[0])
            files = files + self.run(f"{name} samples {number}", [draw] * jobs)
            learn = [partial(_merge_net, files, steps)] * (count if number == len(rounds) - 1 else 1)
            nets = [joblib.load(path) for path in self.run(f"{name} policy {number + 1}", learn)]
        return nets

    def tuned(self, name: str, nets: Sequence[MergeNet], tuning: Round, neighbours: NeighbourNet) -> list[MergeNet]:
        """The ensemble: the last network as it is, and the first fine-tuned on fresh samples alone."""
        draw = partial(_merge_samples, self.sources, tuning.mixture, neighbours, nets[0])
        files = self.run(f"{name} tuning samples", [draw] * tuning.jobs)
        learn = partial(_merge_net, files, tuning.steps, start=nets[0], rate=TUNING_RATE)
        return [nets[-1], joblib.load(*self.run(f"{name} tuned", [learn]))]

    def tuned_on_scans(self, nets: Sequence[MergeNet], neighbours: NeighbourNet) -> list[MergeNet]:
        """The ensemble with its second network tuned again, by Muon. The first cuts organic shapes better as it is."""
        draws = cycle([partial(_merge_samples, self.sources, SCAN_TUNING.mixture, neighbours, net) for net in nets])
        files = self.run("mesh scan samples", list(islice(draws, SCAN_TUNING.jobs)))
        files += [self.work / f"mesh tuning samples {index}" for index in range(MESH_TUNING.jobs)]
        learn = partial(_merge_net, files, SCAN_TUNING.steps, start=nets[1], rate=MUON_RATE, optimiser_name="muon")
        return [nets[0], joblib.load(*self.run("mesh scan tuned", [learn]))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("-o", "--output", type=Path, default=bundled_path("split"))
    options = parser.parse_args()

    sources = Sources.read(options.data)
    options.work.mkdir(parents=True, exist_ok=True)
    with WorkerPool(options.jobs) as workers, console.progress_display() as progress:
        recipe = Recipe(sources, options.work, workers, progress)
        neighbours = recipe.neighbour_net()
        mesh_nets = recipe.merge_nets("mesh", MESH_ROUNDS, MESH_NETS, neighbours)
        cloud_nets = recipe.merge_nets("cloud", CLOUD_ROUNDS, CLOUD_NETS, neighbours)
        mesh_nets = recipe.tuned_on_scans(recipe.tuned("mesh", mesh_nets, MESH_TUNING, neighbours), neighbours)
        cloud_nets = recipe.tuned("cloud", cloud_nets, CLOUD_TUNING, neighbours)
    card = ModelCard("split", ["objects of every kind"], f"Generated shapes, and {describe(sources.models)}", TERMS)
    write_atomically(options.output, encode_splitter(Splitter(card, neighbours, mesh_nets, cloud_nets, PRIORS)))


def _run_and_save(job: Job[object], path: Path, rng: Generator, report: ProgressCallback) -> None:
    if not path.exists():
        joblib.dump(job(rng, report), unfinished := path.with_suffix(".unfinished"))
        unfinished.replace(path)


def _crops(sources: Sources, rng: Generator, report: ProgressCallback) -> list[Crop]:
    clouds = (sources.draw(CLOUD_MIXTURE, rng) for _ in range(SHAPES_PER_JOB))
    return [crop for cloud in clouds for crop in training.draw_crops(cloud, CROPS_PER_CLOUD, rng)]


def _neighbour_net(files: Sequence[Path], rng: Generator, report: ProgressCallback) -> NeighbourNet:
    crops = [crop for path in files for crop in joblib.load(path)]
    return training.train_neighbour_net(crops, NEIGHBOUR_STEPS, rng, report)


def _merge_samples(
    sources: Sources,
    mixture: Mixture,
    neighbours: NeighbourNet,
    policy: MergeNet | None,
    rng: Generator,
    report: ProgressCallback,
) -> list[MergeSample]:
    shapes = (sources.draw(mixture, rng) for _ in range(SHAPES_PER_JOB))
    return [sample for shape in shapes for sample in training.draw_merge_samples(shape, neighbours, policy, rng)]


def _merge_net(files: Sequence[Path], steps: int, rng: Generator, report: ProgressCallback, **options: Any) -> MergeNet:
    samples = [sample for path in files for sample in joblib.load(path)]
    return training.train_merge_net(samples, steps, rng, report, **options)


if __name__ == "__main__":
    main()
