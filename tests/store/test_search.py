"""What `forget` takes a file, a source name or an id to mean."""

import numpy as np
import pytest
from helpers import TINY, Listener, files_of
from PIL import Image
from scenes import kept_sources, scene, write_scenes

import twf
from twf.errors import DataError


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace = twf.Workspace("shop")
    workspace.update(write_scenes("week1", "ab"), **TINY | {"image_size": 64, "stored_quality": 90})
    workspace.update(write_scenes("week2", "ac"), device="cpu")
    return workspace


def gone(shop):
    everything = {
        f"{folder}/{number}.png" for folder in ("week1/a", "week1/b", "week2/a", "week2/c") for number in range(3)
    }
    return everything - kept_sources(shop.path)


@pytest.mark.parametrize("name", ["week1/b/1.png", "./b/1.png", "week1\\b\\1.png", "id"])
def test_by_source_name_ending_or_id(shop, tmp_path, command, name):
    (tmp_path / "week1/b/1.png").unlink()
    name = shop.images("b")[1].id.upper() if name == "id" else name
    outcome = command("forget", shop.path, "--image", name, "--json")
    assert outcome.json["removed_images"] == 1 and gone(shop) == {"week1/b/1.png"} and "1.png (b)" in outcome.err


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a/1.png", r"several images.*\n +\w{16} week1.a.1\.png \(a\)\n +\w{16} week2.a.1\.png \(a\)$"),
        ("eek1/b/1.png", r"is no file.*that file name:\n"),
        ("0" * 16, "is no file"),
        ("x" * 5000, "is no file"),
        ("", "is no file"),
    ],
    ids=range(5),
)
def test_a_name_that_is_not_clear_forgets_nothing(shop, name, message):
    before = files_of(shop.path)
    with pytest.raises(DataError, match=message):
        shop.forget("c", images=["b/0.png", name])
    assert files_of(shop.path) == before


def test_a_name_that_two_photos_came_under(shop, tmp_path):
    file, (first, *_) = tmp_path / "week1/b/0.png", shop.images("b")
    scene("another").save(file)
    with pytest.raises(DataError, match=f"not the photo that came under that name.*\n  {first.id}"):
        shop.forget(images="week1/b/0.png")
    shop.update("week1", device="cpu")
    file.rename("moved.png")
    with pytest.raises(DataError, match="several images"):
        shop.forget(images="week1/b/0.png")
    (tmp_path / "moved.png").rename(file)
    assert shop.forget(images="week1/b/0.png", progress=(heard := Listener())) == 1
    assert first in shop.images("b") and len(shop.images("b")) == 3 and first.id in heard.notes[0]


@pytest.mark.parametrize(("size", "file"), [(48, "copy.png"), (200, "copy.jpg")])
def test_a_file_finds_its_copies_in_every_state(shop, tmp_path, size, file):
    photo = Image.open("week1/b/2.png")
    (tmp_path / "week3/b").mkdir(parents=True)
    photo.save("week3/b/again.jpg", quality=60)
    shop.update("week3", device="cpu")
    photo.resize((size, size)).save(file, quality=40)
    assert shop.forget(images=file) == 2
    assert gone(shop) == {"week1/b/2.png"} and "week3/b/again.jpg" not in kept_sources(shop.path)


def test_an_id_spares_the_copies_that_can_be_seen_and_no_others(shop, tmp_path):
    (tmp_path / "week3/b").mkdir(parents=True)
    for number in (0, 1):
        Image.open(f"week1/b/{number}.png").save(f"week3/b/{number}.jpg", quality=60)
    shop.update("week3", device="cpu")
    assert shop.forget(images="b/0.jpg") == 1 and gone(shop) == set()
    student = shop.open()
    student.model.knowledge.drop_stored(
        "id", [key for key, name in student.model.knowledge.sources.items() if name.endswith("1.png")]
    )
    student.model.knowledge.recount()
    student.save(shop.path)
    assert shop.forget(images="b/1.jpg") == 1 and gone(shop) == {"week1/b/1.png"}


def test_frames_of_a_fixed_camera_are_not_taken_for_copies(shop):
    still = np.asarray(scene("belt", 64))
    frames = (still + np.random.default_rng(0).integers(-1, 2, (12, *still.shape))).clip(0, 255).astype(np.uint8)
    shop.update((frames, ["belt"] * 12), device="cpu")
    Image.fromarray(frames[0]).save("frame.png")
    with pytest.raises(DataError, match=r"(?s)11 images look like frame\.png.*the rest is forgotten"):
        shop.forget(images="frame.png")
    assert len(shop.images("belt")) == 11
