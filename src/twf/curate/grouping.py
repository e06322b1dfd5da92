"""Which photos are of no known class, and which of those belong together."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from twf.readouts.neighbours import directions
from twf.results import Prediction


def unfamiliar_groups(
    features: Tensor, answers: Sequence[Prediction], limit: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Whether each photo is of a known class, and its group: from 1, the largest first, or 0 for none."""
    from sklearn.cluster import AgglomerativeClustering

    known = np.array([limit is not None and (each.novelty or 0) <= limit for each in answers])
    groups = np.zeros(len(known), np.int64)
    if (~known).sum() > 2:
        found = AgglomerativeClustering(None, distance_threshold=0.9, linkage="average").fit_predict(
            directions(features)[~known]
        )
        sizes = np.bincount(found)
        groups[~known] = ((-sizes).argsort(kind="stable").argsort() + 1)[found] * (sizes[found] > 2)
    return known, groups
