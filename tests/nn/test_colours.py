import numpy as np
import pytest
import torch
from helpers import labelled, learner

from twf.nn.colours import colour_shares


def flat(colour, size=64):
    return torch.tensor(colour, dtype=torch.uint8).expand(1, size, size, 3)


def test_colours_are_shares_that_follow_the_hue_and_not_the_brightness():
    red, dim_red, green = (colour_shares(flat(each))[0] for each in ([200, 60, 60], [126, 34, 34], [60, 200, 60]))
    assert red.square().sum() == pytest.approx(1, abs=1e-5)
    assert red @ dim_red > 0.99 and red @ green == 0


def test_the_middle_counts_most():
    pixels = flat([60, 200, 60], 168).clone()
    pixels[:, 42:126, 42:126] = torch.tensor([200, 60, 60], dtype=torch.uint8)  # a quarter of the image
    assert (colour_shares(pixels)[0] @ colour_shares(flat([200, 60, 60]))[0]).square() > 0.5


def test_a_model_of_grey_images_is_not_thrown_by_a_tint():
    (images, labels), student = labelled("abc"), learner("frozen", blocks="student.features/image.colours")
    grey = images[..., :1].repeat(3, 3)
    student.learn(grey, labels)
    tinted = student.predict(np.clip(grey + np.array([1, 0, 0]), 0, 255).astype(np.uint8), unknown=0.8)
    assert [each.label for each in tinted] == labels
