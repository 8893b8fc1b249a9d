"""Training in PyTorch: weights with gradients, the one training loop, and the arrays of PyTorch's own modules."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from itertools import islice
from typing import Any, TypeVar, cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.optim import AdamW

from partwise.nn.checkpoint import Checkpoint
from partwise.nn.layers import Initialiser, Weights
from partwise.nn.muon import Muon
from partwise.nn.store import Record

_Batch = TypeVar("_Batch")

WARM_UP = 0.1
"""The fraction of the steps in which the learning rate rises."""
MAX_GRADIENT_NORM = 1.0


class TrainableWeights(Weights):
    """Weights that are drawn from PyTorch's random stream as layers ask for them. `module` holds them, for `train`."""

    def __init__(self) -> None:
        super().__init__({})
        self.module = nn.ParameterList()

    def parameter(self, key: str, shape: tuple[int, ...], initialiser: Initialiser) -> Tensor:
        tensor, scale = torch.empty(shape), initialiser.scale
        match initialiser.distribution:
            case "uniform":
                tensor.uniform_(-scale, scale)
            case "normal":
                tensor.normal_(0, scale)
            case "constant":
                tensor.fill_(scale)
        self.module.append(parameter := nn.Parameter(tensor, initialiser.trainable))
        self._arrays[self._prefix + key] = parameter
        return parameter

    def constant(self, array: np.ndarray) -> Tensor:
        # Unlike a buffer, a parameter stays the same object when its module moves to another device.
        self.module.append(parameter := nn.Parameter(torch.tensor(array), requires_grad=False))
        return parameter

    @torch.no_grad()
    def load(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Overwrite all the parameters under this prefix, as with pretrained ones."""
        for key, parameter in self._scoped().items():
            parameter.copy_(torch.tensor(arrays[key]))

    def freeze_except(self, prefix: str) -> None:
        """Train only the parameters whose keys start so."""
        for key, parameter in self._scoped().items():
            parameter.requires_grad_(parameter.requires_grad and key.startswith(prefix))

    def to_float16(self) -> dict[str, np.ndarray]:
        return {key: parameter.detach().half().numpy() for key, parameter in self._scoped().items()}

    def frozen(self) -> Weights:
        """A copy in NumPy, rounded as it will be stored, from which to build the network that infers."""
        return Weights(self.to_float16())


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(is_wanted: bool) -> AbstractContextManager[Any]:
    """A context that computes in bfloat16, on a CPU that has that type."""
    return torch.autocast("cpu", torch.bfloat16, enabled=is_wanted and _has_bfloat16())


def train(
    module: nn.Module,
    loss_of: Callable[[_Batch], Tensor],
    batches: Sequence[_Batch] | Iterator[_Batch] | Callable[[], _Batch],
    steps: int,
    rng: Generator,
    report: Callable[[float], None],
    rate: float = 3e-3,
    decay: float = 0.05,
    bfloat16: bool = False,
    round_to_float16: bool = True,
    checkpoint: Checkpoint | None = None,
    optimiser_name: str = "adamw",
) -> None:
    """The training loop: AdamW or Muon with a triangular one-cycle rate, on any GPU. `module` ends on the CPU.

    `batches` are tuples of arrays or tensors, which may nest, or a function that draws one by `rng`. `loss_of` gets
    tensors. `report` is given the fraction done. `bfloat16` computes in that type on a CPU that has it, which pays for
    large batches. `round_to_float16` rounds the weights as they will be stored, so that saving them changes no answer.
    With a `checkpoint`, it goes on from where that was saved, to the same end if `loss_of` keeps no random state.
    """
    device = best_device()
    parameters = [parameter for parameter in module.to(device).train().parameters() if parameter.requires_grad]
    optimiser = {"adamw": AdamW, "muon": Muon}[optimiser_name](parameters, rate, weight_decay=decay, fused=True)
    first = checkpoint.restore(module, optimiser, rng if callable(batches) else None) if checkpoint else 0
    if callable(batches):
        draw = batches
    else:
        draw = islice(batches if isinstance(batches, Iterator) else _epochs(batches, rng), first, None).__next__
    for step in range(first, steps):
        done = (step + 0.5) / steps
        optimiser.param_groups[0]["lr"] = rate * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        optimiser.zero_grad()
        batch = to_tensors(draw(), device)
        with _flushing_denormals():
            with mixed_precision(bfloat16):
                loss = loss_of(batch)
            loss.backward()
            nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM, foreach=True)
            optimiser.step()
        if checkpoint and (checkpoint.is_due or step + 1 == steps):
            checkpoint.save(module, optimiser if step + 1 < steps else None, rng, step + 1)
        report(done)
    optimiser.zero_grad()
    (module.half().float() if round_to_float16 else module).cpu().eval()


def to_tensors(batch: Any, device: torch.device | None = None) -> Any:
    """A tuple of arrays or tensors, which may nest, as tensors. On the CPU they share the arrays' memory."""
    if isinstance(batch, np.ndarray | Tensor):
        return torch.as_tensor(batch, device=device)
    return getattr(batch, "_make", tuple)(to_tensors(item, device) for item in batch)


def module_arrays(module: nn.Module) -> dict[str, np.ndarray]:
    """Copies of a module's parameters and buffers, under the keys of a model's file.

    Each of our modules has `KEYS`, which gives the key of each attribute that holds weights. PyTorch's modules, and a
    user's backbone, keep their own names.
    """
    return {_file_key(module, name): tensor.numpy().copy() for name, tensor in module.state_dict().items()}


def load_module_arrays(module: nn.Module, arrays: Mapping[str, np.ndarray]) -> None:
    """The inverse of `module_arrays`. Raises KeyError or RuntimeError unless they are this module's."""
    names = {_file_key(module, name): name for name in module.state_dict()}
    module.load_state_dict({names[key]: torch.tensor(array) for key, array in arrays.items()})


def _file_key(module: nn.Module, name: str) -> str:
    keys = []
    for attribute in name.split("."):
        is_ours = type(module).__module__.startswith("partwise.") and hasattr(module, "KEYS")
        keys.append(cast(Record, module).KEYS[attribute] if is_ours else attribute)
        module = getattr(module, attribute, module)
    return ".".join(keys)


def _epochs(batches: Sequence[_Batch], rng: Generator) -> Iterator[_Batch]:
    while True:
        yield from (batches[index] for index in rng.permutation(len(batches))[::-1].tolist())


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Denormal gradients slow a CPU down severalfold. But SciPy's k-d tree can crash while they are flushed."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@cache
def _has_bfloat16() -> bool:
    from llvmlite.binding import get_host_cpu_features  # Numba brings it. Only the newest PyTorch can say.

    return bool(get_host_cpu_features().get("avx512bf16"))
