"""InfLoRA (Liang and Li, 2024): low-rank updates of keys and values, along inputs that earlier updates hardly had."""

import math
from typing import Any

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from twf.data.augment import draw_moves, move_images
from twf.errors import SettingsError
from twf.methods.base import Group, Task
from twf.methods.local import Local, require_plain_vit
from twf.nn.adapters import LowRank
from twf.nn.net import Net
from twf.nn.passes import batch_size
from twf.nn.transformer import is_block
from twf.settings import Options, Settings


def free_directions(moment: Tensor, used: Tensor, rank: int) -> Tensor:
    """As rows, the inputs' leading directions outside the subspace that `used` projects on. Zero if none are left."""
    leading = torch.linalg.svd(moment - used @ moment).U[:, :rank]
    return (leading - used @ leading).T


def widened(moment: Tensor, used: Tensor, share: float, first: bool) -> Tensor:
    """`used`, with the fewest directions more that hold this `share` of the moment's squared norm."""
    directions, values, _ = torch.linalg.svd(moment - used @ moment)
    left_out = values.square().flip(0).cumsum(0)  # by all but the last direction, the last two, and so on
    count = int((left_out > (1 - share) * moment.square().sum()).sum())
    added = directions[:, : max(1, count - 1) if first else count]
    return used + added @ added.T


class InfLoRA(Local):
    class Config(Options):
        rank: PositiveInt = 10
        protected: float = Field(0.95, gt=0, lt=1)  # at first; it rises towards 1
        planned_updates: PositiveInt = 10

    fixed = ("rank",)
    used: Tensor  # for each block, the projection on earlier updates' inputs

    def __init__(self, settings: Settings, config: Any, net: Net) -> None:
        super().__init__(settings, config, net)
        self.register_buffer("used", torch.empty(0))

    def begin(self, task: Task) -> None:
        net, rank = task.net, self.config.rank
        require_plain_vit(self, net)
        if rank > net.width:
            raise SettingsError(f"`rank` can be at most this backbone's width, {net.width}")
        super().begin(task)
        attention = _attentions(net)[0]
        net.adapt("low-rank", "attn.qkv", rank=rank, first_output=attention.num_heads * attention.head_dim)
        moments = self.moments(task)
        if not task.number:
            self.used = self.used.new_zeros(moments.shape)
        for layer, moment, used in zip(_low_ranks(net), moments, self.used.cpu().double(), strict=True):
            layer.down.weight.data.copy_(free_directions(moment, used, rank).float() / math.sqrt(3))

    def trained(self, net: Net) -> list[Group]:
        return [Group([layer.up for layer in _low_ranks(net)], self.settings.lr), self.head_group(net)]

    def finish(self, task: Task) -> None:
        super().finish(task)
        for layer in _low_ranks(task.net):
            layer.fold()
        planned, start = self.config.planned_updates, self.config.protected
        share = start + (1 - start) * min(task.number, planned - 1) / planned
        for moment, used in zip(self.moments(task), self.used, strict=True):
            used.copy_(widened(moment, used.cpu().double(), share, not task.number).float())

    @torch.no_grad()
    def moments(self, task: Task) -> Tensor:
        """For each block, the sum of xxᵀ over its attention's inputs, on augmented images."""
        net, data, runtime = task.frozen_net(), task.data, task.runtime
        layers, step = [each.qkv for each in _attentions(net)], batch_size(data.size, runtime.device)
        sums = torch.zeros(len(layers), net.width, net.width, device=runtime.device)

        def gather(layer: torch.nn.Module, inputs: tuple[Tensor]) -> None:
            tokens = inputs[0].flatten(0, 1).float()
            sums[layers.index(layer)].addmm_(tokens.T, tokens)  # in place, so not under autocast

        for layer in layers:
            layer.register_forward_pre_hook(gather)
        rng = np.random.default_rng([self.settings.seed, task.number, 0, 1])
        moves = torch.from_numpy(draw_moves(rng, (len(data),), self.settings)).to(runtime.device)
        starts = range(0, len(data), step)[runtime.ranks.rank :: runtime.ranks.size]
        with task.progress.task("Measuring the inputs", len(starts)) as advance, runtime.autocast():
            for rows in (slice(start, start + step) for start in starts):
                net.features(move_images(data.pixels(rows).to(runtime.device), moves[rows]))
                advance(1)
        runtime.ranks.average(sums)
        return sums.cpu().double()


def _attentions(net: Net) -> list[Any]:
    return [block.attn for block in net.student.modules() if is_block(block)]


def _low_ranks(net: Net) -> list[LowRank]:
    return [each.qkv for each in _attentions(net)]
