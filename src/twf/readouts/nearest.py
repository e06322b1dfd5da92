"""The nearest mean of a class, by cosine."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from twf.nn.net import Blocks
from twf.readouts.base import Lesson, Readout
from twf.readouts.moments import Moments, signed_chunks

SHARPNESS = 20


class NearestMean(Readout):
    """Of its stored images, on unit-length features."""

    needs_stored_images: ClassVar[bool] = True
    means: Tensor

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.register_buffer("means", torch.empty(0))

    def learn(self, lesson: Lesson) -> None:
        features = functional.normalize(lesson.features(lesson.new_memory)["student.features"])
        sums = features.new_zeros(lesson.classes, features.shape[1])
        if len(self.means):  # a class whose stored images were all forgotten keeps its last mean
            sums[: len(self.means)] = self.means * 1e-6
        self.means = functional.normalize(sums.index_add_(0, torch.from_numpy(lesson.new_memory.labels), features))

    def forward(self, blocks: Blocks, known: Tensor) -> tuple[Tensor, Tensor]:
        similarity = functional.normalize(blocks["student.features"]) @ self.means.T
        return similarity * SHARPNESS, (1 - similarity[:, known].amax(1)).clamp(0, 1)

    def erase(self, slots: list[int]) -> None:
        self.means[slots] = 0


class Prototypes(NearestMean):
    """Of all its images, on the features as they were when each was learned."""

    needs_stored_images = False

    def learn(self, lesson: Lesson) -> None:
        moments = Moments(self.sums, lesson.classes)
        for chunk in signed_chunks(lesson):
            moments.add(*chunk)
        self.means = functional.normalize(moments.means)

    def erase(self, slots: list[int]) -> None:
        super().erase(slots)
        Moments(self.sums).erase(slots)
