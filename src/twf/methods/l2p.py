"""Learning to Prompt (Wang et al., 2022)."""

from typing import cast

from pydantic import PositiveInt

from twf.errors import SettingsError
from twf.methods.base import Batch, Step, Task
from twf.methods.local import Local, require_plain_vit
from twf.nn.net import Net
from twf.nn.prompts import PromptPool
from twf.settings import Options, Weight


class L2P(Local):
    class Config(Options):
        prompts: PositiveInt = 10
        chosen_prompts: PositiveInt = 5
        prompt_length: PositiveInt = 5
        key_weight: Weight = 0.1

    fixed = ("prompts", "chosen_prompts", "prompt_length")

    def begin(self, task: Task) -> None:
        prompts, chosen, length = self.config.prompts, self.config.chosen_prompts, self.config.prompt_length
        require_plain_vit(self, task.net)
        if chosen > prompts:
            raise SettingsError(f"`chosen_prompts` can be at most the {prompts} `prompts`")
        super().begin(task)
        task.net.adapt("prompt-pool", "student", prompts=prompts, length=length, chosen=chosen)

    def loss(self, net: Net, new: Batch, old: tuple[Batch, ...]) -> Step:
        outputs, cosines = cast(PromptPool, net.student).matched(net.stem(new.x))
        return Step(self.local_ce(net, outputs[-1], new) | {"keys": -self.config.key_weight * cosines.sum(1).mean()})
