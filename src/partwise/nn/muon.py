"""Muon (Jordan et al. 2024): momentum that is orthogonalised for each weight matrix, with AdamW for the rest.

PyTorch's own Muon computes in bfloat16, which most CPUs only emulate, and takes nothing but matrices.
"""

import torch
from torch import Tensor

MOMENTUM = 0.95
MIN_SIDE = 16
"""A narrower matrix reads a few raw inputs or gives a few outputs, whose scales should stay free to differ."""
ADAM_RMS = 0.2
"""The usual size of AdamW's updates. Muon's are scaled to it, so that both take one rate (Liu et al. 2025)."""
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5


class Muon(torch.optim.AdamW):
    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """It takes the matrices' gradients away, so that AdamW passes over them."""
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is not None and weight.ndim == 2 and min(weight.shape) >= MIN_SIDE:
                if not (state := self.state[weight]):
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))  # AdamW restores a step.
                update = orthogonalise(weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update, alpha=group["lr"] * ADAM_RMS * max(weight.shape) ** 0.5)
                weight.grad = None
        super().step()


def orthogonalise(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1, by a quintic Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    (linear, cubic, quintic), matrix = _NEWTON_SCHULZ, matrix / (matrix.norm() + 1e-12)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
