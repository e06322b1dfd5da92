"""Ridge regression to the classes from a wide random projection of the features, as in RanPAC."""

from typing import Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from twf.nn.net import Blocks
from twf.readouts.base import Lesson, Readout
from twf.readouts.gram import Gram
from twf.readouts.moments import Moments, signed_chunks
from twf.settings import Options, Weight

SHARPNESS = 10
PENALTIES = [10.0**power for power in range(-8, 9)]
FITTED_SHARE = 0.8
FEWEST_IMAGES = 10  # to choose a penalty by
USUAL_PENALTY = 0.1  # until one is chosen, as a share of a row's mean squared length
MOST_RETRIES = 20


class RandomRidge(Readout):
    class Config(Options):
        projections: int = Field(10_000, ge=0, le=40_000)  # 0 takes the features as they are
        penalty: Weight = 0  # 0 chooses one in each update

    fixed = ("projections",)
    projection: Tensor
    weight: Tensor

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.register_buffer("projection", torch.empty(0))
        self.register_buffer("weight", torch.empty(0))

    def _projected(self, features: Tensor) -> Tensor:
        return (features @ self.projection).relu_() if self.config.projections else features

    def logits(self, blocks: Blocks) -> Tensor:
        return SHARPNESS * (self._projected(blocks["student.features"]) @ self.weight)

    def learn(self, lesson: Lesson) -> None:
        sums, moments, sample = self.sums, Moments(self.sums, lesson.classes), None
        for features, labels, sign in signed_chunks(lesson):
            if "gram" not in sums:
                width, generator = features.shape[1], torch.Generator().manual_seed(lesson.seed)
                self.projection = torch.randn(width, self.config.projections, generator=generator)
                sums["gram"] = Gram.zeros(self.config.projections or width).packed
            rows = self._projected(features)
            Gram(sums["gram"]).add(rows, sign)
            moments.add(rows, labels, sign)
            sample = sample or (rows, labels)
        assert sample is not None
        rows, labels = sample
        if self.config.penalty:
            sums["penalty"] = torch.tensor(float(self.config.penalty))
        elif len(labels) >= FEWEST_IMAGES and len(labels.unique()) > 1:
            sums["penalty"] = torch.tensor(best_penalty(rows, labels, Gram(sums["gram"]).rounding))
        elif "penalty" not in sums:
            sums["penalty"] = USUAL_PENALTY * rows.square().sum(1).mean()
        self._solve()

    def _solve(self) -> None:
        gram, moments = Gram(self.sums["gram"]), Moments(self.sums)
        totals = (moments.means * moments.counts[:, None]).T
        least = max(float(self.sums["penalty"]), gram.rounding, PENALTIES[0])
        for retry in range(MOST_RETRIES):
            if (weight := gram.solve(totals, least * 10**retry)) is not None and weight.isfinite().all():
                self.weight = weight
                return
        raise torch.linalg.LinAlgError("the Gram matrix is not finite")

    def erase(self, slots: list[int]) -> None:
        """The Gram matrix keeps only how a class's images spread about its mean, as a shared scatter does."""
        moments = Moments(self.sums)
        Gram(self.sums["gram"]).add(moments.means[slots] * moments.counts[slots, None].sqrt(), -1)
        moments.erase(slots)
        self._solve()


def best_penalty(rows: Tensor, labels: Tensor, least: float) -> float:
    """The one whose fit to the first rows has the lowest squared error on the rest.

    The fit takes its dual form, whose matrix has a row for each image, not for each projection.
    """
    cut, targets = int(FITTED_SHARE * len(rows)), functional.one_hot(labels.unique(return_inverse=True)[1]).float()
    kernel, errors = Gram.zeros(cut), {}
    kernel.add(rows[:cut].T)
    for penalty in PENALTIES:
        if penalty >= least and (mixture := kernel.solve(targets[:cut], penalty)) is not None:
            errors[penalty] = float((rows[cut:] @ (rows[:cut].T @ mixture) - targets[cut:]).square().sum())
    return min(errors, key=errors.__getitem__, default=least)
