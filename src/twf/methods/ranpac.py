"""RanPAC (McDonnell et al., 2023): an adapter trained in the first update, under the readout `random-ridge`."""

from typing import Any, Literal

import torch
from pydantic import PositiveInt
from torch import nn
from torch.nn import functional

from twf.errors import SettingsError
from twf.methods.base import Batch, Group, Step, Task
from twf.methods.local import Local, require_plain_vit
from twf.methods.losses import masked_ce
from twf.nn.net import Net
from twf.settings import Options, Settings


class RanPAC(Local):
    class Config(Options):
        adapter: bool | Literal["auto"] = "auto"  # on a plain ViT
        adapter_width: PositiveInt = 64

    fixed = ("adapter", "adapter_width")

    def __init__(self, settings: Settings, config: Any, net: Net) -> None:
        super().__init__(settings, config, net)
        self.sigma = nn.Parameter(torch.tensor(1.0))

    @classmethod
    def leaves_network(cls, config: Any) -> bool:
        return not config.adapter

    def begin(self, task: Task) -> None:
        net, wanted = task.net, self.config.adapter
        if self.settings.readout in ("head", "aligned"):
            raise SettingsError("ranpac keeps no head, so it needs a readout such as `readout=random-ridge`")
        self.adapts = not task.number and (net.is_plain_vit if wanted == "auto" else wanted)
        if self.adapts:
            require_plain_vit(self, net, ", or `adapter=false`")
            super().begin(task)
            net.adapt("block-adapter", "block", width=self.config.adapter_width)

    def trained(self, net: Net) -> list[Group]:
        return super().trained(net) if self.adapts else []

    def head_group(self, net: Net) -> Group:
        return Group([net.head.weight, self.sigma], self.settings.head_lr)

    def loss(self, net: Net, new: Batch, old: tuple[Batch, ...]) -> Step:
        cosines = functional.cosine_similarity(net.features(new.x)[:, None], net.head.weight, dim=2)
        return Step({"new": masked_ce(self.sigma * cosines, new.y, net.current)})

    def finish(self, task: Task) -> None:
        """The head has served only to train the adapter."""
        task.net.head.weight.data.zero_()
