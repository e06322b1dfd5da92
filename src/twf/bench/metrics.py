"""Continual-learning metrics. Row t of a matrix holds each task's accuracy after update t, in percent."""

from statistics import fmean
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

NEIGHBOURS = 10


def summarise(matrix: list[list[Any]], images: list[list[int]]) -> dict[str, Any]:
    """`images` counts those behind each cell. Forgetting and backward transfer are undefined with a single row."""
    *earlier, final = matrix
    # Each task's accuracies, from when it was learned until before the end.
    pasts = {task: [row[task] for row in earlier[task:] if row[task] is not None] for task in range(len(earlier))}
    pasts = {task: past for task, past in pasts.items() if past}
    by_task = [fmean(cell for cell in row if cell is not None) for row in matrix]
    by_image = [fmean([cell or 0 for cell in row], counts) for row, counts in zip(matrix, images, strict=True)]
    return {
        "faa": by_task[-1],
        "ff": fmean(max(past) - final[task] for task, past in pasts.items()) if pasts else None,
        "backward_transfer": fmean(final[task] - past[0] for task, past in pasts.items()) if pasts else None,
        "average_incremental": fmean(by_task),
        "last_by_image": by_image[-1],
        "average_incremental_by_image": fmean(by_image),
        "drop_by_image": by_image[0] - by_image[-1] if earlier else None,
        "curve_by_image": by_image,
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
