import contextlib
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY_FLAGS, Listener, differences, labelled, learner, pictures, taught, tensors, write_classes

import twf
from twf.errors import DataError, SettingsError, UpdateRefusedError
from twf.update.evidence import Outcomes


def test_a_harmful_update_is_explained_and_refused():
    student = taught("ab")
    before, validation = tensors(student), labelled("ab", 20, seed=1)
    with pytest.raises(UpdateRefusedError) as refusal:
        student.learn(pictures("a", 40, seed=2), ["impostor"] * 40, validation=validation, max_drop=5)
    update = refusal.value.update
    assert (update.old.before, update.old.images, update.measured_on) == (1, 40, "validation")
    assert [(lost.name, lost.mistaken_for) for lost in update.regressions] == [("a", "impostor")]
    assert differences(before, student) == [] and student.classes == ["a", "b"]
    assert student.learn(labelled("c"), max_drop=5).old.images == 2


def test_max_drop_needs_something_to_measure_on():
    with pytest.raises(SettingsError, match="`validation`"):
        taught("ab", memory=0).learn(labelled("c"), max_drop=1)
    with pytest.raises(SettingsError, match="`validation`"):  # training images do not count
        taught("ab", holdout=0).learn(labelled("c"), validation=labelled("ab"), max_drop=1)


def test_validation_data_must_have_a_known_class():
    student = taught("ab", method="frozen", progress=Listener())
    with pytest.raises(DataError, match="none of the validation classes: x, y"):
        student.learn(labelled("c"), validation=labelled("xy"))
    update = student.learn(labelled("c"), validation=labelled({"A": 2, "c": 3, "x": 4}, seed=1))
    assert (update.number, update.old.images, update.new.images) == (2, 2, 3)
    assert "left out the validation classes that are not learned yet: x" in student.progress.notes


def test_validation_images_that_were_trained_on_are_left_out_aloud():
    student = learner("frozen", progress=Listener())
    assert student.learn(labelled("ab", 5), validation=labelled("ab", 7)).new.images == 4
    assert "left out 10 validation image(s) that were also trained on" in student.progress.notes


def outcomes(images, lost, gained=0):
    rows = np.arange(images)
    return Outcomes(rows < images - gained, rows >= lost)


@pytest.mark.parametrize(
    ("images", "lost", "gained", "shown"),
    [(15, 1, 0, False), (2, 2, 0, True), (15, 3, 0, True), (200, 7, 4, False), (2000, 30, 5, True), (40, 0, 0, False)],
)
def test_a_loss_counts_only_beyond_luck(images, lost, gained, shown):
    assert outcomes(images, lost, gained).show_a_loss() == shown


def test_a_class_is_named_only_on_good_grounds():
    assert not outcomes(3, 2).single_out_a_class(70) and not outcomes(30, 5).single_out_a_class(70)
    assert outcomes(3, 3).single_out_a_class(10) and outcomes(10, 6).single_out_a_class(70)


def test_the_interval_covers_the_true_change_and_narrows():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        kinds = rng.choice(3, 30, p=[0.12, 0.02, 0.86])
        change = Outcomes(kinds != 1, kinds != 0).change()
        covered += change.low <= -0.1 <= change.high
    assert covered >= 0.88 * 400
    assert outcomes(1000, 100).change().high < -0.08 < 0 < outcomes(10, 1).change().high
    gain = Outcomes(np.zeros(2, bool), np.ones(2, bool)).gain()
    assert (gain.low, gain.high) == pytest.approx((0.425, 1), abs=1e-3)


def test_stored_images_show_harm_that_too_few_held_back_ones_cannot():
    student = taught("abc", memory=100, epochs=1)
    student.configure(holdout=0)
    update = student.learn(labelled("ab", 36, seed=2)[0], ["b"] * 36 + ["a"] * 36)
    assert update.old.images == 3
    assert {lost.name: lost.mistaken_for for lost in update.regressions} == {"a": "b", "b": "a"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    taught("abcdef", method="frozen", count=30).save(path := tmp_path_factory.mktemp("shop"))
    return path


def mixture(names):
    return np.concatenate([pictures(name, 2, seed=3) for name in names])


@pytest.mark.parametrize(
    ("images", "labels", "alarms"),
    [
        (*labelled("gh"), []),
        (*labelled("ab", seed=3), []),
        (labelled("ab", seed=3)[0], ["b"] * 12 + ["a"] * 12, [("mislabelled", "a", "b"), ("mislabelled", "b", "a")]),
        (pictures("c", 12, seed=3), ["g"] * 12, [("duplicate", "g", "c")]),
        (mixture("abcdef"), ["g"] * 12, [("junk", "g", None)]),
        (mixture("abcdef"), ["a"] * 12, [("junk", "a", None)]),
    ],
    ids=["new", "returning", "swapped", "duplicate", "junk class", "junk in a class"],
)
def test_harmful_images_raise_an_alarm_that_max_drop_follows(shop, images, labels, alarms):
    update = twf.load(shop).learn(images, labels)
    assert [(each.kind, each.name, each.other) for each in update.alarms] == alarms
    with pytest.raises(UpdateRefusedError) if alarms else contextlib.nullcontext():
        twf.load(shop).learn(images, labels, max_drop=20)


def cluttered(name, seed):
    """The class's pattern, faint beside another that differs in each image."""
    clutter = np.concatenate([pictures(f"{name}{seed}-{row}", 1) for row in range(20)])
    return (0.3 * pictures(name, 20, seed) + 0.7 * clutter).astype(np.uint8)


@pytest.mark.parametrize("known", ["a", "ab", "abcd"])
def test_a_new_class_is_no_duplicate_just_because_all_classes_overlap(known, tmp_path):
    student = learner("frozen")
    student.learn(np.concatenate([cluttered(name, 0) for name in known]), np.repeat(list(known), 20))
    student.save(tmp_path)
    for name in "ghijkl":
        assert not twf.load(tmp_path).learn(cluttered(name, 0), [name] * 20).alarms


def test_learn_names_wrong_labels_also_among_the_held_back(tmp_path, command):
    data = write_classes(tmp_path / "data", "abc", 20)
    student = learner("frozen")
    student.learn(data)
    held = Path(next(iter(student.stored()[0].names)))
    moved = [held, next(file for file in sorted(data.glob("*/*")) if file.parent != held.parent)]
    moved = {
        str(file.rename(data / "bca"["abc".index(file.parent.name)] / file.name)): file.parent.name for file in moved
    }
    shown = command("learn", tmp_path / "model", data, *TINY_FLAGS, "--json").json
    assert {each["path"]: each["suggestion"] for each in shown["suspects"]} == moved
    assert "Labels that look wrong: 2" in command("learn", tmp_path / "other", data, *TINY_FLAGS).out
