"""Whether guides that start from the self-supervised encoder learn more from a few examples.

    python benchmarks/naming_encoder.py --data DIR

Each cell is the mIoU / accuracy of two networks and a forest, on the file's own regions, over the pairs of three seeds.
No test shape is read.
"""

import argparse
import sys
from itertools import islice, permutations
from pathlib import Path

import numpy as np
import torch

from partwise.files.grammars import read_grammar
from partwise.geometry.triangles import face_areas
from partwise.metrics import confusion, score_naming
from partwise.naming.augment import Augmenter
from partwise.naming.features import describe
from partwise.naming.guide import Guide, consensus, train_guide
from partwise.naming.labelled import gather_training_set
from partwise.naming.learning import REGIONS_PER_STEP, guide_steps
from partwise.naming.proposals import propose
from partwise.naming.regions import find_regions
from partwise.naming.samples import draw_samples
from partwise.nets.threads import one_thread

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
from convert_data import load_examples

ROWS = {"box-chairs/chair": 10, "partnet/storage": 10, "partnet/table": 10, "partnet/faucet": 5}
STARTS = {"Neither pretrained": (False, False), "One of the two": (True, False), "Both": (True, True)}
SEEDS = range(3)


def measure(data, where, count):
    """Learns from the first training shapes, and scores the validation shapes or else the rest."""
    grammar = read_grammar(data / "grammars" / f"{where.split('/')[1]}.txt")
    examples = load_examples(data, where, "train")
    training = gather_training_set(islice(examples, count), grammar, print, effort=0)
    tests = [(test, *find_regions(test.shape)) for test in list(load_examples(data, where, "val")) or examples]
    steps, guides = guide_steps(training, 1), {}
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        samples = draw_samples(Augmenter(training, np.arange(count)), steps * REGIONS_PER_STEP, rng)
        for start in False, True:
            torch.manual_seed(seed)
            guides[start, seed] = train_guide(samples, training.grammar, steps, start, rng, lambda done: None)

    def score(first, second):
        guide, tables = Guide([*first.nets, *second.nets], first.forest), []
        for test, regions, region_of in tests:
            description = describe(regions)
            best = propose(consensus(guide.opinions(description)), description.shares, training.grammar, 1)[0]
            truth = grammar.terminal_indices([part.label for part in test.parts.parts])[test.parts.part_of]
            guess = grammar.terminal_indices(training.grammar.terminals)[best][region_of]
            tables.append(confusion(truth, guess, face_areas(test.shape), grammar))
        scored = score_naming(tables, grammar)
        return 100 * scored.miou, 100 * scored.accuracy

    for starts in STARTS.values():
        scores = [score(*map(guides.get, zip(starts, seeds, strict=True))) for seeds in permutations(SEEDS, 2)]
        yield " / ".join(f"{figure:.1f}" for figure in np.mean(scores, axis=0))


@one_thread()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    print("| Examples |", " | ".join(STARTS), "|\n|---" + "|---" * len(STARTS) + "|")
    for where, count in ROWS.items():
        print(f"| {count} of {where} |", " | ".join(measure(data, where, count)), "|", flush=True)


if __name__ == "__main__":
    main()
