"""Continual-learning metrics. Row t of a matrix holds the accuracies, in percent, on the tasks learned by then."""

from statistics import fmean
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

NEIGHBOURS = 10


def summarise(matrix: list[list[float]]) -> dict[str, Any]:
    """Forgetting and backward transfer are undefined with a single row."""
    *earlier, final = matrix
    tasks = range(len(earlier))
    return {
        "faa": fmean(final),
        "ff": fmean(max(row[task] for row in earlier[task:]) - final[task] for task in tasks) if earlier else None,
        "backward_transfer": fmean(final[task] - earlier[task][task] for task in tasks) if earlier else None,
        "average_incremental": fmean(map(fmean, matrix)),
        "matrix": matrix,
    }


def linear_cka(x: Tensor, y: Tensor) -> float:
    x, y = (features.double() - features.double().mean(0) for features in (x, y))
    return float((y.T @ x).square().sum() / ((x.T @ x).norm() * (y.T @ y).norm()).clamp(min=1e-300))


def knn_accuracy(reference: Tensor, reference_labels: Tensor, queries: Tensor, labels: Tensor) -> float:
    """In percent. Neighbours by the cosine of centred features; a tie goes to the nearer ones."""
    reference, queries = (functional.normalize(features - reference.mean(0)) for features in (reference, queries))
    nearest = (queries @ reference.T).topk(min(NEIGHBOURS, len(reference))).indices
    weights = (1 - 1e-3 * torch.arange(nearest.shape[1])).expand_as(nearest)
    votes = torch.zeros(len(queries), int(reference_labels.max()) + 1).scatter_add_(
        1, reference_labels[nearest], weights
    )
    return 100 * float((votes.argmax(1) == labels).float().mean())
