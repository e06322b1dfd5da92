"""The image size that follows the data, and `effort`."""

import io

import numpy as np
import pytest
import timm
from helpers import TINY_FLAGS, labelled, learner, pictures, write_classes, write_splits
from PIL import Image

import twf
from twf.data.read import read_labelled
from twf.data.sizes import has_small_images
from twf.errors import SettingsError


@pytest.fixture
def offline_default(monkeypatch):
    """The default backbone by name, with one narrow block of random weights behind it."""
    create = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, **options: create(name, **options | {"depth": 1, "embed_dim": 12})
    )
    return {"method": "frozen", "pretrained": False, "device": "cpu"}


def are_small(images):
    return has_small_images(read_labelled(images, "train", ["a"] * len(images)).rereadable())


def png(width, height):
    Image.new("RGB", (width, height)).save(file := io.BytesIO(), "PNG")
    return file


@pytest.mark.parametrize(
    ("sizes", "small"),
    [
        ([(128, 128)], True),
        ([(129, 128)], False),
        ([(400, 20)], True),
        ([(32, 32), (640, 480)], False),
        ([(32, 32)] * 40 + [(640, 480)] * 60, False),  # the first class does not decide
        ([(640, 480)] * 40 + [(32, 32)] * 60, True),
    ],
)
def test_most_of_the_images_decide(sizes, small):
    assert are_small([png(*size) for size in sizes]) == small
    assert are_small([Image.new("L", size) for size in sizes]) == small
    assert are_small([np.zeros((*size, 3), np.uint8) for size in sizes]) == small


def test_a_large_jpeg_is_not_taken_for_its_draft():
    Image.new("RGB", (1000, 1000)).save(file := io.BytesIO(), "JPEG")
    assert not are_small([file, b"no image"])


def test_a_stream_that_cannot_go_back_is_left_unread():
    class Pipe(io.BytesIO):
        def seek(self, *_):
            raise OSError

    assert not are_small([pipe := Pipe(png(8, 8).getvalue())])
    assert pipe.tell() == 0


@pytest.mark.parametrize(
    ("side", "options", "size"),
    [(32, {}, 168), (200, {}, 224), (32, {"effort": "fast"}, 112), (200, {"image_size": 42}, 42)],
)
def test_the_first_update_fixes_the_size_by_its_images(offline_default, side, options, size):
    student = twf.Learner(**offline_default, **options)
    student.learn((image, name) for name in "ab" for image in pictures(name, 3, size=side))
    student.learn(pictures("c", 11, size=232 - side), ["c"] * 11)
    assert student.image_size == size and student.classes == ["a", "b", "c"]


def test_a_benchmark_takes_the_size_that_learn_would(offline_default, tmp_path):
    method = offline_default.pop("method")
    (run,) = twf.benchmark(write_splits(tmp_path / "data", "ab", 3, 1), tmp_path, method, tasks=1, **offline_default)
    assert run["config"]["image_size"] == 168


def test_a_rebuild_keeps_the_effort_or_takes_the_new_ones_size(offline_default, tmp_path):
    twf.Workspace(tmp_path).update(labelled("ab", 4), effort="fast", **offline_default | {"method": "er"})
    for given, wanted in (({}, ("fast", 112)), ({"effort": "best"}, ("best", 196))):
        twf.rebuild(tmp_path, **given)
        settings = twf.info(tmp_path)["settings"]
        assert (settings["effort"], settings["image_size"]) == wanted


def test_each_effort_sees_more_patches_than_the_one_below():
    for small in (False, True):
        recipes = (twf.Learner(effort=effort).recipe(small.__bool__).values for effort in ("fast", "default", "best"))
        fast, default, best = (each["epochs"] * each["kept_patches"] * each["image_size"] ** 2 for each in recipes)
        assert 2 * fast < default < best / 2


def test_a_later_effort_changes_only_what_it_governs():
    student = learner(epochs=None, lr=0.02)
    student.learn(labelled("ab"))
    before = student.recipe().values
    student.configure(effort="Best")
    assert student.recipe().values == before | {"effort": "best", "epochs": 8}
    student.configure(epochs=3)
    assert student.recipe().settings.epochs == 3
    with pytest.raises(SettingsError, match="'fast', 'default' or 'best'"):
        student.configure(effort="hard")


def test_the_model_remembers_its_effort(command, tmp_path):
    model = tmp_path / "model"
    for names, flags, epochs in (("ab", ["--effort", "fast"], 2), ("cd", [], 2), ("ef", ["--effort", "default"], 4)):
        command("learn", model, write_classes(tmp_path / names, names, 8), *TINY_FLAGS, *flags)
        assert twf.info(model)["settings"]["epochs"] == epochs
