"""No feature mixes tensors of the host and the device, which only a GPU would otherwise show."""

import pytest
import torch
from helpers import TINY, VIT, labelled, learner, pictures, write_splits
from stand_in_device import DEVICE, Recorder, Transfers

import twf
from twf.engine import sources
from twf.methods.defaults import DEEP_AND_GENTLE, ONE_NETWORK
from twf.runtime import device

LIKE_THE_DEFAULT = VIT | DEEP_AND_GENTLE | ONE_NETWORK | {"trained_stages": 2, "epochs": 1, "stored_quality": 90}


@pytest.fixture(autouse=True)
def on_a_device(monkeypatch):
    monkeypatch.setattr(device, "_choose_device", lambda name: DEVICE)
    with Transfers() as transfers, Recorder(transfers) as recorded:
        yield
    assert recorded.names


def test_the_stand_in_objects_where_a_gpu_would():
    there, here = torch.arange(2, device=DEVICE) + 0, torch.arange(2)
    assert (there.device, there.cpu().device, there[here].device) == (DEVICE, here.device, DEVICE)
    assert (there * here[1]).cpu().numpy().tolist() == [0, 1]
    for mixing in (lambda: there + here, lambda: here[there], lambda: torch.cat([here, there])):
        with pytest.raises((RuntimeError, TypeError)):
            mixing()
    with pytest.raises(TypeError, match="NumPy"):
        there.numpy()


@pytest.mark.parametrize("options", [LIKE_THE_DEFAULT, {"method": "twf", "epochs": 1}], ids=["default", "twf"])
def test_the_weekly_loop(options, tmp_path):
    path, student, (images, names) = tmp_path / "model", learner(**options), labelled("abcd", 2, seed=1)
    student.learn(labelled("ab"))
    student.save(path)
    assert twf.Workspace(path).update(labelled("cd"), validation=(images, names)).new_classes == ["c", "d"]
    assert twf.Workspace(path).update((pictures("a", 1, seed=2), ["a"])).images == 1
    student = twf.load(path)
    assert student.model.net.mean.device == DEVICE
    assert student.evaluate(images, names).images == len(student.embed(images)) == len(twf.sort(path, images)) == 8
    assert twf.explain(path, images[0]).label == student.predict(images[0], unknown=False)[0].label
    assert twf.audit(path).images > twf.audit(images, names, **TINY).images
    assert student.module()(torch.from_numpy(images))[0].shape == (8, 4)
    twf.forget(path, "d")
    twf.copy(path, tmp_path / "copy", images=False)
    twf.rebuild(path)
    assert twf.load(path).classes == twf.load(tmp_path / "copy").classes == ["a", "b", "c"]


@pytest.mark.parametrize("resident", [True, False])
def test_pretraining_and_benchmarks(resident, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "stays_on_device", lambda data, device: resident)
    data, weights = write_splits(tmp_path / "data", "abcd", 4, 2), tmp_path / "weights.safetensors"
    twf.pretrain(data, weights, "test_resnet", image_size=32, epochs=2, batch_size=8)
    options = TINY | {"pretrained": True, "weights": weights, "tasks": 2, "drift": True, "epochs": 1}
    runs = twf.benchmark(data, tmp_path / "runs", ["twf", "simplecil"], **options)
    assert [len(run["class_il"]["matrix"]) for run in runs] == [2, 2]
