"""Batches of small Slater determinants, with their gradients."""

from typing import Any

import numpy as np
import torch


def slater(orbitals: torch.Tensor, occupations: torch.Tensor) -> torch.Tensor:
    """The determinant of the occupied rows of each matrix in `orbitals`, of shape (batch, orbitals, electrons)."""
    if orbitals.device.type == "cpu":  # where a LAPACK call for each small matrix costs more than its arithmetic
        return _CpuSlater.apply(orbitals, occupations, torch.is_grad_enabled())
    return batched_slater(orbitals, occupations)


def batched_slater(orbitals: torch.Tensor, occupations: torch.Tensor) -> torch.Tensor:
    """The same by torch's batched LU decomposition, for a GPU."""
    electrons = orbitals.shape[2]
    rows = occupations.argsort(dim=1, descending=True, stable=True)[:, :electrons, None]
    return torch.linalg.det(orbitals.gather(1, rows.expand(-1, -1, electrons)))


class _CpuSlater(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, orbitals: torch.Tensor, occupations: torch.Tensor, differentiate: bool) -> torch.Tensor:
        from workloads.sci.engines.cpu import kernels

        matrices, out = orbitals.detach().contiguous().numpy(), np.empty(len(orbitals))
        context.cofactors = np.zeros(matrices.shape if differentiate else (0, 0, 0))
        kernels.slater(matrices, occupations.contiguous().numpy(), out, context.cofactors)
        return torch.from_numpy(out)

    @staticmethod
    def backward(context: Any, slopes: torch.Tensor) -> tuple[torch.Tensor, None, None]:  # type: ignore[override]
        return torch.from_numpy(context.cofactors) * slopes[:, None, None], None, None
