"""What can be known of a Mac without one: MPS's list of kernels, its lack of float64, and its memory layout."""

import functools
import sys
from pathlib import Path

import pytest
import torch
import torchgen
import yaml
from helpers import SUITED, TRAIN_NOTHING, labelled, learner
from stand_in_device import DEVICE, Recorder, Transfers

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
    with Transfers() as transfers, Recorder(transfers) as recorded:
        student = learner(method, device=str(DEVICE), precision="float32", epochs=1, batch_size=4, **options)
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
        there = torch.ones(2).to(DEVICE) + 1
        there.cpu().double().sin()
        there.double().cos()
    assert recorded.float64 == {"_to_copy", "cos"}


def test_only_mps_goes_without_channels_last():
    formats = [device.memory_format(torch.device(name)) for name in ("cpu", "cuda", "mps")]
    assert formats == [torch.channels_last, torch.channels_last, torch.contiguous_format]
