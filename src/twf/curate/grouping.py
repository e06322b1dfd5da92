"""Which photos are of no known class, and which of those belong together."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from twf.readouts.neighbours import nearest_others

NEIGHBOURS = 10
SMALLEST_GROUP = 3
# In units of the usual distance to the second neighbour: Ward's distance up to which small clusters join, and the
# typical distance between their members, since Ward's would let any two lone photos join.
TIGHT, LOOSE, FURTHEST = 1.8, 2.3, 1.5
# Larger ones join while their centres are this close: squared, as a share of the spread about them.
ONE_KIND = 0.3
LEAST_LIKENESS = 0.22  # the mean cosine within a group
# Photos from a new shoot are a little unfamiliar too. This share of the gap from usual novelty to the limit is added.
MARGIN = 0.25


def familiar(features: Tensor, novelty: np.ndarray, limit: float) -> np.ndarray:
    """Photos that are alike vouch for each other, so that a few odd ones of a known class keep their label."""
    clusters = _clusters(functional.normalize(features), TIGHT, 0)
    shared = (np.bincount(clusters, novelty) / np.bincount(clusters))[clusters]
    usual = np.median(passing) if len(passing := novelty[novelty <= limit]) else limit
    return (novelty + shared) / 2 <= limit + MARGIN * (limit - usual)


def groups(features: Tensor) -> np.ndarray:
    """From 1, the largest first, and 0 for a photo like no other."""
    points = functional.normalize(features)
    clusters = _clusters(points, LOOSE, ONE_KIND)
    sizes = np.bincount(clusters)
    sums = points.new_zeros(len(sizes), points.shape[1]).index_add_(0, torch.from_numpy(clusters), points)
    likeness = (sums.square().sum(1).numpy() - sizes) / np.maximum(1, sizes * (sizes - 1))
    sizes *= (sizes >= SMALLEST_GROUP) & (likeness >= LEAST_LIKENESS)
    return (((-sizes).argsort(kind="stable").argsort() + 1) * (sizes > 0))[clusters]


def _clusters(points: Tensor, reach: float, most_apart: float) -> np.ndarray:
    """Ward's tree over the graph of neighbours, cut where a join would mix two kinds."""
    from scipy.sparse import coo_array
    from sklearn.cluster import ward_tree

    if (count := len(points)) < SMALLEST_GROUP:
        return np.arange(count)
    near = nearest_others(points, NEIGHBOURS)
    # A chain through all points keeps the graph whole. scikit-learn would compare every pair to make it so.
    others = np.column_stack([near.rows.numpy(), np.roll(np.arange(count), 1)])
    graph = coo_array((np.ones(others.size), (np.arange(count).repeat(others.shape[1]), others.ravel())), (count,) * 2)
    joins, *_, heights = ward_tree(points.numpy(), connectivity=graph, return_distance=True)
    distinct = near.distances[:, 1][near.distances[:, 1] > 1e-3]  # copies would shrink the unit to nothing
    unit = float(distinct.median()) if len(distinct) else 1e-2

    sizes, scatters, tops = [1] * count, [0.0] * count, np.arange(2 * count - 1)
    whole = [True] * count
    for node, ((left, right), height) in enumerate(zip(joins.tolist(), heights.tolist(), strict=True), count):
        size, within = sizes[left] + sizes[right], scatters[left] + scatters[right]
        spread, sampling = within / max(1, size - 2), 1 / sizes[left] + 1 / sizes[right]
        between = height**2 / 2 * sampling + scatters[left] / sizes[left] + scatters[right] / sizes[right]
        close = height <= reach * unit and between <= (FURTHEST * unit) ** 2
        close |= (height**2 / 2 - spread) * sampling <= most_apart * spread
        whole.append(whole[left] and whole[right] and close)
        sizes.append(size)
        scatters.append(within + height**2 / 2)
        if whole[node]:
            tops[left] = tops[right] = node
    for node in reversed(range(len(tops))):
        tops[node] = tops[tops[node]]
    return np.unique(tops[:count], return_inverse=True)[1]
