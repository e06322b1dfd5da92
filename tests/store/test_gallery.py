import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import FIXTURES, files_of, learner, pictures, write_classes
from PIL import Image

import twf
from twf.data.likeness import are_copies
from twf.data.read import read_labelled
from twf.data.source import Sample, Source
from twf.errors import DataError, SettingsError


@pytest.fixture
def shop(tmp_path):
    student = learner()
    student.learn(write_classes(tmp_path / "data", "ab"))
    student.save(tmp_path / "shop")
    return twf.Workspace(tmp_path / "shop")


def read_back(folder):
    return {Path(sample.name).resolve(): sample.label for sample in read_labelled(folder, "train").samples}


def test_images_are_listed_without_the_network(shop, tmp_path, command):
    for file in [*shop.path.glob("frozen-*"), *shop.path.glob("student-*")]:
        file.unlink()
    found = twf.images(shop.path)
    files = sorted((tmp_path / "data").glob("*/*"))
    assert [(image.source, image.label) for image in found] == [(str(file), file.parent.name) for file in files]
    assert [image.label for image in found if image.held_back] == ["a", "b"]
    assert shop.images("B") == found[12:] and command("images", shop.path, "b", "--json").json[0] == vars(found[12])
    assert f"{found[0].id}   {found[0].source}   a" in command("images", shop.path).out
    with pytest.raises(SettingsError, match="no class 'x'"):
        shop.images("x")


def test_a_gallery_is_read_once_for_a_version(shop):
    gallery = shop.gallery()
    first = gallery.images[0]
    assert shop.gallery() is gallery and are_copies(gallery.pixels(first.id), np.asarray(Image.open(first.source)))
    shop.rename("a", "b", merge=True)
    assert {image.label for image in shop.images("b")} == {"b"} and len(shop.images("b")) == 24
    with pytest.raises(DataError, match="no image with the id 'nonsense'"):
        gallery.pixels("nonsense")


def test_format_1_has_images_without_sources():
    found, facts = twf.images(FIXTURES / "format-1"), twf.info(FIXTURES / "format-1")
    assert len(found) == facts["stored_images"] + facts["held_back_images"] and not any(each.source for each in found)


def test_images_are_written_exactly_and_never_over_anything(shop, tmp_path, command):
    rows = command("images", shop.path, "--out", tmp_path / "out", "--json").json
    assert read_back(tmp_path / "out") == {Path(row["file"]).resolve(): row["label"] for row in rows}
    assert len(rows) == 24
    assert all(np.array_equal(Image.open(row["file"]), shop.gallery().pixels(row["id"])) for row in rows)
    assert sorted(entry.name for entry in (tmp_path / "out").iterdir()) == ["a", "b"]
    before = files_of(tmp_path / "data/a")
    for taken in ("data/a", "data/a/000.png"):
        assert "is not empty" in command("images", shop.path, "--out", tmp_path / taken, code=1).err
    assert files_of(tmp_path / "data/a") == before


@pytest.mark.parametrize(
    "classes",
    [
        ["../up", "/root", "a/b", "a\\b", "a_b", "..", ".", "con", "dot.", "é" * 200, "é" * 201, "class-1", "=1+1"],
        ["images", "unsorted", "__MACOSX", ".git", "metadata.jsonl", "metadata.csv", "train"],
        ["train", "test"],
        ["data"],
    ],
)
def test_no_name_escapes_collides_or_is_misread(classes, tmp_path):
    sources = ["../../x.png", "C:\\photos\\nul.a.png", ".hidden", "", "x" * 300, "\x00\udc80", "../../x.png"]
    samples = [
        Sample(source, image, name)
        for name in classes
        for source, image in zip(sources, pictures(name, 7), strict=True)
    ]
    student = learner(epochs=1, memory=99)
    student.learn(Source.of(samples))
    student.save(tmp_path / "model")
    gallery, out = twf.Workspace(tmp_path / "model").gallery(), tmp_path / "deep/down/out"
    files = gallery.write(out)
    assert read_back(out) == {file: image.label for file, image in zip(files, gallery.images, strict=True)}
    assert len({str(file).casefold() for file in files}) == len(samples)
    assert {file.resolve().parent.parent for file in tmp_path.rglob("*.png")} == {out}


@pytest.mark.parametrize("held_back", [False, True])
@pytest.mark.parametrize("label", ["b", "new"])
def test_a_relabelled_image_keeps_its_id_and_source(shop, held_back, label):
    before = shop.images()
    image = next(each for each in before if each.held_back == held_back)
    pixels = shop.gallery().pixels(image.id)
    assert shop.relabel({image.id: label}, device="cpu").relabelled == 1
    wanted = {each.id: (each.source, label if each == image else each.label) for each in before}
    assert {each.id: (each.source, each.label) for each in shop.images()} == wanted and len(shop.images()) == 24
    assert np.array_equal(shop.gallery().pixels(image.id), pixels)
    shop.rollback()
    assert shop.images() == before


def test_a_bad_relabelling_changes_nothing(shop):
    before, first = files_of(shop.path), shop.images()[0].id
    for labels in ({}, {first: "b", "0" * 16: "b"}, {first: " "}, {first: None}):
        with pytest.raises(twf.TwfError):
            shop.relabel(labels)
    assert files_of(shop.path) == before


def test_info_gives_the_size_of_the_whole_directory(model, tmp_path):
    shutil.copytree(write_classes(tmp_path / "data", "a"), model / "notes")
    facts = twf.info(model)
    assert facts["bytes"] == sum(file.stat().st_size for file in model.rglob("*") if file.is_file())
    twf.rollback(model)
    assert twf.info(model)["state_bytes"] == sum(file.stat().st_size for file in model.glob("*.safetensors"))
