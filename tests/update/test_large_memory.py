"""A compressed memory, of which an update needs only the witnesses and the rows that it replays."""

import io

import numpy as np
import pytest
import torch
from helpers import VIT, Listener, differences, files_of, labelled, learner, pictures, taught
from PIL import Image

import twf
from twf.data import compression, memory
from twf.data.images import Images, Jpegs, fingerprint
from twf.engine import checkpoint
from twf.errors import SettingsError
from twf.methods.defaults import defaults
from twf.nn.net import Net
from twf.settings import DEFAULT_BACKBONE

RECIPE = defaults({"twf-plus"}, ["other", "pretrained", DEFAULT_BACKBONE]) | VIT
RECIPE |= {"optimizer": "adamw", "lr": 1e-3, "min_steps": 0, "epochs": 1, "batch_size": 8}


@pytest.fixture(autouse=True)
def few_witnesses(monkeypatch):
    monkeypatch.setattr(memory, "WITNESSES", 24)


@pytest.fixture
def passed(monkeypatch):
    """How many images each pass through the trunk took."""
    stem, rows = Net.stem, []
    monkeypatch.setattr(
        Net, "stem", lambda net, x: rows.append(len(x) * (x.shape[1:] == net.image_shape)) or stem(net, x)
    )
    return rows


def round_trip(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=90, subsampling=0)
    return np.asarray(Image.open(buffer))


def exact_features(model, images):
    return torch.cat(list(model.net.blocks(images.pixels(), model.blocks).values()), 1).detach()


def test_stored_images_are_compressed_once_and_keep_their_ids(tmp_path):
    student = taught("ab", **RECIPE)
    student.save(tmp_path)
    student = twf.load(tmp_path)
    student.learn(labelled("c"))
    stored = student.model.knowledge.images()
    again = Images.of(stored.pixels().numpy(), stored.labels, stored.ids)
    student.learn(Images(**vars(again) | {"classes": list("abc")}))
    stored, originals = student.model.knowledge.images(), {fingerprint(each): each for each in labelled("abc")[0]}
    assert len(stored) == 36 and len(student.model.knowledge.holdout) == 3
    for key, pixels in zip(stored.ids.tolist(), stored.pixels().numpy(), strict=True):
        assert np.array_equal(pixels, round_trip(originals[key])) and not np.array_equal(pixels, originals[key])


@pytest.mark.parametrize("shift", [0, 0.1])
def test_new_images_are_learned_as_they_will_be_stored(shift):
    exact, lossy = (learner(**RECIPE | {"stored_quality": quality, "shift": shift}) for quality in (0, 90))
    for names in ("ab", "cd"):
        pixels, labels = labelled(names)
        ids, labels = np.array([fingerprint(each) for each in pixels]), np.unique(labels, return_inverse=True)[1]
        for student, shown in ((lossy, pixels), (exact, np.stack([round_trip(each) for each in pixels]))):
            student.learn(Images(**vars(Images.of(shown, labels, ids)) | {"classes": list(names)}))
    assert all("pixels" in name or "jpegs" in name for name in differences(exact, lossy))


def test_many_images_are_compressed_on_disk_and_never_again(monkeypatch):
    monkeypatch.setattr(compression, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(compression, "CHUNK", 4)
    pixels = pictures("a", 9)
    images = Images.of(pixels, np.zeros(9, int), np.arange(9))
    first = compression.compressed(images.select(slice(5)), 90, images.select(slice(0)))
    both = compression.compressed(first.join(images.select(slice(5, 9))), 20, images.select(slice(0)))
    alike = [np.array_equal(got, round_trip(each)) for got, each in zip(both.pixels().numpy(), pixels, strict=True)]
    assert alike == [True] * 5 + [False] * 4 and not isinstance(both.store.files.file, io.BytesIO)


def test_the_quality_is_fixed_and_a_reservoir_is_exact():
    with pytest.raises(SettingsError, match="fixed stored_quality"):
        taught("a", **RECIPE).configure(stored_quality=0)
    with pytest.raises(SettingsError, match="stored_quality=0"):
        learner("er", stored_quality=90)


def test_forgetting_takes_the_file_and_the_carried_features(tmp_path):
    student = taught("ab", "c", count=30, **RECIPE)
    student.save(tmp_path)
    stored = student.model.knowledge.images()
    twf.forget(tmp_path, "a")
    content, left = b"".join(files_of(tmp_path).values()), twf.load(tmp_path).model.knowledge
    assert [stored.jpeg(row) in content for row in range(len(stored))] == (stored.labels != 0).tolist()
    assert left.carried and {*left.carried, *left.features} == set(stored.ids[stored.labels != 0])


def test_witnesses_are_what_a_small_memory_keeps():
    small, large = (taught("ab", "cd", count=30, **RECIPE | {"memory": size}).model.knowledge for size in (24, 999))
    assert sorted(large.witnesses().ids) == sorted(small.memory["id"].tolist()) and len(large.memory) == 108


def test_every_one_of_many_classes_has_witnesses():
    stored = memory.Memory.empty(8)
    stored.add(Images.of(np.zeros((200, 8, 8, 3), np.uint8), np.arange(200) % 40, np.arange(200)), 0)
    assert np.bincount(stored.witnesses(0).labels).tolist() == [2] * 40


@pytest.mark.parametrize("count", [50, 400])
@pytest.mark.parametrize("shift", [0, 0.1])
def test_the_work_of_an_update_does_not_grow_with_the_memory(count, shift, passed, monkeypatch):
    student, decoded, decode = taught("ab", count=count, **RECIPE | {"shift": shift}), set(), Jpegs.__getitem__
    assert len(student.model.knowledge.memory) == 2 * count - 6

    def watched(jpegs, rows):
        decoded.update(jpegs.files[row] for row in rows)
        return decode(jpegs, rows)

    monkeypatch.setattr(Jpegs, "__getitem__", watched)
    passed.clear()
    student.learn(labelled("c", 17))
    student.model.stored_features(student.runtime)
    # New images, witnesses, the holdout and two draws; then the check that outputs are finite, and augmented batches.
    assert len(decoded) <= 17 + 24 + 6 + 16 + 1
    assert sum(passed) <= 17 + 24 + 6 + 16 + 8 + 16 * bool(shift)


def test_features_follow_the_student_and_estimates_are_never_taken_as_exact():
    student = taught("ab", count=100, **RECIPE)
    first, stale = student.model.stored_features(student.runtime)
    student.learn(labelled("cd", 30))
    model = student.model
    images, got = model.stored_features(student.runtime)
    wanted, exact = exact_features(model, images), np.isin(images.ids, list(model.knowledge.features))
    assert set(images.ids[exact]) == {*model.knowledge.witnesses().ids, *model.knowledge.holdout["id"].tolist()}
    torch.testing.assert_close(got[exact], wanted[exact], atol=1e-4, rtol=1e-4)
    _, then, now = np.intersect1d(first.ids, images.ids[~exact], return_indices=True)
    assert (got - wanted)[~exact][now].norm() < (stale[then] - wanted[~exact][now]).norm() / 3
    torch.testing.assert_close(model.features(student.runtime).joined(images), wanted, atol=1e-4, rtol=1e-4)


def test_missing_features_are_computed_and_logits_give_way_to_pooled_ones(passed):
    student = taught("ab", "cd", method="er", **VIT)
    passed.clear()
    images, got = student.model.stored_features(student.runtime)
    assert sum(passed) == len(student.model.knowledge.memory) and all(images.names)
    torch.testing.assert_close(got, student.model.net.features(images.pixels()), atol=1e-4, rtol=1e-4)


def test_a_network_that_stays_as_it_is_sees_only_new_images(passed):
    student = taught("ab", method="frozen", **VIT)
    passed.clear()
    student.learn(labelled("c"))
    assert sum(passed) == 12


def test_an_update_that_draws_from_a_large_memory_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_WORTH_SAVING", 0)
    broken, whole = (taught("ab", count=60, **RECIPE) for _ in range(2))
    for student in (broken, whole):
        student.configure(epochs=3)
    broken.progress = Listener(stop_at=1)
    with pytest.raises(KeyboardInterrupt):
        broken.learn(labelled("c"), resume_file=tmp_path / "resume")
    broken.progress = Listener()
    broken.learn(labelled("c"), resume_file=tmp_path / "resume")
    whole.learn(labelled("c"))
    assert broken.progress.epochs == [1, 2] and differences(broken, whole) == []
