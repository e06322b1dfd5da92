"""Contrastive continual learning, CO²L (Cha et al., 2021)."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from twf.methods.base import Batch, Feed, Method, Step, Task
from twf.methods.losses import EXCLUDED, fit_linear, set_head
from twf.nn.net import Net
from twf.settings import Options, Positive, Settings, Weight

CLASSIFIER_DECAY = 1e-3


def _log_affinities(embeddings: Tensor, temperature: float) -> Tensor:
    """Row-wise log-softmax of pairwise similarities, without the diagonal."""
    with torch.autocast(embeddings.device.type, enabled=False):
        unit = functional.normalize(embeddings.float())
        return (unit @ unit.T / temperature).fill_diagonal_(EXCLUDED).log_softmax(1)


def contrastive(embeddings: Tensor, labels: Tensor, anchors: Tensor, temperature: float) -> Tensor:
    """Supervised contrastive loss, averaged over the rows that are `anchors`."""
    alike = (labels[:, None] == labels).fill_diagonal_(False)
    per_row = -(_log_affinities(embeddings, temperature) * alike).sum(1) / alike.sum(1)
    return (per_row * anchors).sum() / anchors.sum().clamp(min=1)


def relation_distillation(embeddings: Tensor, past: Tensor, temperature: float, past_temperature: float) -> Tensor:
    return -(_log_affinities(past, past_temperature).exp() * _log_affinities(embeddings, temperature)).sum(1).mean()


class CO2L(Method):
    class Config(Options):
        temperature: Positive = 0.5
        strength: Weight = 1
        kappa: Positive = 0.2
        past_kappa: Positive = 0.01

    feed = Feed(memory="chosen", mixes=True, views=2)

    def __init__(self, settings: Settings, config: Any, net: Net) -> None:
        super().__init__(settings, config, net)
        self.projector = nn.Sequential(nn.Linear(net.width, net.width), nn.ReLU(), nn.Linear(net.width, 128))

    def begin(self, task: Task) -> None:
        previous, projector = task.frozen_net(), copy.deepcopy(self.projector).requires_grad_(False)
        self.teacher = (lambda pixels: projector(previous.features(pixels))) if task.number else None

    def loss(self, net: Net, new: Batch, old: tuple[Batch, ...]) -> Step:
        config, embeddings, labels = self.config, self.projector(net.features(new.x)), new.y.repeat(2)
        terms = {"contrastive": contrastive(embeddings, labels, net.current[labels], config.temperature)}
        if self.teacher is not None:
            relations = relation_distillation(embeddings, self.teacher(new.x), config.kappa, config.past_kappa)
            terms["relations"] = config.strength * relations
        return Step(terms)

    def finish(self, task: Task) -> None:
        stored = task.memory.images()
        images = task.data.join(stored.select(task.memory["task"].numpy() < task.number))
        features = task.over(task.frozen_net().features, images)
        set_head(task.net, *fit_linear(features, torch.from_numpy(images.labels), CLASSIFIER_DECAY))
