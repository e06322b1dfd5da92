"""3×3 convolutions with a quarter of the multiplications: Winograd's F(4×4, 3×3), after Lavin and Gray (2016).

Tiles and kernels are evaluated at six points along each axis. There a convolution is a product, and its sum over
channels a matrix product. Maps are n × height × width × channels here.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

TILE, SPAN = 4, 6  # a tile's side, and with its margin
POINTS = (0, 1, -1, 0.5, -2)  # and infinity; these keep float32's error near two millionths
TILES_PER_THREAD = 128  # at a time, so that they stay in the cache from one transform to the next
# Below these, the transforms cost more than they save.
FEWEST_CHANNELS, FEWEST_TILES, LEAST_FILLED = 64, 32, 0.7


def _evaluation(terms: int) -> Tensor:
    """From a polynomial's coefficients to its values at the points."""
    finite = torch.tensor(POINTS, dtype=torch.double)[:, None] ** torch.arange(terms)
    return torch.cat([finite, torch.eye(terms)[-1:]])


_INPUT, _OUTPUT = _evaluation(SPAN).inverse().T.float(), _evaluation(TILE).float()
_KERNEL = torch.kron(_evaluation(3), _evaluation(3)).float()


def pays(conv: nn.Conv2d, x: Tensor) -> bool:
    """Whether to use `convolve`. bfloat16 has too few digits for it, and a GPU's library makes its own choice."""
    if not x.is_cpu or x.dtype != torch.float32 or torch.is_autocast_enabled("cpu") or torch.compiler.is_compiling():
        return False
    if (conv.kernel_size, conv.stride, conv.padding, conv.dilation) != ((3, 3), (1, 1), (1, 1), (1, 1)) or x.ndim != 4:
        return False
    tiles = math.prod(math.ceil(side / TILE) for side in x.shape[2:])
    filled = math.prod(x.shape[2:]) >= LEAST_FILLED * tiles * TILE**2
    return filled and len(x) * tiles >= FEWEST_TILES and min(conv.weight.shape[:2]) >= FEWEST_CHANNELS


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`functional.conv2d` with a padding of 1."""
    height, width = x.shape[2:]
    maps = x.permute(0, 2, 3, 1)
    if height % TILE or width % TILE:
        maps = functional.pad(maps, (0, 0, 0, -width % TILE, 0, -height % TILE))
    y = _merged(_Convolution.apply(maps, weight))[:, :height, :width].contiguous()
    return (y if bias is None else y.add_(bias)).permute(0, 3, 1, 2)


class _Convolution(torch.autograd.Function):
    """Gives unmerged tiles, since torch forbids changing a view that was made in here."""

    generate_vmap_rule = True

    @staticmethod
    def forward(maps: Tensor, weight: Tensor) -> Tensor:
        kernels = _kernels(weight).mT
        return torch.cat([_untiled(_tiled(part, _INPUT) @ kernels, part) for part in _parts(maps)])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, upstream: Any) -> tuple[Tensor | None, Tensor | None]:
        """The maps' gradient is a convolution too, with the kernels turned, and its tiles serve both gradients."""
        (maps, weight), (needs_maps, needs_weight) = ctx.saved_tensors, ctx.needs_input_grad
        kernels, by_maps, by_kernels = _kernels(weight, turned=True), [], None
        for part, slope in zip(_parts(maps), _parts(_merged(upstream)), strict=True):
            tiles = _tiled(slope, _INPUT)
            if needs_maps:
                by_maps.append(_untiled(tiles @ kernels, part))
            if needs_weight:
                own = _tiled(part, _OUTPUT)
                by_kernels = tiles.mT @ own if by_kernels is None else by_kernels.baddbmm(tiles.mT, own)
        return _merged(torch.cat(by_maps)) if by_maps else None, None if by_kernels is None else _weight(by_kernels)


def _parts(maps: Tensor) -> tuple[Tensor, ...]:
    return maps.split(math.ceil(TILES_PER_THREAD * torch.get_num_threads() * TILE**2 / math.prod(maps.shape[1:3])))


def _kernels(weight: Tensor, turned: bool = False) -> Tensor:
    """Points × outputs × inputs."""
    transform = (_KERNEL.flip(1) if turned else _KERNEL).expand(len(weight), -1, -1)
    return transform.bmm(weight.flatten(2).mT).transpose(0, 1)


def _weight(by_kernels: Tensor) -> Tensor:
    """From the gradient of the turned kernels to the weight's."""
    transform = _KERNEL.flip(1).T.expand(by_kernels.shape[1], -1, -1)
    return transform.bmm(by_kernels.transpose(0, 1)).mT.unflatten(2, (3, 3))


def _tiled(maps: Tensor, transform: Tensor) -> Tensor:
    """Points × tiles × channels."""
    side = transform.shape[1]
    padded = functional.pad(maps, (0, 0, 1, 1, 1, 1)) if side > TILE else maps
    tiles = padded.unfold(1, side, TILE).unfold(2, side, TILE).permute(4, 5, 0, 1, 2, 3)
    return _along_both_axes(transform, tiles).view(SPAN**2, -1, maps.shape[3])


def _untiled(values: Tensor, like: Tensor) -> Tensor:
    """Images × rows of tiles × TILE × columns of tiles × TILE × channels."""
    count, height, width, _ = like.shape
    tiles = _along_both_axes(_OUTPUT.T, values).view(TILE, TILE, count, height // TILE, width // TILE, -1)
    return tiles.permute(2, 3, 0, 4, 1, 5)


def _merged(tiles: Tensor) -> Tensor:
    return tiles.flatten(3, 4).flatten(1, 2)


def _along_both_axes(transform: Tensor, tiles: Tensor) -> Tensor:
    """As batched products, since threads do not share the work of one so thin."""
    tiles = tiles.reshape(transform.shape[1], transform.shape[1], -1)
    for _ in range(2):
        tiles = transform.expand(tiles.shape[1], -1, -1).bmm(tiles.transpose(0, 1))
    return tiles
