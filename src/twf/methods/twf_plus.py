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

    feed = Feed(memory="chosen", draws=1, sibling=True)

    @classmethod
    def defaults(cls, resnet: bool, pretrained: bool) -> dict[str, Any]:
        return {"readout": "gaussian"}

    def finish(self, task: Task) -> None:
        super().finish(task)
        rows = np.flatnonzero(task.memory["task"].numpy() == task.number)
        if len(rows) and self.config.alpha:
            logits = task.over(task.frozen_net(), task.memory.images().select(rows))
            for name, column in remember_logits(logits, task.net.live.cpu()).items():
                task.memory[name][rows] = column
