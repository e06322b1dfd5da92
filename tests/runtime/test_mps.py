"""What can be known of a Mac without one: MPS's list of kernels, its lack of float64, and its memory layout."""

import functools
import sys
import weakref
from pathlib import Path

import pytest
import torch
import torchgen
import yaml
from helpers import SUITED, TRAIN_NOTHING, labelled, learner
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from twf.engine import step
from twf.methods import METHODS
from twf.methods.twf.distill import Noise
from twf.runtime import device

NATIVE_FUNCTIONS = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"


@functools.cache
def declarations():
    return {entry["func"].split("(")[0]: entry for entry in yaml.load(NATIVE_FUNCTIONS.read_text(), yaml.CSafeLoader)}


def runs_on_mps(name):
    entry = declarations()[name]
    backends = " ".join(entry.get("dispatch", {})).replace(",", " ").split()
    if any(backend == "MPS" or backend.startswith("Composite") for backend in backends):
        return True
    if delegate := entry.get("structured_delegate"):
        return runs_on_mps(delegate)
    return not backends  # without a table, an operation is composed of others


def storages(values):
    return [each.untyped_storage() for each in tree_leaves(values) if torch.is_tensor(each)]


class Transfers(TorchFunctionMode):
    """Marks as on the device what is made on, or sent to, a `torch.device`, until `cpu()` brings it back."""

    def __init__(self):
        super().__init__()
        self.on_device = weakref.WeakSet()

    def holds(self, values):
        return any(storage in self.on_device for storage in storages(values))

    def __torch_function__(self, function, types, args=(), kwargs=None):
        out = function(*args, **kwargs or {})
        if function is torch.Tensor.cpu and self.holds(out):
            out = out.clone()
            self.on_device.discard(out.untyped_storage())
        elif any(isinstance(each, torch.device) for each in (*args, *(kwargs or {}).values())):
            if function is torch.Tensor.to and not self.holds(out):
                out = out.clone()
            self.on_device.update(storages(out))
        return out


class Recorder(TorchDispatchMode):
    """The operations that touch a tensor on the device."""

    def __init__(self, transfers):
        super().__init__()
        self.transfers, self.names, self.float64, self.channels_last = transfers, set(), set(), set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        out = operation(*args, **kwargs or {})
        with torch._C.DisableTorchFunction():
            if operation.namespace == "aten" and self.transfers.holds((args, kwargs)):
                self.transfers.on_device.update(storages(out))
                self.names.add(name := operation.name().removeprefix("aten::"))
                if any(torch.is_tensor(each) and each.dtype == torch.float64 for each in tree_leaves((args, out))):
                    self.float64.add(name)
                if name in ("native_batch_norm_backward", "convolution_backward"):
                    checked = args[1 if "norm" in name else 2]  # the input, or the weight
                    self.channels_last |= set() if checked.is_contiguous() else {name}
        return out


@pytest.fixture
def as_on_a_mac(monkeypatch):
    monkeypatch.setattr(Noise, "pools", staticmethod(lambda device: False))
    monkeypatch.setattr(step, "fuses_sgd", lambda device: True)
    layout = device.memory_format(torch.device("mps"))
    for name, module in list(sys.modules.items()):
        if name.startswith("twf.") and "memory_format" in vars(module):
            monkeypatch.setattr(module, "memory_format", lambda device: layout)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *((name, {}) for name in METHODS),
        ("twf-plus", {"backbone": "test_vit", "clip": 1, "full_rate_loss": 1}),
        ("twf-plus", {"backbone": "test_convnext"}),
        ("twf", {"backbone": "test_efficientnet"}),
        ("twf", {"backbone": "test_byobnet"}),
    ],
)
def test_mps_can_run_an_update_and_a_prediction(method, options, as_on_a_mac):
    student = learner(method, precision="float32", epochs=1, batch_size=4, **options)
    with Transfers() as transfers, Recorder(transfers) as recorded:
        for names in ("ab", "cd"):
            student.learn(labelled(names, 5))
        student.predict(labelled("a", 2)[0])
    assert "convolution" in recorded.names and ("convolution_backward" in recorded.names) != (
        method in (*TRAIN_NOTHING, *SUITED)
    )
    assert any("backward" in name for name in recorded.names) != (method in TRAIN_NOTHING)
    # Attention picks its kernel by device.
    assert [name for name in recorded.names if "_for_cpu" not in name and not runs_on_mps(name)] == []
    assert recorded.float64 == set()
    assert recorded.channels_last == set()


def test_the_list_and_the_recorder_find_what_mps_lacks():
    assert runs_on_mps("logit") and not runs_on_mps("mkldnn_rnn_layer")
    with Transfers() as transfers, Recorder(transfers) as recorded:
        there = torch.ones(2).to(torch.device("cpu")) + 1
        there.cpu().double().sin()
        there.double().cos()
    assert recorded.float64 == {"_to_copy", "cos"}


def test_only_mps_goes_without_channels_last():
    formats = [device.memory_format(torch.device(name)) for name in ("cpu", "cuda", "mps")]
    assert formats == [torch.channels_last, torch.channels_last, torch.contiguous_format]
