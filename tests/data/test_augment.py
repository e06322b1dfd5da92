import numpy as np
import torch
from torchvision.transforms import RandomResizedCrop

from twf.data.augment import draw_moves, move_images
from twf.settings import Settings


def moves(count, **settings):
    return draw_moves(np.random.default_rng(0), (count,), Settings(shift=0, **settings))


def test_random_resized_crops_lie_in_the_image_and_are_distributed_as_torchvisions():
    ours = moves(4000, crop_area=0.05)
    assert (ours[:, :2] + abs(ours[:, 2:]) <= 1 + 1e-6).all()
    torch.manual_seed(0)
    image = torch.empty(1, 1000, 1000)
    top, left, height, width = np.array(
        [RandomResizedCrop.get_params(image, (0.05, 1), (3 / 4, 4 / 3)) for _ in ours]
    ).T
    theirs = np.stack([width, height, 2 * left + width - 1000, 2 * top + height - 1000], 1) / 1000
    for measure in (lambda m: m[:, 0] * m[:, 1], lambda m: m[:, 0] / m[:, 1], lambda m: m[:, 2], lambda m: m[:, 3]):
        quantiles = [np.quantile(measure(each), [0.02, 0.25, 0.5, 0.75, 0.98]) for each in (ours, theirs)]
        np.testing.assert_allclose(*quantiles, atol=0.04)


def test_brightness_scales_each_image_up_to_white():
    drawn = torch.from_numpy(moves(200, brightness=0.25))
    assert 0.75 <= drawn[:, 4].min() < 0.77 and 1.23 < drawn[:, 4].max() <= 1.25
    levels = torch.tensor([0, 100, 240], dtype=torch.uint8)
    wanted = (levels * drawn[:, 4:]).clamp(max=255)[:, None, None].expand(-1, 8, 8, -1)
    torch.testing.assert_close(move_images(levels.expand(200, 8, 8, 3), drawn), wanted, atol=0.01, rtol=0)
