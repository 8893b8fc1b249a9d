"""Networks of one design, to and from one set of float16 arrays."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import nn

Net = TypeVar("Net", bound=nn.Module)


def stacked(nets: Sequence[nn.Module]) -> dict[str, np.ndarray]:
    states = [net.state_dict() for net in nets]
    return {name: torch.stack([state[name] for state in states]).half().numpy() for name in states[0]}


def unstacked(build: Callable[[], Net], arrays: Mapping[str, np.ndarray]) -> list[Net]:
    """One network for each row of the arrays, ready to infer."""
    nets = []
    for index in range(max(map(len, arrays.values()))):
        with torch.random.fork_rng(devices=[]):  # Building a network draws numbers from the caller's stream.
            net = build()
        net.load_state_dict({name: torch.tensor(array[index]) for name, array in arrays.items()})
        nets.append(net.eval())
    return nets
