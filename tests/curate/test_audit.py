import io

import numpy as np
import pytest
import torch
from helpers import TINY, TINY_FLAGS, labelled, pictures, taught, write_splits
from PIL import Image

import twf
from twf.data.images import public_id
from twf.readouts.crosscheck import Verdicts, _left_out_distances, cross_check
from twf.readouts.statistics import Statistics

FLAGS = [flag for flag in TINY_FLAGS if flag not in ("--batch-size", "8")]


def blobs(classes, count, spread=1.0):
    generator, labels = torch.Generator().manual_seed(0), torch.arange(classes).repeat_interleave(count)
    centres = torch.randn(classes, 24, generator=generator)
    return centres[labels] + spread * torch.randn(len(labels), 24, generator=generator), labels


def test_leaving_an_image_out_equals_fitting_without_it():
    (features, labels), widths = blobs(3, 200), {"student.features": 24}
    features[0] += 3  # far off, so that it matters
    classes, distances = _left_out_distances(features, labels, torch.ones(600, dtype=torch.bool), widths, 0.01)
    rest = Statistics.empty(widths).grown(3).added(features[1:], labels[1:])
    wanted = rest.distances(features[:1], 0.01)[0, :-1] / (1 + 1 / rest.counts)
    assert torch.allclose(distances[0], wanted[classes[0]], rtol=0.01)


@pytest.mark.parametrize("classes", [2, 30])
def test_wrong_labels_are_found_with_the_right_one_and_clean_ones_are_not(classes):
    features, truth = blobs(classes, 40, 0.7)
    labels, wrong = truth.clone(), list(range(0, len(truth), 10))
    labels[wrong] = (labels[wrong] + 1) % classes
    verdicts = cross_check({"student.features": features}, labels * 7)
    assert sorted(verdicts.suspects()) == wrong
    assert torch.equal(verdicts.rival[wrong], truth[wrong] * 7)
    assert cross_check({"student.features": features}, truth).suspects() == []


@pytest.mark.parametrize("counts", [{"a": 1}, {"a": 6}, {"a": 1, "b": 1}, {"a": 9, "b": 1, "c": 2}])
def test_too_few_images_to_judge_raise_no_doubt(counts):
    with torch.inference_mode():  # as a caller may have it
        found = twf.audit(*labelled(counts), **TINY)
    assert (found.images, found.suspects, found.twins) == (sum(counts.values()), [], [])


def test_an_audit_finds_each_kind_of_fault(tmp_path, command):
    rng, data = np.random.default_rng(0), write_splits(tmp_path / "data", "abc", train=20)
    (data / "train/a/003.png").rename(data / "train/b/misfiled.png")
    Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(data / "train/c/junk.png")
    (data / "train/c/broken.png").write_bytes(b"no image")
    (data / "train/c again").mkdir()
    for index, image in enumerate(pictures("c", 20, seed=5)):
        Image.fromarray(image).save(data / f"train/c again/{index}.png")
    found = command("audit", data, *FLAGS, "--json").json
    assert [found["suspects"][0][key] for key in ("path", "label", "suggestion")] == [
        str(data / "train/b/misfiled.png"),
        "b",
        "a",
    ]
    assert found["strays"][0]["path"] == str(data / "train/c/junk.png")
    assert [(each["first"], each["second"]) for each in found["twins"]] == [("c", "c again")]
    assert list(found["unreadable"]) == [str(data / "train/c/broken.png")]
    assert "misfiled.png" in command("audit", data, *FLAGS).out


def test_copies_are_found_across_splits():
    rng = np.random.default_rng(0)
    photos = [Image.fromarray(each).resize((96, 96)) for each in rng.integers(0, 256, (24, 6, 6, 3), np.uint8)]
    photos[5].resize((60, 60)).save(copy := io.BytesIO(), "JPEG", quality=70)
    splits = {"train": (photos[:20], list("ab") * 10), "test": ([*photos[20:], copy.getvalue()], list("ababa"))}
    (group,) = twf.audit(splits, **TINY).duplicates
    assert (group.labels, group.splits) == (["b", "a"], ["train", "test"])


def test_a_models_stored_images_are_audited(tmp_path):
    with pytest.raises(twf.TwfError, match="stores no images"):
        twf.audit(taught("ab", method="frozen", memory=0))
    student, (images, labels) = taught("ab", memory=100, holdout=0), labelled("c")
    student.learn(np.concatenate([images, pictures("a", 1, seed=4)]), [*labels, "c"])
    student.save(tmp_path / "model")
    (suspect,) = twf.audit(tmp_path / "model").suspects
    assert (suspect.label, suspect.suggestion) == ("c", "a")
    assert suspect.id in map(public_id, student.model.knowledge.memory["id"].tolist())


def test_a_doubt_outlives_the_training_that_hides_it_until_it_is_settled(tmp_path, monkeypatch):
    student, (images, labels), odd = taught("ab", memory=100, holdout=0), labelled("c"), pictures("a", 1, seed=4)
    (doubted,) = student.learn(np.concatenate([images, odd]), [*labels, "c"]).suspects
    student.save(model := tmp_path / "model")
    monkeypatch.setattr(Verdicts, "suspects", lambda _: [])
    twf.rename(model, "a", "z")
    assert [(each.id, each.label, each.suggestion) for each in twf.audit(model).suspects] == [(doubted.id, "c", "z")]
    twf.copy(model, tmp_path / "bare", images=False)
    assert not twf.load(tmp_path / "bare").model.knowledge.doubts
    twf.Workspace(model).update((odd, ["c"]))  # a fix that confirms the label
    assert twf.audit(model).suspects == []
