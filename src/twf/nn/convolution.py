"""Convolutions that a CPU computes slowly, or whose weight gradient it cannot compute."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_input

from twf.nn import winograd

# With fewer output positions in a batch than this many per channel, oneDNN spends its time rearranging the gradient.
POSITIONS_PER_CHANNEL = 4
WIDEST_VECTOR = 16  # float32 values


class _ProductGradient(torch.autograd.Function):
    generate_vmap_rule = True  # for a method that takes each image's gradient with torch.func

    @staticmethod
    def forward(x: Tensor, weight: Tensor, bias: Tensor | None, conv: nn.Conv2d) -> Tensor:
        return functional.conv2d(x, weight, bias, conv.stride, conv.padding, conv.dilation)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, weight, _, ctx.conv = inputs
        ctx.save_for_backward(x, weight)

    @staticmethod
    def backward(ctx: Any, upstream: Any) -> tuple[Tensor | None, Tensor, Tensor | None, None]:
        (x, weight), conv = ctx.saved_tensors, ctx.conv
        geometry = (conv.stride, conv.padding, conv.dilation)
        by_x = conv2d_input(x.shape, weight, upstream, *geometry) if ctx.needs_input_grad[0] else None
        patches = functional.pad(x.permute(0, 2, 3, 1), (0, 0, *[conv.padding[1]] * 2, *[conv.padding[0]] * 2))
        for axis in (0, 1):
            step = conv.dilation[axis]
            patches = patches.unfold(1 + axis, step * (conv.kernel_size[axis] - 1) + 1, conv.stride[axis])[..., ::step]
        patches = patches.permute(0, 1, 2, 4, 5, 3).flatten(0, 2)
        rows = upstream.permute(0, 2, 3, 1).flatten(0, 2)
        by_weight = (rows.T @ patches.flatten(1)).unflatten(1, patches.shape[1:]).permute(0, 3, 1, 2)
        return by_x, by_weight, None if conv.bias is None else rows.sum(0), None


class Conv2d(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if self.in_channels < WIDEST_VECTOR and self.kernel_size == (1, 1) != self.stride and self.padding == (0, 0):
            # Given the stride, oneDNN's channels-last weight gradient crashes the process. FastViT starts so.
            return functional.conv2d(x[..., :: self.stride[0], :: self.stride[1]], self.weight, self.bias)
        if winograd.pays(self, x):
            return winograd.convolve(x, self.weight, self.bias)
        if x.is_cpu and torch.is_grad_enabled() and self.weight.requires_grad:
            positions = x.numel() // (self.in_channels * self.stride[0] * self.stride[1])
            if positions <= POSITIONS_PER_CHANNEL * self.out_channels:
                dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
                return _ProductGradient.apply(x.to(dtype), self.weight.to(dtype), self.bias, self)
        return super().forward(x)


def speed_up_convolutions(module: nn.Module) -> None:
    for conv in module.modules():
        if (
            type(conv) is nn.Conv2d
            and conv.groups == 1
            and conv.padding_mode == "zeros"
            and isinstance(conv.padding, tuple)
        ):
            conv.__class__ = Conv2d
