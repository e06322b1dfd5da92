"""A GPU's faults, acted out on a CPU."""

import contextlib
from unittest.mock import MagicMock

import pytest
import torch
from helpers import differences, taught

from twf.engine import step, train
from twf.errors import SettingsError
from twf.runtime import ranks
from twf.runtime.device import choose_runtime


@pytest.fixture
def old_gpu(monkeypatch):
    """It is available and holds tensors, but runs no kernel."""
    empty, ones = torch.empty, torch.ones

    def fill(*size, device=None):
        if "cuda" in str(device):
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return ones(*size, device=device)

    def allocate(*size, device=None):
        return MagicMock(device=torch.device(device)) if "cuda" in str(device) else empty(*size, device=device)

    monkeypatch.setattr(torch, "ones", fill)
    monkeypatch.setattr(torch, "empty", allocate)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)


def test_a_gpu_without_kernels_is_passed_over_or_refused(old_gpu):
    with pytest.warns(UserWarning, match="cannot use this GPU.*no kernel image"):
        assert choose_runtime("auto", "float32").device.type == "cpu"
    with pytest.raises(SettingsError, match=r"'cuda' is not available.*no kernel image"):
        choose_runtime("cuda", "float32")


def test_ranks_on_a_gpu_without_kernels_join_on_the_cpu(old_gpu, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "0")
    monkeypatch.setattr(ranks, "dist", MagicMock())
    with pytest.warns(UserWarning, match="cannot use this GPU"), ranks.joined():
        assert ranks.dist.init_process_group.call_args.args == ("gloo",)


def test_a_step_that_cannot_be_captured_runs_eagerly_and_once(monkeypatch):
    eager = taught("ab", "cd", epochs=3, precision="float32")
    real_step, streams, captures, capturing = step.TrainingStep.__call__, ["default"], [], []

    @contextlib.contextmanager
    def stream(chosen):
        before, streams[0] = streams[0], chosen
        try:
            yield
        finally:
            streams[0] = before

    @contextlib.contextmanager
    def graph(_):
        streams[0] = "capture"  # as in torch, a failure does not undo this
        captures.append(True)
        capturing.append(True)
        yield

    def fails_in_backward(self, replay):
        if not capturing:
            return real_step(self, replay)
        capturing.clear()
        for parameter in self.objective.parameters():
            if parameter.requires_grad:
                parameter.grad = torch.ones_like(parameter)  # memory that no kernel wrote
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing")

    class Stream(str):
        def wait_stream(self, other):
            pass

    generator = MagicMock()
    stand_ins = {"CUDAGraph": object, "graph": graph, "stream": stream, "Stream": Stream, "current_device": lambda: 0}
    stand_ins |= {"current_stream": lambda: Stream(streams[0]), "default_generators": [generator]}
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(train, "captures_graphs", lambda task: True)
    monkeypatch.setattr(step.TrainingStep, "__call__", fails_in_backward)
    assert differences(eager, taught("ab", "cd", epochs=3, precision="float32")) == []
    assert len(captures) == generator.graphsafe_set_state.call_count == 2  # one try in each update
    assert streams == ["default"]
