"""What a search is worth: the network that it leads to, beside the defaults, on a domain that none of them saw.

    python benchmarks/search_gain.py --data DIR --work FOLDER [TASK ...] [--minutes 60] [--seeds 3]

Every network learns from the same examples, and is scored by the mIoU of its own segments, on clouds that are drawn as
for training. Prints a Markdown table. Searches and models are kept in FOLDER, and a stopped run goes on.
"""

import sys
import time
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
from auxiliary_losses import SMALL
from keeping import kept, work_parser
from reporting import mean_and_error, print_table

import partwise
from partwise.autogpart.search import CONTROL
from partwise.autogpart.training import CloudPool, score_network
from partwise.defaults import NETWORK_TASKS
from partwise.parallel.workers import single_threaded

sys.path.insert(0, str(Path(__file__).parents[1] / "recipes"))
import articulate_data
import fit_data
from articulate_data import category_of
from convert_data import load_examples

SCORED_VIEWS = 200
SPLIT_DOMAINS = (
    ("chair", "table", "storage"),
    ("laptop", "bottle", "faucet", "door", "box", "keyboard", "oven", "mech", "cup", "vase"),
    ("human", "airplane", "ant", "hand", "bird", "bust"),
)


def domains_and_unseen(task, data):
    """The lists of examples that the search is given, and examples of other kinds."""
    if task == "fit":
        training = fit_data.training_examples(data)
        tests = list(load_examples(data, "cad", "test"))
        is_out = fit_data.is_kept_out(training + tests, training)
        return [list(compress(training, ~is_out))], list(compress(training + tests, is_out))
    if task == "split":
        training, tests = (
            [*load_examples(data, "partnet", split), *load_examples(data, "princeton", split)]
            for split in ("train", "test")
        )
        domains = [[example for example in training if category_of(example) in kinds] for kinds in SPLIT_DOMAINS]
    else:
        domains, tests = (
            list(articulate_data.search_domains(data).values()),
            articulate_data.jointed_examples(data, "test"),
        )
    seen = {category_of(example) for domain in domains for example in domain}
    return domains, [example for example in tests if category_of(example) not in seen]


def timed_search(task, domains, folder, **options):
    start = time.monotonic()
    return partwise.search(task, domains, folder, **options), (time.monotonic() - start) / 60


def train_and_score(task, examples, unseen, path, **options):
    network = partwise.train(task, examples, path.with_suffix(".model"), method="network", **options)
    with single_threaded():
        pool = CloudPool.build(path.with_suffix(".clouds"), network, unseen, SCORED_VIEWS, 0, map, lambda done: None)
        return 100 * score_network(network, pool.open(), np.arange(len(pool.example)), is_soft=False)


def row(task, options):
    domains, unseen = domains_and_unseen(task, options.data)
    examples, figures = [example for domain in domains for example in domain], []
    for seed in range(options.seeds):
        work, common = options.work / f"{task}-{seed}", {"seed": seed, "jobs": options.jobs}
        search = partial(timed_search, task, domains, work / "search", minutes=options.minutes, **common)
        result, minutes = kept(work / "result", search)
        print(f"{task}, seed {seed}, {minutes:.1f} minutes: {result.finalists[0].setup}. {result.verdict}", flush=True)
        runs = {"earlier": {"preset": SMALL}, "default": {}, "found": {"finding": result}}
        names = "earlier", "default", "default" if result.recommended == CONTROL else "found"
        score = partial(train_and_score, task, examples, unseen, **common)
        figures.append([kept(work / name, partial(score, work / name, **runs[name])) for name in names])
    earlier, *later = np.transpose(figures)
    return (
        task,
        f"{earlier.mean():.1f}",
        *(f"{scores.mean():.1f} ({mean_and_error(scores - earlier)})" for scores in later),
    )


def main():
    parser = work_parser(__doc__)
    parser.add_argument("tasks", metavar="TASK", nargs="*", default=NETWORK_TASKS)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    rows = [row(task, options) for task in options.tasks]
    print_table(["", "The default of 0.1.0", "Today's default", "With the search's finding"], rows)


if __name__ == "__main__":
    main()
