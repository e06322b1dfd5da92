"""Groups of images that show one moment: copies of a photo, and shots of a burst."""

import numpy as np
import torch
from torch import Tensor

from twf.readouts.neighbours import Neighbours, nearest_others

COPY_CHANGE = 0.05  # of the signature, as a share of its contrast
BURST_CHANGE = 0.35
BURST_DISTANCE = 0.3  # between directions of features
CANDIDATES = 4


def duplicate_groups(signatures: np.ndarray, neighbours: Neighbours) -> list[list[int]]:
    """Copies have all but the same signature. Shots of a burst have much the same, and the same features too."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    points = torch.from_numpy(signatures)
    alike, similar = nearest_others(points, CANDIDATES).rows, neighbours.rows[:, :CANDIDATES]
    bursts = (_change(points, similar) < BURST_CHANGE) & (neighbours.distances[:, :CANDIDATES] < BURST_DISTANCE)
    linked = torch.cat([_change(points, alike) < COPY_CHANGE, bursts], 1)
    first, second = linked.nonzero()[:, 0].numpy(), torch.cat([alike, similar], 1)[linked].numpy()
    _, groups = connected_components(coo_array((np.ones(len(first)), (first, second)), (len(points),) * 2), False)
    members = np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])
    return [rows.tolist() for rows in members if len(rows) > 1]


def _change(points: Tensor, others: Tensor) -> Tensor:
    colours = points.unflatten(1, (-1, 3))
    contrast = (colours - colours.mean(1, keepdim=True)).flatten(1).norm(dim=1)
    return (points[others] - points[:, None]).norm(dim=2) / (contrast[:, None].minimum(contrast[others]) + 1e-6)
