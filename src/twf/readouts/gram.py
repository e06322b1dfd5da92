"""A Gram matrix in LAPACK's rectangular full packed format, which halves both its bytes and the work of adding rows."""

import math

import numpy as np
import torch
from scipy.linalg import lapack
from torch import Tensor


class Gram:
    """The sum of the outer products of rows, in float32. `packed` is changed in place."""

    def __init__(self, packed: Tensor) -> None:
        self.packed, self.size = packed, math.isqrt(2 * len(packed))
        # The later half of the upper triangle's columns stands upright, with the earlier half transposed below it.
        half, height, index = self.size // 2, self.size | 1, np.arange(self.size)
        self._diagonal = np.where(index < half, index * height + index + half + 1, (index - half) * height + index)

    @classmethod
    def zeros(cls, size: int) -> "Gram":
        return cls(torch.zeros(size * (size + 1) // 2))

    def add(self, rows: Tensor, weight: float = 1) -> None:
        if len(rows):
            lapack.ssfrk(self.size, len(rows), weight, rows.numpy().T, 1, self.packed.numpy(), overwrite_c=True)

    @property
    def rounding(self) -> float:
        """A penalty below this is lost in the rounding of the entries."""
        return float(self.packed.numpy()[self._diagonal].sum()) * torch.finfo().eps

    def solve(self, right: Tensor, penalty: float) -> Tensor | None:
        """(G + penalty·I)⁻¹·right, unless rounding has left that matrix indefinite."""
        shifted = self.packed.numpy().copy()
        shifted[self._diagonal] += penalty
        factor, failed = lapack.spftrf(self.size, shifted, overwrite_a=True)
        return None if failed else torch.from_numpy(lapack.spftrs(self.size, factor, right.numpy())[0]).contiguous()
