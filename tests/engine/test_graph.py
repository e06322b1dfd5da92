import contextlib
from unittest.mock import MagicMock

import pytest
import torch
from helpers import TRAIN_NOTHING, differences, taught
from own_methods import Cached
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from twf.engine import sources, step, train
from twf.methods import METHODS
from twf.methods.twf.distill import Noise

WAITS_FOR_THE_DEVICE = ("_local_scalar_dense", "nonzero", "unique", "masked_select", "lift_fresh")


class RecordedGraph(TorchDispatchMode):
    """A CUDA graph's rules on a CPU: a replay repeats the captured operations on the same tensors, and no Python."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.operations, self.just_ran = [], True

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert not any(name in operation.name() for name in WAITS_FOR_THE_DEVICE), operation
        out = operation(*args, **kwargs or {})
        if operation.namespace == "aten" and not operation.is_view:
            self.operations.append((operation, args, kwargs or {}, out))
        return out

    def replay(self):
        if self.just_ran:  # unlike a real capture, recording ran the step
            self.just_ran = False
            return
        RecordedGraph.replays += 1
        with torch.no_grad():
            for operation, args, kwargs, out in self.operations:
                for kept, fresh in zip(tree_leaves(out), tree_leaves(operation(*args, **kwargs)), strict=True):
                    if isinstance(kept, torch.Tensor) and kept is not fresh:
                        kept.data.copy_(fresh)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *((name, {}) for name in METHODS if name not in TRAIN_NOTHING),
        ("coda-prompt", {"orthogonality": 0.1}),
        ("twf-plus", {"optimizer": "adamw", "full_rate_loss": 5, "resident": False}),
        (Cached, {"backbone": "test_vit", "kind": "low-rank", "shift": 0}),
    ],
)
def test_a_replayed_graph_trains_as_eager_steps_do(method, options, monkeypatch):
    options, resident = (
        {key: value for key, value in options.items() if key != "resident"},
        options.get("resident", True),
    )
    monkeypatch.setattr(Noise, "pools", staticmethod(lambda device: False))
    monkeypatch.setattr(step, "fuses_sgd", lambda device: True)
    eager = taught("ab", "cd", method=method, epochs=3, precision="float32", **options)
    monkeypatch.setattr(train, "captures_graphs", lambda task: True)
    monkeypatch.setattr(sources, "stays_on_device", lambda data, device: resident)
    stand_ins = {"CUDAGraph": RecordedGraph, "graph": lambda graph: graph, "stream": contextlib.nullcontext}
    for name, stand_in in {**stand_ins, "Stream": MagicMock(), "current_stream": MagicMock()}.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(RecordedGraph, "replays", 0)
    assert differences(eager, taught("ab", "cd", method=method, epochs=3, precision="float32", **options)) == []
    assert RecordedGraph.replays >= (4 if method == "ranpac" else 8)  # it trains only once
