"""CODA-Prompt (Smith et al., 2023)."""

from typing import cast

import torch
from pydantic import PositiveInt
from torch import Tensor

from twf.methods.base import Batch, Step, Task
from twf.methods.local import Local, require_plain_vit
from twf.nn.net import Net
from twf.nn.prompts import PrefixMixture
from twf.settings import Options, Weight


def overlap(rows: Tensor) -> Tensor:
    """How far the components are from orthonormal, summed over the blocks. `rows` is components × blocks × width."""
    with torch.autocast(rows.device.type, enabled=False):
        products = torch.einsum("mbd,nbd->bmn", rows, rows)
    return (products - torch.eye(len(rows), device=rows.device)).square().mean((1, 2)).sum()


class CodaPrompt(Local):
    class Config(Options):
        components: PositiveInt = 10  # that each update adds
        prefix_blocks: PositiveInt = 5
        prefix_length: PositiveInt = 4
        orthogonality: Weight = 0

    fixed = ("prefix_blocks", "prefix_length")

    def begin(self, task: Task) -> None:
        require_plain_vit(self, task.net)
        super().begin(task)
        task.net.adapt("prefix-mixture", "student", blocks=self.config.prefix_blocks, length=self.config.prefix_length)
        cast(PrefixMixture, task.net.student).grow(self.config.components)

    def loss(self, net: Net, new: Batch, old: tuple[Batch, ...]) -> Step:
        terms = self.local_ce(net, net.features(new.x), new)
        if self.config.orthogonality:
            tables = cast(PrefixMixture, net.student).tables()
            terms["orthogonality"] = self.config.orthogonality * sum(overlap(table()) for table in tables)
        return Step(terms)
