"""Remake the bundled referee, which tells a table from storage by its parts.

    python recipes/referee.py --data DIR

It learns from the examples of `naming.py`.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
from naming import lessons
from naming_data import Lesson, cut_in_forms, passes_for_a_table
from numpy.random import Generator

from partwise.cards import SplitCard
from partwise.files.atomic import write_atomically
from partwise.files.grammars import bundled_grammars, read_grammar
from partwise.naming.augment import Augmenter
from partwise.naming.example_cuts import CutExample
from partwise.naming.guide import Guide, train_guide
from partwise.naming.identifying import RIVALS
from partwise.naming.labelled import TrainingSet, training_set_of
from partwise.naming.model_file import encode_guide
from partwise.naming.samples import draw_samples
from partwise.nets.store import BUNDLED_REFEREE, encode_model
from partwise.nets.workers import Report, Workers

NETS, STEPS = 4, 1500
REGIONS = {"table": 22_000, "storage": 34_000}
"""About as many shapes of each."""


def close_calls(data: Path, category: str) -> Iterator[Lesson]:
    """Every real shape, and the generated ones that are neither plainly tables nor either one."""
    for lesson in lessons(data, category):
        example = lesson.example
        has_casework = category == "storage" or any("drawer_base" in (part.label or "") for part in example.parts.parts)
        if not example.origin.startswith("generated") or (has_casework and not passes_for_a_table(example)):
            yield lesson


def _guide_job(sets: Mapping[str, TrainingSet], rng: Generator, report: Report) -> Guide:
    samples = [
        sample._replace(terminals=np.full_like(sample.terminals, RIVALS.terminals.index(category)))
        for category, own in sets.items()
        for sample in draw_samples(Augmenter(own, np.arange(len(own.shapes))), REGIONS[category], rng)
    ]
    return train_guide(samples, RIVALS, STEPS, True, rng, report)


def learn_referee(cuts: Mapping[str, Sequence[CutExample]], workers: Workers) -> bytes:
    sets = {kind: training_set_of(own, read_grammar(bundled_grammars()[kind]), print) for kind, own in cuts.items()}
    guides = workers.run([partial(_guide_job, sets)] * NETS, np.random.default_rng(0), lambda done: None)
    data = f"{sum(map(len, cuts.values()))} of the generated and PartNet examples of `table` and `storage`"
    card = SplitCard("referee", list(cuts), data, "Non-commercial research only, as PartNet's are")
    referee = Guide([guide.nets[0] for guide in guides], guides[0].forest)
    return encode_model({"task": "referee", "card": asdict(card)}, encode_guide(referee))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("-o", "--output", type=Path, default=BUNDLED_REFEREE)
    options = parser.parse_args()
    with Workers() as workers:
        cuts = {kind: list(workers.map(cut_in_forms, close_calls(options.data, kind))) for kind in RIVALS.terminals}
        write_atomically(options.output, learn_referee(cuts, workers))


if __name__ == "__main__":
    main()
