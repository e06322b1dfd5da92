"""Losses and fits that several methods share."""

import torch
from torch import Tensor
from torch.nn import functional

from twf.methods.base import Batch
from twf.nn.net import Net

MOST_FITTED_LOGITS = 2**24
EXCLUDED = -1e9  # finite, so that a zero target times an excluded logit is zero


def masked_ce(logits: Tensor, labels: Tensor, classes: Tensor) -> Tensor:
    """Cross-entropy among the `classes` that are true."""
    return functional.cross_entropy(logits.masked_fill(~classes, EXCLUDED), labels)


def forward_together(net: Net, *batches: Batch) -> tuple[Tensor, ...]:
    """One forward pass; each batch's logits."""
    return net(torch.cat([batch.x for batch in batches])).chunk(len(batches))


def fit_linear(features: Tensor, labels: Tensor, decay: float) -> tuple[Tensor, Tensor, Tensor]:
    """A classifier with balanced classes: the classes present, weights and biases."""
    classes, targets, counts = labels.unique(return_inverse=True, return_counts=True)
    centre = features.mean(0)
    scale = (features - centre).square().mean().sqrt().clamp(min=1e-6)
    x = (features - centre) / scale
    fit = _logistic if len(x) * len(classes) <= MOST_FITTED_LOGITS else _discriminant
    weight, bias = fit(x, targets, counts, decay)
    return classes, weight / scale, bias - weight / scale @ centre


def _discriminant(x: Tensor, targets: Tensor, counts: Tensor, decay: float) -> tuple[Tensor, Tensor]:
    """In closed form, for where a table of every image's logits would be too large."""
    means = x.new_zeros(len(counts), x.shape[1]).index_add_(0, targets, x) / counts[:, None]
    weight = torch.linalg.solve(x.T @ x / len(x) + (1 + decay) * torch.eye(x.shape[1]), means.T).T
    return weight, -(weight * means).sum(1) / 2


def _logistic(x: Tensor, targets: Tensor, counts: Tensor, decay: float) -> tuple[Tensor, Tensor]:
    weight = torch.zeros(len(counts), x.shape[1], requires_grad=True)
    bias = torch.zeros(len(counts), requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=200, history_size=10, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimizer.zero_grad()
        loss = functional.cross_entropy(x @ weight.T + bias, targets, 1 / counts) + decay * weight.square().sum()
        loss.backward()
        return loss.detach()

    optimizer.step(closure)
    return weight.detach(), bias.detach()


@torch.no_grad()
def set_head(net: Net, classes: Tensor, weight: Tensor, bias: Tensor) -> None:
    device = net.head.weight.device
    net.head.weight[classes.to(device)], net.head.bias[classes.to(device)] = weight.to(device), bias.to(device)
