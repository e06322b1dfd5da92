"""A copy of the head, tuned on features drawn from a Gaussian for each class, as in SLCA."""

from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional

from twf.nn.net import Blocks
from twf.readouts.base import Lesson, Readout
from twf.readouts.moments import Moments, padded, signed_chunks
from twf.settings import Count, Options, Positive

LEAST_VARIANCE = 1e-4
OLDEST_MEAN = 0.9  # older classes' means are drawn in towards this share
TEMPERATURE = 0.1


class AlignedHead(Readout):
    """It holds what alignment changed. The network keeps its own head, and goes on learning from that."""

    class Config(Options):
        align_epochs: Count = 5
        align_lr: Positive = 0.01
        align_samples: PositiveInt = 256  # of each class in an epoch, and of all in a step

    blocks = ("student.features", "student.logits")
    weight: Tensor
    bias: Tensor

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.register_buffer("weight", torch.empty(0))
        self.register_buffer("bias", torch.empty(0))

    def logits(self, blocks: Blocks) -> Tensor:
        return blocks["student.logits"] + functional.linear(blocks["student.features"], self.weight, self.bias)

    def learn(self, lesson: Lesson) -> None:
        first, moments = "counts" not in self.sums, Moments(self.sums, lesson.classes, scatters=True)
        for chunk in signed_chunks(lesson):
            moments.add(*chunk)
        tasks = padded(self.sums.get("tasks", moments.counts[:0]), lesson.classes)  # that brought each class, from 1
        self.sums["tasks"] = tasks.masked_fill(tasks == 0, tasks.max() + 1)
        weight, bias = lesson.head["weight"], lesson.head["bias"]
        self.weight, self.bias = torch.zeros_like(weight), torch.zeros_like(bias)
        if not first:
            slots = moments.counts.nonzero()[:, 0]
            aligned = self._aligned(weight[slots], bias[slots], slots, torch.Generator().manual_seed(lesson.seed))
            self.weight[slots], self.bias[slots] = aligned[0] - weight[slots], aligned[1] - bias[slots]

    @torch.enable_grad()
    def _aligned(self, weight: Tensor, bias: Tensor, slots: Tensor, generator: torch.Generator) -> list[Tensor]:
        config, moments, tasks = self.config, Moments(self.sums), self.sums["tasks"]
        means = (moments.means * (OLDEST_MEAN + (1 - OLDEST_MEAN) * tasks / tasks.max())[:, None])[slots]
        roots = torch.stack([_root(moments.covariance(slot)) for slot in slots.tolist()])
        members = functional.one_hot(tasks[slots].unique(return_inverse=True)[1]).float()
        head = [each.clone().requires_grad_() for each in (weight, bias)]
        optimizer = torch.optim.SGD(head, config.align_lr, momentum=0.9, weight_decay=5e-4)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, max(1, config.align_epochs))
        for _ in range(config.align_epochs):
            noise = torch.randn(len(slots), config.align_samples, means.shape[1], generator=generator)
            features = torch.baddbmm(means[:, None], noise, roots).flatten(0, 1)
            for rows in torch.randperm(len(features), generator=generator).split(config.align_samples):
                optimizer.zero_grad()
                normed_ce(functional.linear(features[rows], *head), rows // config.align_samples, members).backward()
                optimizer.step()
            schedule.step()
        return [each.detach() for each in head]

    def erase(self, slots: list[int]) -> None:
        self.weight[slots] = self.bias[slots] = 0
        Moments(self.sums).erase(slots)


def normed_ce(logits: Tensor, labels: Tensor, members: Tensor) -> Tensor:
    """Logits are divided by the mean of their tasks' lengths. `members` is classes × tasks, of zeros and ones."""
    lengths = (logits.square() @ members).clamp(min=1e-14).sqrt().mean(1, keepdim=True)
    return functional.cross_entropy(logits / (TEMPERATURE * lengths), labels)


def _root(covariance: Tensor) -> Tensor:
    """Not Cholesky's, since relabelling an image after the network has moved can leave a scatter indefinite."""
    variances, axes = torch.linalg.eigh(covariance)
    return (axes * (variances.clamp(min=0) + LEAST_VARIANCE).sqrt()).T
