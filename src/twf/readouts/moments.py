"""Each class's count, mean and own scatter, for the readouts that take features as they were when learned."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from twf.readouts.base import Lesson

CHUNK = 5000


class Chunk(NamedTuple):
    features: Tensor
    labels: Tensor
    sign: int  # −1 takes the images out again


def signed_chunks(lesson: Lesson) -> Iterator[Chunk]:
    """The pooled features of the fresh images, and then of the revoked. The first chunk may be empty.

    Fingerprints order them, so the first rows are a uniform sample, however the images were listed.
    """
    for images, sign in ((lesson.fresh, 1), (lesson.revoked, -1)):
        order = np.argsort(images.ids, kind="stable")
        for start in range(0, max(len(images), sign), CHUNK):
            part = images.select(order[start : start + CHUNK])
            yield Chunk(lesson.features(part)["student.features"], torch.from_numpy(part.labels), sign)


class Moments:
    """Reads and changes a readout's `sums`. Scatters, if kept, are stored as their upper triangles."""

    def __init__(self, sums: dict[str, Tensor], classes: int = 0, scatters: bool = False) -> None:
        self.sums, self.classes, self.scatters = sums, classes, scatters
        self.changed: set[int] = set()

    @property
    def means(self) -> Tensor:
        return self.sums["means"]

    @property
    def counts(self) -> Tensor:
        return self.sums["counts"]

    def add(self, features: Tensor, labels: Tensor, sign: int) -> None:
        """The usual pooled formulas, which also hold for a negative number of images."""
        self.sums["means"] = padded(self.sums.get("means", features[:0]), self.classes)
        self.sums["counts"] = padded(self.sums.get("counts", labels[:0]), self.classes)
        for slot in labels.unique().tolist():
            self.changed.add(slot)
            rows, before = features[labels == slot], int(self.counts[slot])
            if (total := before + sign * len(rows)) <= 0:
                self.erase([slot])
                continue
            centre, share = rows.mean(0), sign * len(rows) / total
            gap, spread = centre - self.means[slot], rows - centre
            self.means[slot] += share * gap
            self.counts[slot] = total
            earlier = self.sums.pop(f"scatter.{slot}", 0)
            if self.scatters and total > 1:
                change = torch.addr(spread.T @ spread, gap, gap, beta=sign, alpha=before * share)
                self.sums[f"scatter.{slot}"] = earlier + change[self._triangle()]

    def covariance(self, slot: int) -> Tensor:
        """Unbiased; zero for a class of one image."""
        upper = torch.zeros(2 * self.means.shape[1:])
        if (scatter := self.sums.get(f"scatter.{slot}")) is not None:
            upper[self._triangle()] = scatter / (self.counts[slot] - 1)
        return upper + upper.triu(1).T

    def erase(self, slots: list[int]) -> None:
        self.means[slots], self.counts[slots] = 0, 0
        for slot in slots:
            self.sums.pop(f"scatter.{slot}", None)

    def _triangle(self) -> Tensor:
        return torch.ones(2 * self.means.shape[1:], dtype=torch.bool).triu()


def padded(rows: Tensor, count: int) -> Tensor:
    """With rows of zeros, up to `count`."""
    return functional.pad(rows, (0, 0) * (rows.ndim - 1) + (0, count - len(rows)))
