"""TwF's training under the Gaussian readout, with a class-balanced memory."""

from typing import Any

import numpy as np

from twf.methods.base import Feed, Task
from twf.methods.losses import remember_logits
from twf.methods.twf import TwF
from twf.settings import Weight


class TwFPlus(TwF):
    class Config(TwF.Config):
        lambda_rep: Weight = 0
        task_conditioning: bool = False
        warm: float = 0
        seen: bool = False

    feed = Feed(memory="chosen", draws=1, sibling=True)

    @classmethod
    def defaults(cls, resnet: bool, pretrained: bool) -> dict[str, Any]:
        return {"readout": "gaussian"}

    def begin(self, task: Task) -> None:
        super().begin(task)
        if self.config.seen:
            self.among_current = False
        if self.config.warm:
            import torch

            from twf.methods.losses import fit_linear, set_head

            images = task.data.join(task.memory.images())
            features = task.over(task.frozen_net().features, images)
            set_head(task.net, *fit_linear(features, torch.from_numpy(images.labels), self.config.warm))

    def finish(self, task: Task) -> None:
        super().finish(task)
        rows = np.flatnonzero(task.memory["task"].numpy() == task.number)
        if len(rows) and self.config.alpha:
            logits = task.over(task.frozen_net(), task.memory.images().select(rows))
            for name, column in remember_logits(logits, task.net.live.cpu()).items():
                task.memory[name][rows] = column
