"""An update of a few images pins them, and does not train."""

import io

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import FIXTURES, VIT, differences, files_of, labelled, labels_of, parts_on_disk, pictures, taught
from PIL import Image

import twf
from twf.data import memory
from twf.data.images import Images, fingerprint
from twf.nn.net import Net
from twf.update import fixing

FIXING = VIT | {"fix_images": 10, "memory": 99, "stored_quality": 95, "shift": 0, "optimizer": "adamw", "lr": 1e-4}
FIXING |= {"blocks": "student.features/student.patches/student.sidedness", "lambda_fp": 0}


def photos(name, count, seed=0):
    """Of one class, but each with coarse marks of its own, which a copy keeps."""
    marks = np.random.default_rng([ord(name), seed]).normal(0, 14, (count, 4, 4, 3)).repeat(8, 1).repeat(8, 2)
    return (pictures(name, 200).mean(0) + marks).clip(0, 255).astype(np.uint8)


def teach(student, names, count=30):
    return student.learn(np.concatenate([photos(name, count) for name in names]), np.repeat(list(names), count))


def student_of(names="abc", **options):
    student = taught(**FIXING | options)
    teach(student, names)
    return student


def copy_of(image):
    buffer = io.BytesIO()
    Image.fromarray(image).resize((96, 96), Image.Resampling.LANCZOS).save(buffer, "JPEG", quality=95, subsampling=0)
    return Image.open(buffer)


def answers(student, images):
    return [each.label for each in student.predict(list(images))]


def pins_of(student):
    knowledge = student.model.knowledge
    pins = knowledge.readout.pins
    assert torch.equal(pins.slots, knowledge.readout.pin_slots)
    return {key: knowledge.state.slots[slot] for key, slot in zip(pins.ids.tolist(), pins.slots.tolist(), strict=True)}


ODD = photos("a", 3, seed=5)  # they look like a, and are given as b


@pytest.mark.parametrize("options", [{}, {"memory": 0}, {"method": "er", "readout": "gaussian"}], ids=str)
def test_a_fixed_photo_and_its_copy_are_answered_rightly_and_the_rest_holds(options, tmp_path):
    if "method" in options:
        student = taught(**VIT | options | {"fix_images": 10})
        teach(student, "abc")
    else:
        student = student_of(**options)
    others, before = np.concatenate([photos(name, 10, seed=1) for name in "abc"]), student.model.net.student
    assert answers(student, ODD) == ["a"] * 3
    update = student.learn(ODD, ["b"] * 3)
    assert (update.trained, update.images, update.held_back, update.number) == (False, 3, 0, 2)
    torch.testing.assert_close(student.model.net.student.state_dict(), before.state_dict(), atol=0, rtol=0)
    student.save(tmp_path)
    student = twf.load(tmp_path, predict_only=True)
    assert answers(student, [*ODD, *map(copy_of, ODD)]) == ["b"] * 6
    assert (answers(student, others) != np.repeat(list("abc"), 10)).sum() <= 1  # it lies beside a pin


def test_only_a_small_later_update_without_epochs_is_a_fix(tmp_path):
    student = taught()
    assert student.learn(labelled("ab", 5)).trained and student.learn(labelled("c", 5)).trained  # `epochs` is given
    student.save(tmp_path)
    assert twf.load(tmp_path).learn(labelled("d", 11)).trained
    assert not twf.load(tmp_path).learn(labelled("d", 10)).trained
    assert twf.load(tmp_path, epochs=1).learn(labelled("d", 10)).trained
    for options in ({"readout": "head", "fix_images": 10}, {"method": "er", "readout": "gaussian"}):
        assert taught("ab", **options).learn(labelled("c", 2)).trained
    assert twf.info(FIXTURES / "format-1")["settings"]["fix_images"] == 0


def test_a_class_that_a_fix_brings_is_learned_on_and_forgotten(tmp_path):
    student = student_of()
    assert student.learn(photos("x", 2), ["x"] * 2).new_classes == ["x"]
    student.save(tmp_path)
    teach(student, "d")
    assert labels_of(student, "abcdx") == list("abcdx")
    twf.forget(tmp_path, "x")
    assert pins_of(twf.load(tmp_path)) == {}


@pytest.mark.parametrize("where", ["memory", "holdout"])
@pytest.mark.parametrize("as_copy", [False, True])
def test_a_stored_image_is_relabelled_by_its_file_or_by_a_copy(where, as_copy):
    student = student_of()
    stored = getattr(student.model.knowledge, where)
    image = next(each for each in photos("a", 30) if fingerprint(each) in stored["id"])
    update = student.learn([copy_of(image) if as_copy else image], ["b"])
    knowledge, key = student.model.knowledge, fingerprint(image)
    assert update.relabelled == 1 and answers(student, [image, copy_of(image)]) == ["b", "b"]
    assert knowledge.memory["label"][knowledge.memory["id"] == key].tolist() == [1]
    assert key not in knowledge.holdout["id"] and len(knowledge.stored()) == 90 + as_copy
    wanted = [27 - (where == "memory"), 28 + as_copy, 27]
    assert knowledge.readout.sums["counts"].tolist() == knowledge.state.counts == wanted


@pytest.mark.parametrize("size", [99, 0])
@pytest.mark.parametrize("as_copy", [False, True])
@pytest.mark.parametrize("trains", [False, True])
def test_a_pin_gives_way_when_its_photo_comes_under_another_label(size, as_copy, trains):
    student = student_of(memory=size)
    student.learn(ODD[:2], ["b"] * 2)
    student.configure(fix_images=0 if trains else 10)
    student.learn([copy_of(ODD[0]) if as_copy else ODD[0]], ["a"])
    assert answers(student, ODD[:2]) == ["a", "b"]
    assert pins_of(student).get(fingerprint(ODD[0]), "a") == "a"


def test_merged_classes_do_not_overrule_each_others_pins(tmp_path):
    student = student_of(memory=0)
    student.learn(ODD[:1], ["c"])
    student.save(tmp_path)
    twf.rename(tmp_path, "c", "b", merge=True)
    student = twf.load(tmp_path)
    student.learn([copy_of(ODD[0])], ["b"])
    assert list(pins_of(student).values()) == ["b", "b"]


def test_pinned_images_stay_stored_and_their_pins_follow_the_student(monkeypatch):
    monkeypatch.setattr(memory, "WITNESSES", 8)
    student = student_of(memory=12, lr=1e-3)
    student.learn(ODD, ["b"] * 3)
    stale = student.model.knowledge.readout.pins.features
    student.configure(memory=10)
    teach(student, "de")
    model, pins = student.model, student.model.knowledge.readout.pins
    stored = model.knowledge.witnesses()
    assert len(model.knowledge.memory) == 10 and set(stored.labels) == set(range(5))
    pixels = stored.pixels(np.array([stored.ids.tolist().index(fingerprint(each)) for each in ODD]))
    wanted = torch.cat(list(model.net.blocks(pixels, model.blocks).values()), 1)
    torch.testing.assert_close(pins.features, wanted, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(stale, wanted, atol=1e-2) and answers(student, ODD) == ["b"] * 3


def test_pins_leave_each_class_a_row():
    images = Images.of(np.zeros((9, 8, 8, 3), np.uint8), np.array([0, 0, 0, 0, 0, 1, 1, 2, 2]), np.arange(9))
    assert sorted(memory.with_pinned(np.array([0, 5, 7, 6, 8]), images, [1, 2, 3, 4], 5)) == [1, 2, 3, 5, 7]


def test_a_pin_without_an_image_lasts_while_the_network_stays():
    student = taught(**VIT | {"method": "finetune", "readout": "gaussian", "memory": 0, "fix_images": 10})
    frozen = taught(**VIT | {"method": "frozen", "memory": 0, "fix_images": 10})
    for each in (student, frozen):
        teach(each, "ab")
        each.learn(ODD, ["b"] * 3)
        teach(each, "c")
    assert (len(pins_of(student)), len(pins_of(frozen))) == (0, 3)


def test_only_the_latest_pins_are_kept(monkeypatch):
    monkeypatch.setattr(fixing, "MOST_PINS", 2)
    student = taught("ab", method="frozen", fix_images=10)
    for image in ODD[[0, 1, 0, 2]]:
        student.learn([image], ["b"])
    wanted = [fingerprint(each) for each in ODD[[0, 2]]]
    assert list(pins_of(student)) == wanted and sorted(student.model.knowledge.memory["id"].tolist()) == sorted(wanted)


@pytest.mark.parametrize("what", ["image", "class"])
def test_forgetting_leaves_nothing_of_a_pin(what, tmp_path):
    student, model = student_of(), tmp_path / "model"
    student.learn(ODD[:2], ["b", "c"])
    student.save(model)
    readout = student.model.knowledge.readout
    traces = [rows[0].numpy().tobytes() for rows in (readout.pins.ids, readout.pins.features, readout.pin_points)]
    assert all(trace in b"".join(files_of(model).values()) for trace in traces)
    Image.fromarray(ODD[0]).save(tmp_path / "photo.png")
    twf.forget(model, "b") if what == "class" else twf.forget(model, images=[tmp_path / "photo.png"])
    assert not any(trace in b"".join(files_of(model).values()) for trace in traces)
    assert [len(part["readout.pin_points"]) for part in parts_on_disk(model, "readout")] == [1]
    assert answers(twf.load(model), ODD[:2]) == ["a", "c"]


def test_a_fix_passes_few_images_through_the_network_however_many_are_stored(monkeypatch):
    monkeypatch.setattr(memory, "WITNESSES", 24)
    student, stem, rows = taught(**FIXING | {"memory": 999, "epochs": 1}), Net.stem, []
    teach(student, "abc", 150)
    monkeypatch.setattr(Net, "stem", lambda net, x: rows.append(len(x)) or stem(net, x))
    student.learn([*ODD, copy_of(photos("a", 150)[7])], ["b"] * 4)
    assert len(pins_of(student)) == 5 and sum(rows) <= 2 * 5  # each may bring in a new witness
    rows.clear()
    student.model.stored_features(student.runtime)
    assert not rows


def test_a_fix_gives_the_same_after_a_restart(tmp_path):
    student = student_of()
    student.save(tmp_path)
    loaded = twf.load(tmp_path, precision="float32")
    for each in (student, loaded):
        each.learn(ODD, ["b", "b", "x"])
    assert differences(student, loaded) == []


@pytest.mark.slow
def test_pins_are_exported(tmp_path):
    student = student_of()
    student.learn(ODD, ["b", "b", "c"])
    twf.export(student, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert session.run(None, {"images": ODD})[0].argmax(1).tolist() == [1, 1, 2]
