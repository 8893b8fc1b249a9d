"""Do the point network's embeddings help the merging of `split` on categories that neither has seen?

    python benchmarks/split_with_embeddings.py --data DIR --work FOLDER

The training categories are divided into three folds. For each, a point network and merge networks are trained briefly
on the other two. Prints a Markdown table of mIoU / Rand error for each weight of the embeddings in the merge scores,
with the standard error of the change in mIoU. Each step is kept in FOLDER.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from auxiliary_losses import untrained_network
from reporting import print_table

from partwise.autogpart.presets import Preset
from partwise.autogpart.training import CloudPool, train_network
from partwise.geometry.triangles import element_weights
from partwise.metrics import score_splits
from partwise.parallel.workers import WorkerPool
from partwise.parts import MergeTree
from partwise.segmentation.merging import default_part_count, linkage
from partwise.segmentation.model import bundled_splitter, merge_probabilities
from partwise.segmentation.patches import oversegment, patch_statistics
from partwise.segmentation.point_network import SplitTask, agglomerate_with_embeddings, patch_embeddings
from partwise.segmentation.surface import surface_graph

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from split import CLOUDS, MESHES, Recipe, merge_net
from split_data import find_archives, in_form
from split_network import gather_examples
from split_quality import category_folds
from split_training import GroundTruth

FORMS = {"princeton": ["mesh"], "partnet": ["mesh", "cloud", "noisy"]}
STRENGTHS = 0, 1, 2.5
PRESET, MERGE_STEPS = Preset(training=2000, train_views=900), 3000


def point_network(pool, chosen, rng, report):
    network = untrained_network(SplitTask())
    train_network(network, [], pool.open(), chosen, PRESET.training, PRESET, 0, report)
    return network


def score_strengths(network, merge_nets, archives, rng, report):
    rows = []
    cases = [(archive, form) for archive in archives for form in FORMS[archive.set]]
    for archive, form in cases:
        case = in_form(archive.load(), form, rng)
        patch = oversegment(surface := surface_graph(case.shape, bundled_splitter().neighbour_net))
        patches, sums = patch_statistics(surface, patch), patch_embeddings(network, surface, patch)
        truth = GroundTruth.from_labels(case.truths, patch[surface.element_of], element_weights(case.shape), len(sums))
        scorer, figures = partial(merge_probabilities, [merge_nets[surface.is_cloud]]), []
        for strength in STRENGTHS:
            rounds = agglomerate_with_embeddings(patches, sums, scorer, strength)
            tree = MergeTree(patch, *linkage(rounds, len(sums)))
            merged = truth.merge(tree.cut(default_part_count(tree)))
            score = score_splits(merged.tables())
            figures.append([100 * score.miou, 100 * score.rand_error])
        rows.append((f"{archive.set}, {form}", figures))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    archives = find_archives(options.data, "train")
    folds = category_folds(archives)

    with WorkerPool(options.jobs) as workers:
        recipe, merge_nets = Recipe(archives, options.work, workers, lambda step, done: None), []
        for schedule in MESHES, CLOUDS:
            short = schedule._replace(first_jobs=3, later_jobs=7, jointed_jobs=0)
            (files,) = recipe.samples(short, bundled_splitter().neighbour_net)
            jobs = [partial(merge_net, files, fold, MERGE_STEPS) for fold in folds]
            merge_nets.append([joblib.load(path) for path in recipe.run(f"{schedule.name} folds", jobs)])

        if not (note := options.work / "pool").exists():
            examples, place = gather_examples(archives), options.work / "clouds"
            network = untrained_network(SplitTask())
            pool = CloudPool.build(place, network, examples, PRESET.train_views, 0, workers.map, lambda done: None)
            joblib.dump((pool, np.array([example.origin for example in examples])[pool.example]), note)
        pool, category = joblib.load(note)
        jobs = [partial(point_network, pool, np.flatnonzero(~np.isin(category, fold))) for fold in folds]
        networks = [joblib.load(path) for path in recipe.run("point folds", jobs)]

        jobs = [
            partial(
                score_strengths,
                network,
                nets,
                [archive for archive in archives if archive.category in fold and archive.set in FORMS],
            )
            for fold, network, *nets in zip(folds, networks, *merge_nets, strict=True)
        ]
        rows = [row for job in workers.run(jobs, np.random.default_rng(0), lambda done: None) for row in job]

    table = []
    for title in dict(rows):
        figures = np.array([figures for name, figures in rows if name == title])
        errors = (figures - figures[:, :1])[..., 0].std(axis=0) / len(figures) ** 0.5
        cells = (
            f"{miou:.1f} ±{error:.1f} / {rand:.1f}" for (miou, rand), error in zip(figures.mean(0), errors, strict=True)
        )
        table.append([title, *cells])
    print_table(["Strength", *STRENGTHS], table)


if __name__ == "__main__":
    main()
