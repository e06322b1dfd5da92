"""Logits that are kept with the memory's rows, for a later step to match."""

from collections.abc import Mapping

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from twf.methods.base import Task
from twf.nn.net import Net
from twf.settings import Options


class StoredLogitOptions(Options):
    fewest_logits: PositiveInt = 1
    late_logits: bool = False


def logit_columns(net: Net) -> dict[str, Tensor]:
    return {"logits": torch.zeros(len(net.live)), "existed": torch.zeros(len(net.live), dtype=torch.bool)}


def remember_logits(logits: Tensor, live: Tensor, late: bool = False) -> dict[str, Tensor]:
    """If they come `late`, none counts until `store_final_logits`."""
    return {"logits": logits, "existed": (torch.zeros_like(live) if late else live).expand_as(logits)}


def store_final_logits(task: Task) -> None:
    """For the update's own rows, those of the trained network."""
    rows = np.flatnonzero(task.memory["task"].numpy() == task.number)
    if len(rows):
        logits = task.over(task.frozen_net(), task.memory.images().select(rows))
        for name, column in remember_logits(logits, task.net.live.cpu()).items():
            task.memory[name][torch.from_numpy(rows)] = column


def logit_mse(logits: Tensor, kept: Mapping[str, Tensor], fewest: int = 1) -> Tensor:
    """Averaged over the logits that existed when each row was stored, or over `fewest` if that is more."""
    existed = kept["existed"]
    return (((logits - kept["logits"]).square() * existed).sum(1) / existed.sum(1).clamp(min=fewest)).mean()
