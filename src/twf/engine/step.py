"""One training step: loss, backward, update and memory writes, all on the device."""

import warnings

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from twf.engine.sources import Source
from twf.methods.base import Batch, Group, Method, Step
from twf.nn.net import Net
from twf.runtime.device import Runtime
from twf.settings import Settings


class Objective(nn.Module):
    """Net and method as the one module that DDP wraps."""

    def __init__(self, net: Net, method: Method) -> None:
        super().__init__()
        self.net, self.method = net, method

    def changing(self) -> nn.Module:
        return nn.ModuleDict({"student": self.net.student, "head": self.net.head, "method": self.method})

    def forward(self, new: Batch, old: tuple[Batch, ...]) -> tuple[Tensor, Step]:
        step = self.method.loss(self.net, new, old)
        return torch.stack([term.float() for term in step.terms.values()]).sum(), step


def fuses_sgd(device: torch.device) -> bool:
    """On a CPU the fused kernel first copies each channels-last gradient, which takes longer than the update."""
    return device.type != "cpu"


class TrainingStep:
    """Reads its inputs from tensors that stay in place, and never waits for the device."""

    def __init__(self, objective: Objective, groups: list[Group], source: Source, runtime: Runtime) -> None:
        settings, feed, device = objective.method.settings, objective.method.feed, runtime.device
        self.objective, self.source, self.runtime, self.clip = objective, source, runtime, settings.clip
        self.writes = feed.memory == "reservoir" and settings.memory > 0
        self.forward: nn.Module = objective
        if runtime.ranks.size > 1:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):  # torch 2.11 has only this name
                self.forward = DistributedDataParallel(
                    objective, broadcast_buffers=False, static_graph=True, gradient_as_bucket_view=True
                )
        self.optimizers = _optimizers(groups, settings, device)
        self.groups = [group for optimizer in self.optimizers for group in optimizer.param_groups]
        self.backbone = [parameter for parameter in objective.net.student.parameters() if parameter.requires_grad]
        self.paced = [group["lr"] for group in self.groups if set(group["params"]) <= set(self.backbone)]
        asked = (parameter for group in groups if group.clipped for parameter in group.parameters)
        self.clipped = list(dict.fromkeys([*self.backbone, *asked]))
        self.totals: dict[str, Tensor] = {}

    def set_rates(self, factor: float) -> None:
        for group in self.groups:
            group["lr"].fill_(group["full_lr"] * factor)

    def __call__(self, replay: bool) -> None:
        fresh, new, old = self.source.batches(replay)
        with self.runtime.autocast():
            loss, step = self.forward(new, old)
        loss.backward()
        if self.clip and self.clipped:
            nn.utils.clip_grad_norm_(self.clipped, self.clip)
        if step.pace is not None:
            self.runtime.ranks.average(step.pace)
            for rate in self.paced:
                rate.mul_(step.pace)
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        for name, value in {"loss": loss, **step.terms, **step.watch}.items():
            if name not in self.totals:
                self.totals[name] = torch.zeros((), device=loss.device)
            self.totals[name] += value.detach()
        if self.writes:
            remembered = {name: self.runtime.ranks.gather(column.detach()) for name, column in step.remember.items()}
            self.source.write({**fresh, **remembered})


def _optimizers(groups: list[Group], settings: Settings, device: torch.device) -> list[torch.optim.Optimizer]:
    main, plain = (
        [
            {"params": group.parameters, "lr": torch.tensor(group.lr, device=device), "full_lr": group.lr}
            for group in groups
            if group.plain_sgd == wanted
        ]
        for wanted in (False, True)
    )
    optimizers: list[torch.optim.Optimizer] = []
    decay, fused = settings.weight_decay, fuses_sgd(device)
    if main and settings.optimizer == "adamw":
        optimizers.append(torch.optim.AdamW(main, weight_decay=decay, fused=True, capturable=device.type == "cuda"))
    elif main:
        optimizers.append(torch.optim.SGD(main, momentum=settings.momentum, weight_decay=decay, fused=fused))
    return [*optimizers, torch.optim.SGD(plain, fused=fused)] if plain else optimizers
