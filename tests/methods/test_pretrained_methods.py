"""The methods for pretrained ViTs, as a user meets them."""

import functools

import numpy as np
import pytest
import torch
from helpers import (
    NEED_A_VIT,
    NEED_TWO_CLASSES,
    TINY,
    Listener,
    differences,
    labelled,
    learner,
    taught,
    tensors,
    write_splits,
)
from numpy_vit import small_vit

import twf
from twf.engine import checkpoint
from twf.errors import DataError, SettingsError

ALL = ("simplecil", "fecam", "ranpac", *NEED_TWO_CLASSES)
IMAGES = labelled("abcd", 2, seed=1)[0]
OPTIONS = {"backbone": small_vit, "precision": "float32", "memory": 0, "crop_area": 0.9, "flip": False}
OPTIONS |= {"epochs": 4, "lr": 3e-3, "head_lr": 0.05}
OWN = {"slca": {"lr": 1e-4, "head_lr": 0.01}, "l2p": {"epochs": 8}}


@functools.cache
def student_of(method):
    return taught("ab", "cd", method=method, **OPTIONS | OWN.get(method, {}))


@pytest.fixture
def saved(method, tmp_path):
    student_of(method).save(tmp_path / "model")
    return tmp_path / "model"


def load(path, **options):
    return twf.load(path, backbone=small_vit, device="cpu", precision="float32", **options)


def chances(student, images=IMAGES):
    with torch.no_grad():
        return student.module()(torch.from_numpy(images))[0]


@pytest.mark.parametrize("method", ALL)
class TestEach:
    def test_it_tells_each_updates_classes_apart_without_storing_images(self, method):
        student = student_of(method)
        got = chances(student)
        assert got[:4, :2].argmax(1).tolist() == got[4:, 2:].argmax(1).tolist() == [0, 0, 1, 1]
        assert method in NEED_A_VIT or got.argmax(1).tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
        assert not len(student.stored()[0]) and twf.Learner(method).recipe().settings.memory == 0

    def test_no_answer_depends_on_the_rest_of_its_batch(self, method):
        student, images = student_of(method), labelled("abcdefgh", 1, seed=1)[0]
        together, order = chances(student, images), np.array([5, 0, 0, 0, 0, 7, 2])
        torch.testing.assert_close(torch.cat([chances(student, image[None]) for image in images]), together)
        torch.testing.assert_close(chances(student, images[order]), together[order])

    def test_it_is_loaded_for_prediction_and_rolled_back(self, method, saved):
        assert torch.equal(chances(load(saved, predict_only=True)), chances(student_of(method)))
        student = load(saved)
        student.learn(labelled({"a": 3, "e": 9}, seed=2))
        student.save(saved)
        twf.rollback(saved)
        assert differences(load(saved), student_of(method)) == []

    def test_a_class_is_forgotten_and_learned_again(self, method, saved):
        twf.forget(saved, ["b"])
        student, kept = load(saved), chances(student_of(method))[:, [0, 2, 3]]
        assert student.classes == list("acd")
        if method != "ranpac":  # whose other classes are fitted anew
            torch.testing.assert_close(chances(student), kept / kept.sum(1, keepdim=True), atol=1e-4, rtol=0)
        student.learn(labelled("ab"))
        assert chances(student)[:4, [0, 3]].argmax(1).tolist() == [0, 0, 1, 1]

    def test_an_update_of_one_class_is_learned_or_refused(self, method, saved):
        student = load(saved)
        if method in NEED_TWO_CLASSES:
            with pytest.raises(DataError, match="two or more"):
                student.learn(labelled("e"))
            assert differences(student, student_of(method)) == []
        else:
            student.learn(labelled("e"))
            assert student.evaluate(labelled("abcde", 3, seed=1)).accuracy == 1

    def test_it_is_explained(self, method):
        heat = twf.explain(student_of(method), IMAGES[0]).heatmap
        assert heat.max() == 1 and heat.min() >= 0

    def test_it_learns_in_bfloat16(self, method):
        student = taught("ab", method=method, **OPTIONS | {"precision": "bfloat16", "epochs": 2})
        assert student.evaluate(labelled("ab", 3, seed=1)).accuracy == 1

    @pytest.mark.slow
    def test_it_is_exported(self, method, tmp_path):
        import onnxruntime

        twf.export(student_of(method), tmp_path / "model.onnx")
        got, _ = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"images": IMAGES})
        answers = student_of(method).predict(IMAGES, top=4)
        np.testing.assert_allclose(got, [[each.top[name] for name in "abcd"] for each in answers], atol=1e-4)


@pytest.mark.parametrize("method", ["slca", "dualprompt", "inflora"])
def test_an_interrupted_update_resumes(method, saved, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_WORTH_SAVING", 0)
    unbroken, broken = load(saved, epochs=2), load(saved, epochs=2, progress=Listener(stop_at=1))
    unbroken.learn(labelled("ef", 4))
    with pytest.raises(KeyboardInterrupt):
        broken.learn(labelled("ef", 4), resume_file=tmp_path / "resume")
    broken.progress = Listener()
    broken.learn(labelled("ef", 4), resume_file=tmp_path / "resume")
    assert broken.progress.epochs == [1] and differences(unbroken, broken) == []


@pytest.mark.parametrize("method", ["ranpac", "l2p", "dualprompt", "coda-prompt"])
def test_the_pretrained_weights_stay(method):
    net = student_of(method).model.net
    added, pretrained = set(net.added_parameters()), list(small_vit().parameters())
    rest = [each for each in net.student.parameters() if each not in added]
    assert len(rest) == len(pretrained) and all(any(map(each.equal, pretrained)) for each in rest)


def test_ranpac_trains_its_adapter_once_or_never():
    changed = differences(taught("ab", method="ranpac", **OPTIONS), student_of("ranpac"))
    assert not [name for name in changed if name.startswith("student/")]
    for options in (OPTIONS | {"adapter": "false"}, {"backbone": "test_resnet"}):
        student = taught("a", "bc", method="ranpac", progress=Listener(), **options)
        assert not student.model.net.adaptations and not student.progress.epochs
        assert student.evaluate(labelled("abc", 3, seed=1)).accuracy == 1


@pytest.mark.parametrize("method", NEED_A_VIT)
@pytest.mark.parametrize(
    "options",
    [{"backbone": "test_vit3", "trained_stages": 4}, {"backbone": "test_vit4", "reserve_classes": 4}],
    ids=str,
)
def test_other_poolings_and_a_frozen_trunk(method, options):
    student = taught("ab", method=method, count=4, epochs=1, precision="float32", **options)
    before = tensors(student)
    student.learn(labelled("cd", 4))
    assert any(name.startswith("student/") for name in differences(before, student))
    assert chances(student).isfinite().all()


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        *((method, {"backbone": "test_resnet"}, "plain ViTs, and test_resnet is not") for method in NEED_A_VIT),
        ("ranpac", {"backbone": "test_resnet", "adapter": True}, "`adapter=false`"),
        ("dualprompt", {"trained_stages": 2}, "in 5 blocks, and the trained stages have 2"),
        ("l2p", {"prompts": 4}, "`chosen_prompts`"),
        ("coda-prompt", {"components": 65}, "`components`"),
        ("inflora", {"rank": 65}, "`rank`"),
        ("simplecil", {"readout": "aligned"}, "trains no head"),
    ],
)
def test_what_cannot_work_is_refused(method, options, message):
    with pytest.raises(SettingsError, match=message):
        learner(method, **options).learn(labelled("ab", 2))


def test_ranpac_has_no_head_to_read():
    with pytest.raises(SettingsError, match="keeps no head"):
        twf.Learner("ranpac", "test_vit", pretrained=False, image_size=32, readout="head").learn(labelled("ab", 2))


def test_all_run_in_a_benchmark_and_those_that_train_nothing_from_cached_features(tmp_path):
    data, grid = write_splits(tmp_path / "data", "abcd", 4, 2), {"adapter": [True, False], "projections": [300]}
    options = TINY | {"backbone": "test_vit", "epochs": 1, "memory": 0}
    results = twf.benchmark(data, tmp_path / "out", ALL, tasks=2, grid=grid, **options)
    cached = [(run["method"], run["config"].get("adapter")) for run in results if run["feature_seconds"]]
    assert len(results) == 9 and cached == [("simplecil", None), ("fecam", None), ("ranpac", False)]
