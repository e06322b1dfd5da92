"""Choosing the Gaussian readout's temperature and novelty threshold by cross-validation on training images."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from twf.memory import rank_within_class
from twf.nn.gaussian import Statistics, novelty

FOLDS = 4
SHARPNESS = torch.logspace(-3, 0, 61)  # candidates for the factor from squared distance to logit
USUAL_SHARPNESS = 0.04
USUAL_THRESHOLD = 0.6
FAMILIAR_SHARE = 0.95
RECENT_IMAGES = 500  # evidence fades over about this many later images


class Evidence(NamedTuple):
    losses: Tensor  # summed cross-entropy for each candidate sharpness
    threshold: Tensor  # summed novelty thresholds, and their weight

    @classmethod
    def none(cls) -> "Evidence":
        return cls(torch.zeros_like(SHARPNESS), torch.tensor([USUAL_THRESHOLD, 1]))

    @property
    def sharpness(self) -> Tensor:
        """Classes that are never confused would call for infinite sharpness; a mild prior holds it back."""
        return SHARPNESS[(self.losses + 2 * (SHARPNESS.log() - math.log(USUAL_SHARPNESS)) ** 2).argmin()].clone()

    @property
    def max_novelty(self) -> Tensor:
        return self.threshold[0] / self.threshold[1]

    def extended(self, old: Statistics, features: Tensor, labels: Tensor, shrinkage: float) -> "Evidence":
        """`features` come from a network that has not trained on these images, and are not yet in `old`."""
        folds = torch.from_numpy(rank_within_class(labels.numpy(), torch.arange(len(labels)).numpy()) % FOLDS)
        losses, scores = torch.zeros_like(SHARPNESS), []
        for fold in folds.unique():
            rest = old.added(features[folds != fold], labels[folds != fold])
            known = rest.counts > 0
            held = (folds == fold) & known[labels]
            if not held.any():
                continue
            distances = rest.discriminant(shrinkage).distances(features[held])
            scores.append(novelty(distances, known.nonzero()[:, 0]))
            logits = -distances[:, :-1].masked_fill(~known, torch.inf)
            losses += torch.stack(
                [
                    torch.nn.functional.cross_entropy(logits * factor, labels[held], reduction="sum")
                    for factor in SHARPNESS
                ]
            )
        if not scores:
            return self
        score = torch.cat(scores)
        kept = math.exp(-len(score) / RECENT_IMAGES)
        threshold = torch.tensor([score.quantile(FAMILIAR_SHARE), 1]) * len(score)
        return Evidence(self.losses * kept + losses, self.threshold * kept + threshold)
