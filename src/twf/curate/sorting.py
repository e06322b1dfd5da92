"""Unlabelled photos into known classes, and the rest into groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from twf.curate.grouping import familiar, groups
from twf.data.read import read_unlabelled
from twf.learner import Learner
from twf.readouts.neighbours import main_block
from twf.results import Prediction
from twf.runtime.files import StrPath
from twf.workspace import load


@dataclass(frozen=True)
class Sorted:
    path: str
    label: str | None = None  # None for a photo of no known class
    group: int | None = None  # from 1, the largest first; None for a photo with a label, or like no other
    suggestion: str | None = None  # the likeliest known class, whatever the label
    probability: float | None = None
    novelty: float | None = None
    error: str | None = None


def sort(model: Learner | StrPath, images: Any) -> list[Sorted]:
    """A row for each image, in their order. A learner that knows no class only makes groups."""
    learner = model if isinstance(model, Learner) else load(model, predict_only=True)
    met, rows = learner.embedder().gather(read_unlabelled(images))
    readable = [path for path, problem in met if problem is None]
    arranged = iter(arrange(learner, readable, rows))
    return [next(arranged) if problem is None else Sorted(path, error=problem) for path, problem in met]


def arrange(learner: Learner, paths: Sequence[str], features: np.ndarray) -> list[Sorted]:
    """`sort`, from the rows of `learner.embed`."""
    if not len(paths):
        return []
    rows = torch.as_tensor(features, dtype=torch.float32)
    points, known = main_block(learner.embedder().blocks(rows)), np.zeros(len(paths), bool)
    answers = [Prediction(path, None) for path in paths]
    if learner.classes:
        answers = list(learner.answers(paths, rows))
        known = familiar(points, np.array([each.novelty for each in answers]), learner.max_novelty)
    numbers = np.zeros(len(paths), np.int64)
    numbers[~known] = groups(points[torch.from_numpy(~known)])
    return [
        Sorted(each.path, each.label if is_known else None, group or None, each.label, each.probability, each.novelty)
        for each, is_known, group in zip(answers, known.tolist(), numbers.tolist(), strict=True)
    ]
