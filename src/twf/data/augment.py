"""Batched augmentation on the device. A move is (scale x, scale y, shift x, shift y); a negative scale mirrors.

Where brightness varies, its factor comes fifth.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from twf.settings import Settings

MOST_ASPECT = 4 / 3
CROP_TRIES = 10


def move_width(settings: Settings) -> int:
    return 5 if settings.brightness else 4


def draw_moves(rng: np.random.Generator, shape: tuple[int, ...], settings: Settings) -> np.ndarray:
    """Shifts are whole pixels, as in a crop of the padded image, in units of half the side."""
    side = settings.image_size
    reach = round(settings.shift * side)
    scale = np.repeat(settings.zoom ** -rng.random((*shape, 1)), 2, -1)
    shift = rng.integers(-reach, reach + 1, (*shape, 2)) * 2 / side + rng.uniform(-1, 1, (*shape, 2)) * (1 - scale)
    if settings.crop_area < 1:
        sides = _crop_sides(rng, shape, settings.crop_area)
        scale, shift = scale * sides, shift * sides + rng.uniform(-1, 1, (*shape, 2)) * (1 - sides)
    if settings.flip:
        scale[..., 0] *= rng.choice([-1, 1], shape)
    light = 1 + settings.brightness * rng.uniform(-1, 1, (*shape, move_width(settings) - 4))
    return np.concatenate([scale, shift, light], -1).astype(np.float32)


def _crop_sides(rng: np.random.Generator, shape: tuple[int, ...], least_area: float) -> np.ndarray:
    """The first of a few random rectangles that fits in the image, or else the image."""
    area = rng.uniform(least_area, 1, (*shape, CROP_TRIES, 1))
    aspect = MOST_ASPECT ** rng.uniform(-1, 1, area.shape)
    sides = np.sqrt(area * aspect ** np.array([1, -1]))
    sides = np.concatenate([sides, np.ones((*shape, 1, 2))], -2)
    first = (sides <= 1).all(-1).argmax(-1)
    return np.take_along_axis(sides, first[..., None, None], -2)[..., 0, :]


def _warp(maps: Tensor, scale: Tensor, shift: Tensor, mode: str) -> Tensor:
    height, width = maps.shape[2:]
    x, y = (
        torch.linspace(1 / side - 1, 1 - 1 / side, side, device=maps.device) * scale[:, axis, None]
        + shift[:, axis, None]
        for axis, side in enumerate((width, height))
    )
    grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), -1)
    return functional.grid_sample(maps, grid, mode, align_corners=False)


def move_images(pixels: Tensor, moves: Tensor) -> Tensor:
    """n×H×W×3, with black where a move leaves the image."""
    moved = _warp(pixels.permute(0, 3, 1, 2).float(), moves[:, :2], moves[:, 2:4], "bilinear")
    if moves.shape[1] > 4:
        moved = (moved * moves[:, 4, None, None, None]).clamp(max=255)
    return moved.permute(0, 2, 3, 1).contiguous()


def move_field(field: Tensor, moves: Tensor) -> tuple[Tensor, Tensor]:
    """Move an n×H×W map as its image moved, to the nearest cell. Also gives 1 inside the image and 0 outside."""
    cells = [(moves[:, 2 + axis] * side / 2).round() * 2 / side for axis, side in enumerate(field.shape[:0:-1])]
    moved = _warp(torch.stack([field, torch.ones_like(field)], 1), moves[:, :2], torch.stack(cells, 1), "nearest")
    return moved[:, 0].contiguous(), moved[:, 1].contiguous()
