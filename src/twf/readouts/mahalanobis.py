"""The nearest class by a Mahalanobis distance of its own, on unit-length features, as in FeCAM."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from twf.errors import SettingsError
from twf.nn.net import Blocks
from twf.readouts.base import Lesson, Readout
from twf.readouts.moments import Moments, padded, signed_chunks
from twf.settings import Options, Positive, Weight

SHARPNESS = 10
CLASSES_AT_ONCE = 16  # each needs a whitened copy of the batch
LEAST_VARIANCE = 1e-12  # with no other, as from one image, the distance is Euclidean


class Mahalanobis(Readout):
    class Config(Options):
        diagonal_shrinkage: Positive = 1
        off_diagonal_shrinkage: Weight = 0

    fixed = ("diagonal_shrinkage", "off_diagonal_shrinkage")
    means: Tensor
    whiten: Tensor

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.register_buffer("means", torch.empty(0))
        self.register_buffer("whiten", torch.empty(0))

    def learn(self, lesson: Lesson) -> None:
        """Only the classes that the update touches are inverted."""
        moments = Moments(self.sums, lesson.classes, scatters=True)
        for features, labels, sign in signed_chunks(lesson):
            moments.add(functional.normalize(features), labels, sign)
        self.means, width = moments.means.clone(), moments.means.shape[1]
        self.whiten = padded(self.whiten.view(-1, width, width), lesson.classes)
        for slot in moments.changed:
            self.whiten[slot] = self._whitening(moments.covariance(slot).double())

    def _whitening(self, covariance: Tensor) -> Tensor:
        """Its product with its transpose is the inverse of the shrunk covariance's correlation matrix."""
        config, width = self.config, len(covariance)
        eye, diagonal = torch.eye(width, dtype=covariance.dtype), covariance.trace()
        shrunk = covariance + (config.diagonal_shrinkage * diagonal / width + LEAST_VARIANCE) * eye
        shrunk += config.off_diagonal_shrinkage * (covariance.sum() - diagonal) / (width * (width - 1)) * (1 - eye)
        scale = shrunk.diagonal().rsqrt()
        factor, failed = torch.linalg.cholesky_ex(shrunk * scale * scale[:, None], upper=True)
        if failed:
            raise SettingsError(
                "a class's shrunk covariance is not positive definite; the model is unchanged. Start one with a higher "
                "`diagonal_shrinkage` or a lower `off_diagonal_shrinkage`"
            )
        return torch.linalg.solve_triangular(factor, eye, upper=True)

    def logits(self, blocks: Blocks) -> Tensor:
        points = functional.normalize(blocks["student.features"])
        groups = zip(self.means.split(CLASSES_AT_ONCE), self.whiten.split(CLASSES_AT_ONCE), strict=True)
        distances = [((points - means[:, None]) @ whiten).square().sum(2) for means, whiten in groups]
        return -SHARPNESS * torch.cat(distances).T

    def erase(self, slots: list[int]) -> None:
        self.means[slots] = self.whiten[slots] = 0
        Moments(self.sums).erase(slots)
