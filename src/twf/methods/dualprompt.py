"""DualPrompt (Wang et al., 2022)."""

from typing import cast

from pydantic import PositiveInt

from twf.methods.base import Batch, Step, Task
from twf.methods.local import Local, require_plain_vit
from twf.nn.net import Net
from twf.nn.prompts import TaskPrefixes
from twf.settings import Options, Weight


class DualPrompt(Local):
    class Config(Options):
        shared_blocks: PositiveInt = 2
        task_blocks: PositiveInt = 3
        prefix_length: PositiveInt = 5
        key_weight: Weight = 1

    fixed = ("shared_blocks", "task_blocks", "prefix_length")

    def begin(self, task: Task) -> None:
        shared, own, length = self.config.shared_blocks, self.config.task_blocks, self.config.prefix_length
        require_plain_vit(self, task.net)
        super().begin(task)
        task.net.adapt("task-prefixes", "student", shared_blocks=shared, task_blocks=own, length=length)
        cast(TaskPrefixes, task.net.student).grow()

    def loss(self, net: Net, new: Batch, old: tuple[Batch, ...]) -> Step:
        outputs, cosines = cast(TaskPrefixes, net.student).matched(net.stem(new.x))
        return Step(self.local_ce(net, outputs[-1], new) | {"keys": -self.config.key_weight * cosines.mean()})
