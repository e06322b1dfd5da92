import errno
import os
import shutil

import pytest
from helpers import FIXTURES, Speck, differences, files_of, labelled, labels_of, learner, parts_on_disk, write_classes

import twf
from twf.data.images import private_id
from twf.errors import ModelError, SettingsError

PROBES = labelled("abx", 2, seed=1)[0]


def answers(path, **arguments):
    return twf.load(path, **arguments).predict(PROBES, top=9, unknown=True)


def test_a_copy_is_the_current_state_alone(model, tmp_path, command):
    before = files_of(model)
    (tmp_path / "copy").mkdir()
    facts = command("copy", model, tmp_path / "copy", "--json").json
    assert facts["rollbacks"] == 0 and len(files_of(tmp_path / "copy")) == 6 and files_of(model) == before
    assert differences(twf.load(model), twf.load(tmp_path / "copy")) == []
    assert twf.history(tmp_path / "copy") == twf.history(model)


@pytest.mark.parametrize(
    ("method", "options"), [("twf-plus", {"stored_quality": 90}), ("twf", {}), ("derpp", {}), ("icarl", {})]
)
def test_without_images_it_predicts_the_same_and_learns_on(method, options, tmp_path):
    student, model, copy = learner(method, **options), tmp_path / "model", tmp_path / "copy"
    student.learn(write_classes(tmp_path / "secret", "ab"))
    student.save(model)
    twf.copy(model, copy, images=False)
    (images,), content = parts_on_disk(copy, "images"), b"".join(files_of(copy).values())
    assert [name for name, column in images.items() if column.numel()] == ["sources"] and b"secret" not in content
    for image in twf.images(model):
        assert private_id(image.id).to_bytes(8, "little", signed=True) not in content
    facts = twf.info(copy)
    assert (facts["stored_images"], facts["held_back_images"], twf.images(copy)) == (0, 0, [])
    assert facts["images"] == {"a": 11, "b": 11} and facts["settings"] == twf.info(model)["settings"]
    assert answers(copy) == answers(model)
    twf.Workspace(copy).update(labelled("c"), device="cpu")
    assert twf.info(copy)["classes"] == list("abc") and {image.label for image in twf.images(copy)} == {"c"}
    assert method != "twf-plus" or labels_of(twf.load(copy), "abc") == list("abc")


def test_the_pins_of_fixed_photos_stay_behind(model, tmp_path, command):
    assert not twf.Workspace(model).update((PROBES[-1:], ["a"]), device="cpu").trained
    assert "pins of 1 fixed" in command("copy", model, tmp_path / "copy", "--no-images").err
    parts = [*parts_on_disk(tmp_path / "copy", "readout"), *parts_on_disk(tmp_path / "copy", "training")]
    assert not any(value.numel() for part in parts for name, value in part.items() if ".pin" in name)
    assert labels_of(twf.load(tmp_path / "copy"), "abcd") == list("abcd")


def test_a_method_that_restarts_is_not_parted_from_its_images(tmp_path):
    student = learner("joint")
    student.learn(labelled("ab"))
    student.save(tmp_path / "model")
    with pytest.raises(SettingsError, match="would lose its classes"):
        twf.copy(tmp_path / "model", tmp_path / "copy", images=False)
    assert not (tmp_path / "copy").exists()


@pytest.mark.parametrize("images", [True, False])
@pytest.mark.parametrize(("fixture", "arguments"), [("format-1", {}), ("format-1-kept", {"backbone": Speck})])
def test_format_1(fixture, arguments, images, tmp_path):
    twf.copy(FIXTURES / fixture, tmp_path, images=images)
    assert answers(tmp_path, **arguments) == answers(FIXTURES / fixture, **arguments)
    assert twf.images(tmp_path) == (twf.images(FIXTURES / fixture) if images else [])
    assert twf.Workspace(tmp_path).update(labelled("f"), device="cpu", **arguments).new_classes == ["f"]


@pytest.mark.parametrize("name", ["notes.txt", "model.json", "resume.safetensors"])
def test_a_destination_that_holds_anything_is_refused(model, tmp_path, name):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / name).write_text("{}")
    before = files_of(model)
    for taken in (tmp_path / "taken", tmp_path / "taken" / name, model):
        with pytest.raises(ModelError):
            twf.copy(model, taken)
    assert files_of(tmp_path / "taken") == {name: b"{}"} and files_of(model) == before


def test_a_copy_that_fails_leaves_no_model_and_can_be_made_again(model, tmp_path, monkeypatch):
    def fsync(descriptor):
        if list((tmp_path / "copy").glob("readout-*")):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(ModelError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        twf.copy(model, tmp_path / "copy")
    assert twf.Workspace(tmp_path / "copy").version is None and not list((tmp_path / "copy").glob("*.safetensors"))
    twf.copy(model, tmp_path / "copy")
    assert answers(tmp_path / "copy") == answers(model)
    damaged = shutil.copytree(tmp_path / "copy", tmp_path / "damaged")
    next(damaged.glob("training-*")).write_bytes(b"")
    with pytest.raises(ModelError, match="damaged"):
        twf.copy(damaged, tmp_path / "second")
    assert not (tmp_path / "second").exists()
