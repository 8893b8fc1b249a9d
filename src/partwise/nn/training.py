"""The one training loop."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from numpy.random import Generator
from torch import Tensor, nn

Batch = TypeVar("Batch")


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def train(
    net: nn.Module,
    loss_of: Callable[[Batch], Tensor],
    batches: Sequence[Batch] | Callable[[], Batch],
    steps: int,
    rng: Generator,
    report: Callable[[float], None],
    rate: float = 3e-3,
    decay: float = 0.05,
    quick: bool = False,
    for_float16: bool = True,
) -> None:
    """Run AdamW on one cycle of the learning rate, on a GPU if there is one. `net` ends on the CPU, ready to infer.

    `batches` are tuples of tensors, which may nest, or a function that draws one. `report` hears the share done.
    `quick` computes in bfloat16 on a processor that has it, which pays for large batches.
    `for_float16` rounds the weights as they will be stored, so that saving them changes no answer.
    """
    device = best_device()
    halved = quick and _has_bfloat16()
    net.to(device).train()
    optimiser = torch.optim.AdamW(net.parameters(), rate, weight_decay=decay, fused=True)
    draw = batches if callable(batches) else partial(next, _epochs(batches, rng))
    for step in range(steps):
        done = (step + 0.5) / steps
        optimiser.param_groups[0]["lr"] = rate * min(done / 0.1, (1 - done) / 0.9)
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=halved):
            loss = loss_of(_to_device(draw(), device))
        loss.backward()
        nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 1.0, foreach=True)
        optimiser.step()
        report(done)
    optimiser.zero_grad()
    (net.half().float() if for_float16 else net).cpu().eval()


def _epochs(batches: Sequence[Batch], rng: Generator) -> Iterator[Batch]:
    while True:
        yield from (batches[index] for index in rng.permutation(len(batches))[::-1].tolist())


def _to_device(batch: Any, device: torch.device) -> Any:
    if isinstance(batch, Tensor):
        return batch.to(device)
    return getattr(batch, "_make", tuple)(_to_device(item, device) for item in batch)


def _has_bfloat16() -> bool:
    from llvmlite.binding import get_host_cpu_features  # Numba brings it. Only the newest PyTorch can say.

    return bool(get_host_cpu_features().get("avx512bf16"))
