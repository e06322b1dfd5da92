"""An image's colours as features. Backbones are trained to overlook them, yet they are how many packages differ."""

import torch
from torch import Tensor

COLOURS = "image.colours"  # the block's name
BINS = 16  # along each of the two axes
SIDE = 56  # about this many pixels are sampled each way
CENTRING = 2.5  # the middle counts e to this power times as much as the middle of an edge


def colour_shares(pixels: Tensor) -> Tensor:
    """The square roots of a histogram over red against green and blue against green, whatever the brightness."""
    step = max(1, pixels.shape[1] // SIDE)
    with torch.autocast(pixels.device.type, enabled=False):
        levels = (pixels[:, step // 2 :: step, step // 2 :: step].float() + 16).log()  # the dark has no colour
        ratios = (levels[..., ::2] - levels[..., 1:2]).flatten(1, 2)
        places = (ratios * 0.35 + 0.5).clamp(0, 1) * (BINS - 1)
        shares = (1 - (places[..., None] - torch.arange(BINS, device=pixels.device)).abs()).clamp(min=0)
        bell = (-CENTRING * torch.linspace(-1, 1, levels.shape[1], device=pixels.device).square()).exp()
        weights = (bell[:, None] * bell).flatten() / bell.sum().square()
        return ((shares[:, :, 0] * weights[:, None]).transpose(1, 2) @ shares[:, :, 1]).flatten(1).sqrt()
