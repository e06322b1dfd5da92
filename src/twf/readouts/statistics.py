"""Class means and one shared scatter, kept in step with a moving network, and the classifier that they give."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from twf.nn.colours import COLOURS

# With few images the covariance leans on the identity, as if this many had been drawn from it.
PRIOR_IMAGES = 32
# Sidedness tells mirror images apart, spread small parts, and colours packages. For other classes they are noise.
WEIGHTS = {"sidedness": 0.5, "spread": 0.6, "colours": 0.7}
LEAST_COLOUR_VARIANCE = 1.5e-4  # or after grey images, the faintest tint would outweigh all else
# The drift of an old class is known only if this many of its images show it. Otherwise it may be anything up to
# twice the size of the drift seen elsewhere.
WITNESSES = 4
UNSEEN_DRIFT = 2


class Discriminant(NamedTuple):
    """Linear discriminant analysis: squared distances to the class means after whitening."""

    whiten: Tensor
    means: Tensor  # whitened, about their centre; the last is the origin, novelty's reference even with one class

    def distances(self, features: Tensor) -> Tensor:
        return _squared_distances(features @ self.whiten + self.means[-1], self.means)

    def centred_on(self, known: Tensor) -> "Discriminant":
        """Without the other classes, whose means could be worked out from a centre that still counted them."""
        rows = torch.cat([known, torch.tensor([True])])[:, None]
        return self._replace(means=torch.where(rows, self.means - self.means[:-1][known].mean(0), 0))


def _squared_distances(points: Tensor, means: Tensor) -> Tensor:
    return (points.square().sum(1, keepdim=True) - 2 * points @ means.T + means.square().sum(1)).clamp(min=0)


def _ridge_fit(x: Tensor, y: Tensor, penalty: float) -> list[Tensor]:
    """Factors whose product is the fit. With fewer rows than features, there are two thin ones."""
    wide = len(x) < x.shape[1]
    gram = x @ x.T if wide else x.T @ x
    gram.diagonal().add_(penalty)
    solved = torch.cholesky_solve(y if wide else x.T @ y, torch.linalg.cholesky(gram))
    return [x.T, solved] if wide else [solved]


def block_deviations(variances: Tensor, widths: Mapping[str, int]) -> Tensor:
    """For each feature, the typical deviation in its block."""
    blocks = dict(zip(widths, variances.split(list(widths.values())), strict=True))
    means = {
        name: blocks[name].mean().clamp(min=LEAST_COLOUR_VARIANCE if name == COLOURS else 1e-12) for name in widths
    }
    return torch.cat([means[name].sqrt().expand(width) for name, width in widths.items()])


class Drift(NamedTuple):
    """An affine fit of how features changed."""

    centre: Tensor
    shift: Tensor
    factors: list[Tensor]

    @classmethod
    def fit(cls, before: Tensor, after: Tensor, scale: Tensor, ridge: float) -> "Drift":
        """`after` may hold only the first features, if the others cannot change."""
        centre, change = before.mean(0), after - before[:, : after.shape[1]]
        shift = change.mean(0)
        first, *rest = _ridge_fit((before - centre) / scale, change - shift, ridge * len(before) + PRIOR_IMAGES)
        return cls(centre, shift, [first / scale[:, None], *rest])

    def linear(self, rows: Tensor) -> Tensor:
        return torch.linalg.multi_dot([rows, *self.factors])

    def __call__(self, rows: Tensor) -> Tensor:
        """The change of each row."""
        return self.shift + self.linear(rows - self.centre)


def novelty(distances: Tensor, known: Tensor) -> Tensor:
    """The distance to the nearest class, as a share of the typical distance: near 0 for familiar images, up to 1."""
    to_classes, to_origin = distances[:, known], distances[:, -1]
    nearest = to_classes.amin(1)
    count = to_classes.shape[1]
    # The origin stands in for other classes while there are few, and fades as they come.
    typical = (to_classes.sum(1) + (to_origin + nearest) / count**2) / (count + 1 / count**2)
    return nearest / typical.clamp(min=1e-12)


@dataclass(frozen=True)
class Statistics:
    means: Tensor
    counts: Tensor
    scatter: Tensor
    widths: Mapping[str, int]  # the features come in blocks, each with its own scale

    @classmethod
    def empty(cls, widths: Mapping[str, int]) -> "Statistics":
        width = sum(widths.values())
        return cls(torch.zeros(0, width), torch.zeros(0), torch.zeros(width, width), widths)

    def grown(self, classes: int) -> "Statistics":
        added = classes - len(self.counts)
        pad = torch.nn.functional.pad
        return replace(self, means=pad(self.means, (0, 0, 0, added)), counts=pad(self.counts, (0, added)))

    @property
    def freedom(self) -> float:
        return float((self.counts - 1).clamp(min=0).sum())

    def _sums(self, features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        counts = torch.bincount(labels, minlength=len(self.counts)).float()
        return counts, torch.zeros_like(self.means).index_add_(0, labels, features)

    def added(self, features: Tensor, labels: Tensor) -> "Statistics":
        """The usual pooled formulas."""
        counts, sums = self._sums(features, labels)
        means, total = sums / counts.clamp(min=1)[:, None], self.counts + counts
        gap, share = means - self.means, counts / total.clamp(min=1)
        spread = torch.cat([features - means[labels], (gap * (self.counts * share).sqrt()[:, None])[counts > 0]])
        scatter = torch.addmm(self.scatter, spread.T, spread)
        return replace(self, means=self.means + gap * share[:, None], counts=total, scatter=scatter)

    def removed(self, features: Tensor, labels: Tensor) -> "Statistics":
        """Take images out of their classes' means. The shared scatter keeps their small part."""
        counts, sums = self._sums(features, labels)
        left = (self.counts - counts).clamp(min=0)
        moved = self.means + (self.means * counts[:, None] - sums) / left.clamp(min=1)[:, None]
        return replace(self, means=moved * (left > 0)[:, None], counts=left)

    def _scale(self) -> Tensor:
        """Each block's deviation within classes. With one image a class, the size of the means stands in."""
        guess = self.means[self.counts > 0].square().mean(0) / 4
        return block_deviations((self.scatter.diagonal() + guess) / (self.freedom + 1), self.widths)

    def _unwitnessed(self, labels: Tensor) -> Tensor:
        """From 0, if `labels` show every class well enough, to 1, if they show none."""
        shown = torch.bincount(labels, minlength=len(self.counts)) / self.counts.clamp(max=WITNESSES)
        return (1 - shown[self.counts > 0]).clamp(min=0).mean()

    def drifted(self, before: Tensor, after: Tensor, labels: Tensor, ridge: float) -> "Statistics":
        """Follow an affine fit of how features moved. `after` holds only the student's, which come first.

        What the fit cannot know widens the student's scatter, so that the sibling's features decide instead.
        """
        moving = after.shape[1]
        change = after - before[:, :moving]
        known = self.means[self.counts > 0]
        between = (known - known.mean(0)).square().mean(0)
        scale = block_deviations(self._scale().square() + between, self.widths)
        drift = Drift.fit(before, after, scale, ridge)
        residual = change - drift(before)
        means, scatter = self.means.clone(), self.scatter.clone()
        means[:, :moving] += drift(self.means) * (self.counts > 0)[:, None]
        pulled = drift.linear(self.scatter)
        scatter[:, :moving] += pulled
        scatter[:moving] += pulled.T
        scatter[:moving, :moving] += drift.linear(pulled.T)
        scatter[:moving, :moving] += residual.T @ residual * (self.freedom / len(before))
        doubt = self._unwitnessed(labels) * (UNSEEN_DRIFT * change).square().mean(0)
        scatter.diagonal()[:moving] += doubt * self.freedom
        return replace(self, means=means, scatter=(scatter + scatter.T) / 2)

    def trust(self, shrinkage: float) -> float:
        """The scatter's factor in the shrunk covariance."""
        return (1 - shrinkage) / (self.freedom + PRIOR_IMAGES)

    def _factor(self, shrinkage: float) -> Tensor:
        """The Cholesky factor of the shrunk covariance."""
        weights = [WEIGHTS.get(name.rpartition(".")[2], 1.0) for name in self.widths]
        scale = self._scale() / torch.tensor(weights).repeat_interleave(torch.tensor(list(self.widths.values())))
        trust = self.trust(shrinkage)
        covariance = self.scatter * trust
        covariance.diagonal().add_((1 - trust * self.freedom) * scale.square())
        return torch.linalg.cholesky(covariance)

    def _centred(self) -> tuple[Tensor, Tensor]:
        """The classes' centre, and their means and the origin as seen from it."""
        centre = self.means[self.counts > 0].mean(0)
        return centre, torch.cat([self.means, torch.zeros_like(centre)[None]]) - centre

    def discriminant(self, shrinkage: float) -> Discriminant:
        centre, means = self._centred()
        whiten = _whitened(torch.eye(len(centre)), self._factor(shrinkage)).contiguous()
        return Discriminant(whiten, means @ whiten)

    def distances(self, features: Tensor, shrinkage: float) -> Tensor:
        """The discriminant's, without the inverse, which is most of its cost."""
        (centre, means), factor = self._centred(), self._factor(shrinkage)
        return _squared_distances(_whitened(features - centre, factor), _whitened(means, factor))


def _whitened(rows: Tensor, factor: Tensor) -> Tensor:
    return torch.linalg.solve_triangular(factor.T, rows, upper=True, left=False)
