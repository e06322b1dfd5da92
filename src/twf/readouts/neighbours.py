"""Each image's nearest others, in memory that grows with the number of images and not with its square."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from twf.nn.net import Blocks


class Neighbours(NamedTuple):
    rows: Tensor  # n×k, nearest first
    distances: Tensor


def nearest_others(points: Tensor, most: int) -> Neighbours:
    from sklearn.neighbors import NearestNeighbors  # slow to import

    if len(points) < 2:
        return Neighbours(torch.zeros(len(points), 0, dtype=torch.int64), torch.zeros(len(points), 0))
    index = NearestNeighbors(n_neighbors=min(most, len(points) - 1), algorithm="brute").fit(points.numpy())
    distances, rows = index.kneighbors()
    return Neighbours(torch.from_numpy(rows), torch.from_numpy(distances).float())


def directions(features: Tensor) -> Tensor:
    """Of length 1, from the images' centre, since what all of them share tells none apart."""
    return functional.normalize(features - features.mean(0))


def main_block(blocks: Blocks) -> Tensor:
    """The features by which images are compared with each other."""
    return blocks.get("student.features", next(iter(blocks.values())))
