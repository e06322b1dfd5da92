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
APART = 0.5
# Larger ones join while their centres are this close: squared, as a share of the spread about them.
ONE_KIND = 0.15
SHOOTS = 0.3  # and by this share of the variance between all clusters, since one class's shoots differ too
LEAST_LIKENESS = 0.22  # the mean cosine within a group
# Photos from a new shoot are a little unfamiliar too. This share of the gap from usual novelty to the limit is added.
MARGIN = 0.25


def familiar(features: Tensor, novelty: np.ndarray, limit: float) -> np.ndarray:
    """Photos that are alike vouch for each other, so that a few odd ones of a known class keep their label."""
    clusters = _clusters(functional.normalize(features), TIGHT)
    shared = (np.bincount(clusters, novelty) / np.bincount(clusters))[clusters]
    usual = np.median(passing) if len(passing := novelty[novelty <= limit]) else limit
    return (novelty + shared) / 2 <= limit + MARGIN * (limit - usual)


def groups(features: Tensor) -> np.ndarray:
    """From 1, the largest first, and 0 for a photo like no other."""
    points = functional.normalize(features)
    clusters = _joined(points, _clusters(points, LOOSE))
    sizes, _, scatters = _moments(points, clusters)
    sizes *= (sizes >= SMALLEST_GROUP) & (1 - scatters / np.maximum(1, sizes - 1) >= LEAST_LIKENESS)
    return (((-sizes).argsort(kind="stable").argsort() + 1) * (sizes > 0))[clusters]


def _moments(points: Tensor, clusters: np.ndarray) -> tuple[np.ndarray, Tensor, np.ndarray]:
    """Each cluster's size, centre, and sum of squares about that. The points have length 1."""
    sizes = np.bincount(clusters)
    sums = points.new_zeros(len(sizes), points.shape[1]).index_add_(0, torch.from_numpy(clusters), points)
    return sizes, sums / torch.from_numpy(sizes)[:, None], sizes - sums.double().square().sum(1).numpy() / sizes


def _joined(points: Tensor, clusters: np.ndarray) -> np.ndarray:
    """A large class comes in many clusters. Each joins its nearest larger one, while they could be of one kind."""
    variety = float((points - points.mean(0)).square().sum())
    while len(points) and clusters.max():
        sizes, centres, scatters = _moments(points, clusters)
        between = (variety - scatters.sum()) / len(points)
        own, (others, gaps) = np.arange(len(sizes)), (each.numpy() for each in nearest_others(centres, NEIGHBOURS))
        size, other_size = sizes[:, None], sizes[others]
        spread = (scatters[:, None] + scatters[others]) / np.maximum(1, size + other_size - 2)
        # The centre of few photos is off by chance, and so is the estimate of that.
        fits = gaps**2 <= spread * (ONE_KIND + 1.5 / size + 1 / other_size) + SHOOTS * between
        fits &= (other_size >= SMALLEST_GROUP) & (
            (other_size > size) | ((other_size == size) & (others < own[:, None]))
        )
        moves, target = fits.any(1), others[own, fits.argmax(1)]
        moves &= ~moves[target]  # one step at a time, or a chain would link unlike ones
        if not moves.any():
            break
        clusters = np.unique(np.where(moves, target, own)[clusters], return_inverse=True)[1]
    return clusters


def _clusters(points: Tensor, reach: float) -> np.ndarray:
    """Ward's tree over the graph of neighbours, cut low enough that clusters are pure."""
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
    usual = float(distinct.median()) if len(distinct) else 1e-2
    # A small class is sparser than a large one. Where its photos stand apart from all others, they set their own unit.
    units = near.distances[:, 1].minimum(APART * near.distances[:, -1]).clamp(min=usual).tolist()

    sizes, scatters, tops = [1] * count, [0.0] * count, np.arange(2 * count - 1)
    whole = [True] * count
    for node, ((left, right), height) in enumerate(zip(joins.tolist(), heights.tolist(), strict=True), count):
        units.append(unit := min(units[left], units[right]))
        between = height**2 / 2 * (1 / sizes[left] + 1 / sizes[right])
        between += scatters[left] / sizes[left] + scatters[right] / sizes[right]
        whole.append(whole[left] and whole[right] and height <= reach * unit and between <= (FURTHEST * unit) ** 2)
        sizes.append(sizes[left] + sizes[right])
        scatters.append(scatters[left] + scatters[right] + height**2 / 2)
        if whole[node]:
            tops[left] = tops[right] = node
    for node in reversed(range(len(tops))):
        tops[node] = tops[tops[node]]
    return np.unique(tops[:count], return_inverse=True)[1]
