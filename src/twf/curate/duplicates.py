"""Groups of images that show one moment: copies of a photo, and shots of a burst."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from twf.readouts.neighbours import Neighbours, nearest_others

CANDIDATES = 4
COPY_CHANGE = 0.08  # of the signature, as a share of its contrast
BURST_CHANGE = 0.5
BURST_SIMILARITY = 0.92  # the cosine of the features
# Simple shapes are all alike, so a shot must also be much nearer than the furthest of the neighbours.
BURST_NEARNESS = 0.7


def duplicate_groups(signatures: np.ndarray, features: Tensor, neighbours: Neighbours) -> list[list[int]]:
    """Copies have all but the same signature. Shots of a burst have much the same, and the same features too."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if len(signatures) < 2:
        return []
    points, units = torch.from_numpy(signatures), functional.normalize(features)
    alike, similar = nearest_others(points, CANDIDATES).rows, neighbours.rows[:, :CANDIDATES]
    bursts = torch.stack([(units * units[rows]).sum(1) for rows in similar.T], 1) > BURST_SIMILARITY
    bursts &= neighbours.distances[:, :CANDIDATES] < BURST_NEARNESS * neighbours.distances[:, -1:]
    linked = torch.cat([_change(points, alike) < COPY_CHANGE, bursts & (_change(points, similar) < BURST_CHANGE)], 1)
    first, second = linked.nonzero()[:, 0].numpy(), torch.cat([alike, similar], 1)[linked].numpy()
    _, groups = connected_components(coo_array((np.ones(len(first)), (first, second)), (len(points),) * 2), False)
    members = np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])
    return [rows.tolist() for rows in members if len(rows) > 1]


def _change(points: Tensor, others: Tensor) -> Tensor:
    colours = points.unflatten(1, (-1, 3))
    contrast = (colours - colours.mean(1, keepdim=True)).flatten(1).norm(dim=1)
    changes = [(points[rows] - points).norm(dim=1) / (contrast.minimum(contrast[rows]) + 1e-6) for rows in others.T]
    return torch.stack(changes, 1)
