"""iCaRL (Rebuffi et al., 2017)."""

import numpy as np
import torch
from pydantic import PositiveInt
from torch.nn import functional

from twf.data.images import Images
from twf.data.memory import herding_order
from twf.methods.base import Batch, Feed, Method, Step, Task
from twf.nn.net import Net
from twf.settings import Options


class ICaRL(Method):
    class Config(Options):
        fewest_logits: PositiveInt = 1

    feed = Feed(memory="chosen", mixes=True)

    def begin(self, task: Task) -> None:
        self.old_classes = task.net.seen & ~task.net.current
        self.teacher = task.frozen_net().forward if self.old_classes.any() else None

    def loss(self, net: Net, new: Batch, old: tuple[Batch, ...]) -> Step:
        logits = net(new.x)
        targets = torch.zeros_like(logits).scatter_(1, new.y[:, None], 1)
        if self.teacher is not None:
            targets = torch.where(self.old_classes, self.teacher(new.x).sigmoid(), targets)
        losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        return Step({"binary": (losses * net.seen).mean(0).sum() / net.seen.sum().clamp(min=self.config.fewest_logits)})

    def choose(self, task: Task, candidates: Images, capacity: int) -> np.ndarray:
        """Rows are kept in herding order, so an old class shrinks by losing its last ones."""
        classes, net, chosen = np.unique(candidates.labels), task.frozen_net(), []
        quota = capacity // len(classes)
        for label in classes:
            rows = np.flatnonzero(candidates.labels == label)
            if task.net.current[label]:
                features = functional.normalize(task.over(net.features, candidates.select(rows)))
                rows = rows[herding_order(features, quota)]
            chosen.append(rows[:quota])
        return np.concatenate(chosen)
