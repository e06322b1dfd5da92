"""The learned gate of one tap, which says where the student should follow the sibling."""

import math
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from twf.nn.convolution import Conv2d

Branches = Literal["both", "channel", "spatial"]


class Factors(NamedTuple):
    """A gate's logit, z[n,c,y,x] = offset[n,c] + slope[n,c] · field[n,y,x], without its C·H·W numbers."""

    offset: Tensor
    slope: Tensor
    field: Tensor

    def logits(self) -> Tensor:
        return self.offset[:, :, None, None] + self.slope[:, :, None, None] * self.field[:, None]


class PerTask(nn.Module):
    """A parameter with one entry for each task slot."""

    def __init__(self, *shape: int, mean: float = 0, std: float = 0) -> None:
        super().__init__()
        self.mean, self.std = mean, std
        self.weight = nn.Parameter(torch.empty(0, *shape))

    def renew(self, slot: int) -> None:
        """Give `slot` fresh values, adding slots up to it as needed."""
        old = self.weight.detach()
        fresh = (self.mean + self.std * torch.randn(max(1, slot + 1 - len(old)), *old.shape[1:])).to(old)
        self.weight = nn.Parameter(torch.cat([old[:slot], fresh, old[slot + 1 :]]))

    def pick(self, slots: Tensor) -> Tensor:
        """Each row's own vector. `slots` is one-hot: a product has a deterministic gradient, and indexing has not."""
        return slots @ self.weight

    def multiply(self, vectors: Tensor, slots: Tensor) -> Tensor:
        """Each row times its own matrix."""
        products = functional.linear(vectors, self.weight.flatten(0, 1)).unflatten(1, self.weight.shape[:2])
        return (products * slots[:, :, None]).sum(1)


class ConditionalNorm(nn.Module):
    """Batch norm whose statistics all tasks share, with a scale and a shift for each task."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, affine=False)
        self.scale = PerTask(channels, mean=1, std=0.02)
        self.shift = PerTask(channels)

    def forward(self, x: Tensor, slots: Tensor) -> Tensor:
        scale, shift = (part.pick(slots)[:, :, None, None].to(x.dtype) for part in (self.scale, self.shift))
        return torch.addcmul(shift, self.norm(x), scale)


class Gate(nn.Module):
    def __init__(self, channels: int, branches: Branches = "both", q_std: float = math.sqrt(2)) -> None:
        super().__init__()
        self.branches = branches
        if branches != "spatial":
            self.A, self.B, self.R = (
                PerTask(channels, channels, std=gain / math.sqrt(channels)) for gain in (5 / 3, 1, math.sqrt(2))
            )
            self.norm_A, self.norm_B = ConditionalNorm(channels), ConditionalNorm(channels)
        if branches != "channel":
            inner = max(1, channels // 4)
            self.convs = nn.ModuleList(
                [
                    Conv2d(channels, inner, 1),
                    Conv2d(inner, inner, 3, padding=2, dilation=2),
                    Conv2d(inner, inner, 3, padding=2, dilation=2),
                    Conv2d(inner, 1, 1),
                ]
            )
            self.convs.to(memory_format=torch.channels_last)
            self.norms = nn.ModuleList(ConditionalNorm(width) for width in (inner, inner, inner, 1))
        self.Q = PerTask(channels, channels, std=q_std)

    def renew(self, slot: int) -> None:
        for module in self.modules():
            if isinstance(module, PerTask):
                module.renew(slot)

    def forward(self, sibling: Tensor, slots: Tensor) -> Factors:
        """`slots` is n×T, one-hot."""
        exact = self.Q.weight.dtype
        with torch.autocast(sibling.device.type, enabled=False):
            slope = slots @ self.Q.weight.sum(2)
            offset, field = torch.zeros_like(slope), slope.new_zeros(len(sibling), *sibling.shape[2:])
            if self.branches != "spatial":
                offset = self.Q.multiply(self._channel_branch(sibling.mean((2, 3)).to(exact), slots), slots)
        if self.branches != "channel":
            field = self._spatial_branch(sibling, slots).to(exact)
        return Factors(offset, slope, field)

    def _channel_branch(self, v: Tensor, slots: Tensor) -> Tensor:
        signal = self.norm_A(self.A.multiply(v, slots)[:, :, None, None], slots).tanh()
        valve = self.norm_B(self.B.multiply(v, slots)[:, :, None, None], slots).sigmoid()
        return (signal * valve).flatten(1) + self.R.multiply(v, slots)

    def _spatial_branch(self, x: Tensor, slots: Tensor) -> Tensor:
        for index, (conv, norm) in enumerate(zip(self.convs, self.norms, strict=True)):
            x = norm(conv(x.relu_() if index else x), slots)
        return x[:, 0]
