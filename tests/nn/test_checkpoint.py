import numpy as np
import pytest
import torch
from torch import nn

from partwise.nn import checkpoint
from partwise.nn.checkpoint import checkpoints_beside
from partwise.nn.training import module_arrays, train

STEPS = 9
DATA = np.random.default_rng(0).random((STEPS, 8, 3), np.float32)


def run(output, source, stop=np.inf, setting=0, optimiser="adamw"):
    """The trained weights, and the number of steps that were taken."""
    torch.manual_seed(0)
    net, rng, done = (
        nn.Sequential(nn.Linear(3, 16), nn.BatchNorm1d(16), nn.Dropout(), nn.Linear(16, 16)),
        np.random.default_rng(0),
        [],
    )
    batches = {"list": list(DATA[:4]), "iterator": iter(DATA), "function": lambda: rng.choice(DATA)}[source]

    def report(fraction):
        done.append(fraction)
        if len(done) == stop:
            raise KeyboardInterrupt

    with checkpoints_beside(output, setting) as checkpoints:
        train(
            net,
            lambda batch: net(batch).cos().mean(),
            batches,
            STEPS,
            rng,
            report,
            checkpoint=checkpoints.of("net"),
            optimiser_name=optimiser,
        )
    return {key: array.tolist() for key, array in module_arrays(net).items()}, len(done)


@pytest.fixture
def stopped(tmp_path, monkeypatch):
    def stop(source, steps, **options):
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path / "model", source, steps, **options)
        return tmp_path / "model"

    monkeypatch.setattr(checkpoint, "SAVE_SECONDS", 0)
    return stop


@pytest.mark.parametrize("source", ["list", "iterator", "function"])
@pytest.mark.parametrize("steps", [5, STEPS])
@pytest.mark.parametrize("optimiser", ["adamw", "muon"])
def test_a_stopped_training_goes_on_to_the_same_weights(stopped, tmp_path, source, steps, optimiser):
    resumed = run(stopped(source, steps, optimiser=optimiser), source, optimiser=optimiser)
    assert resumed == (run(None, source, optimiser=optimiser)[0], STEPS - steps)
    assert not any(tmp_path.iterdir())


def test_a_checkpoint_of_another_run_or_a_damaged_one_is_not_used(stopped):
    assert run(stopped("list", 5), "list", setting=1) == run(None, "list")
    output = stopped("list", 5)
    (saved,) = output.parent.glob(".*/net")
    saved.write_bytes(saved.read_bytes()[:-9])
    assert run(output, "list") == run(None, "list")
