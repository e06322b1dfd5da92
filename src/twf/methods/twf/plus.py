"""TwF's training from a fitted head, under the Gaussian readout, with a class-balanced memory."""

from typing import Any

import numpy as np
import torch

from twf.data.memory import balanced_choice
from twf.errors import SettingsError
from twf.methods.base import Batch, Feed, Group, Step, Task
from twf.methods.losses import fit_linear, set_head
from twf.methods.twf.method import TwF
from twf.nn.net import Net
from twf.nn.tokens import reads_class_token, thinned
from twf.settings import Count, Share, Weight

WARM_UP_DECAY = 0.05
WARM_UP_IMAGES_PER_CLASS = 32
WITNESSES = 2  # stored images of each old class


class TwFPlus(TwF):
    class Config(TwF.Config):
        alpha: Weight = 0
        lambda_rep: Weight = 0
        task_conditioning: bool = False
        full_rate_loss: Weight = 0
        full_rate_steps: Count = 0
        slow_returns: bool = False
        kept_change: Share = 1
        kept_patches: Share = 1

    feed = Feed(memory="chosen", draws=1, pixels=False)

    @classmethod
    def needs_sibling(cls, config: Any) -> bool:
        return bool(config.lambda_fp)

    def trained(self, net: Net) -> list[Group]:
        backbone, *others = super().trained(net)
        return [backbone._replace(lr=backbone.lr * self.slowing), *others] if self.kept_change else []

    def begin(self, task: Task) -> None:
        """A random head's first gradients would bend good features; a fitted one asks only for what they lack."""
        net, config = task.net, self.config
        if config.lambda_fp and net.sibling is None:
            raise SettingsError("this model has no sibling to distil from, since its first update had `lambda_fp=0`")
        super().begin(task)
        self.among_current &= not len(task.memory)  # with replay, new classes can be told from all old ones
        # Adam's steps add up like a random walk, so a long update would wander further from the pretraining.
        steps = self.settings.steps_for(len(task.data))
        self.slowing = min(1, (config.full_rate_steps or steps) / steps) ** 0.5
        self.slowing *= _new_share(task) if config.slow_returns else 1  # and so would many small ones
        # With no sibling to fall back on, the student may move only as far as stored images can show where to.
        self.kept_change = config.kept_change * (1 if net.sibling is not None else _witnessed(task))
        self.thins = (
            config.kept_patches < 1 and not config.lambda_fp and len(net.trunk) and reads_class_token(net.student)
        )
        self.start = [weight.detach().clone() for weight in net.student.parameters()] if self.kept_change < 1 else []
        if not self.kept_change:
            return
        images = task.data.join(task.witnesses)
        most = WARM_UP_IMAGES_PER_CLASS * len(np.unique(images.labels))
        images = images.select(balanced_choice(images.labels, images.ids, most))
        features = task.features(images)
        set_head(task.net, *fit_linear(features, torch.from_numpy(images.labels), WARM_UP_DECAY))

    def loss(self, net: Net, new: Batch, old: tuple[Batch, ...]) -> Step:
        if self.thins:
            prefix, share = net.student.prefix_tokens, self.config.kept_patches
            new, *thin = (batch._replace(x=thinned(net.stem(batch.x), prefix, share)) for batch in (new, *old))
            old = tuple(thin)
        # Adam takes full steps even where there is little to learn, and those wear good features down.
        step, full = super().loss(net, new, old), self.config.full_rate_loss
        return step._replace(pace=(step.terms["new"].detach() / full).clamp(max=1)) if full else step

    def finish(self, task: Task) -> None:
        for weight, start in zip(task.net.student.parameters(), self.start, strict=False):
            weight.data.lerp_(start, 1 - self.kept_change)
        super().finish(task)


def _new_share(task: Task) -> float:
    """The update's images, as a share of all that are at hand for its classes."""
    stored = task.memory.images()
    earlier = np.isin(stored.labels, task.data.labels) & ~np.isin(stored.ids, task.data.ids)
    return len(task.data) / (len(task.data) + int(earlier.sum()))


def _witnessed(task: Task) -> float:
    """From 0, if the memory shows no old class, to 1."""
    if not task.number:
        return 1
    stored = torch.bincount(task.memory["label"], minlength=len(task.net.seen))
    old = (task.net.seen & ~task.net.current).cpu() | (stored > 0)
    return float(stored[old].clamp(max=WITNESSES).sum() / (WITNESSES * old.sum()).clamp(min=1))
