import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import FIXTURES, TINY, Listener, Speck, files_of, labelled, labels_of, taught
from PIL import Image
from scenes import kept_sources, scene, write_scenes

import twf
from twf.errors import BadImagesError, DataError, SettingsError
from twf.store.directory import Store

OTHER = {"backbone": "test_vit", "pretrained": False, "image_size": 48, "epochs": 1, "device": "cpu"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with contextlib.chdir(place := tmp_path_factory.mktemp("home")):
        workspace = twf.Workspace("shop")
        workspace.update(write_scenes("week1", "bz"), **TINY | {"image_size": 64, "stored_quality": 90})
        workspace.update(write_scenes("week2", "acd"), device="cpu")
    return place


@pytest.fixture
def shop(home, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(home, tmp_path / "home"))
    return twf.Workspace("shop")


def rebuilt(shop, *data, **arguments):
    """What it said."""
    shop.rebuild(*data, progress=(heard := Listener()), **OTHER | arguments)
    return "\n".join(heard.notes)


def labels(shop):
    return sorted((image.source, image.label) for image in shop.images())


def test_a_rebuild_keeps_names_order_and_history_and_can_be_rolled_back(model, command):
    twf.rename(model, "a", "zebra")
    twf.rename(model, "d", "zebra", merge=True)
    twf.forget(model, "b")
    history, version, before = twf.history(model), twf.Workspace(model).version, twf.images(model)
    stale = twf.load(model)
    flags = ["--backbone", "test_vit", "--set", "pretrained=false", "--image-size", "32", "--method", "frozen"]
    facts = command("rebuild", model, *flags, "--device", "cpu", "--json").json
    assert facts["classes"] == ["zebra", "c"] and facts["update"]["new_classes"] == []
    assert facts["update"]["images"] + facts["update"]["held_back"] == len(before)
    assert [facts["settings"][key] for key in ("backbone", "optimizer", "memory")] == ["test_vit", "adamw", 40]
    assert twf.history(model)[:-1] == history and "rebuild" in command("history", model).out.splitlines()[-1]
    assert labels_of(twf.load(model), "acd") == ["zebra", "c", "zebra"] and "test_vit" in command("info", model).out
    with pytest.raises(twf.TwfError, match="does not continue"):
        stale.save(model)
    assert twf.Workspace(model).update(labelled("e"), device="cpu").new_classes == ["e"]
    for _ in range(2):
        twf.rollback(model)
    assert twf.Workspace(model).version == version and twf.images(model) == before


def test_stored_images_keep_their_ids_and_are_resized(shop):
    before = shop.images()
    assert "15 stored image(s) are enlarged from 64 to 96 px" in rebuilt(shop, image_size=96)
    assert shop.images() == before and shop.gallery().pixels(before[0].id).shape == (96, 96, 3)


def test_on_the_same_backbone_the_size_and_the_bytes_stay(shop):
    gallery = shop.gallery()
    shop.rebuild(device="cpu", progress=(heard := Listener()))
    assert np.array_equal(shop.gallery().rows.pixels(), gallery.rows.pixels())
    assert "epochs (was 2)" in heard.notes[0] and not any("px" in note or "only" in note for note in heard.notes)
    shop.rebuild(device="cpu")
    assert shop.info()["rollbacks"] == 3


@pytest.mark.parametrize("size", [48, 64])
def test_originals_take_the_place_of_their_copies(shop, size):
    before = labels(shop)
    Image.open("week2/a/0.png").resize((150, 150)).save("week2/a/0.png")
    assert "15 of the 15 stored" in rebuilt(shop, "week1", "week2", image_size=size)
    assert labels(shop) == before and shop.update("week1", device="cpu").repeated == 6


def test_originals_are_found_after_an_earlier_rebuild(shop):
    before = labels(shop)
    rebuilt(shop)
    assert "6 of the 15 stored" in rebuilt(shop, "week1", image_size=96) and labels(shop) == before


def test_old_folders_do_not_undo_renames_merges_and_fixes(shop):
    shop.rename("z", "y")
    shop.rename("d", "c", merge=True)
    shop.relabel({shop.images("a")[0].id: "b"}, device="cpu")
    before = labels(shop)
    scene("late").save("week1/z/late.png")
    said = rebuilt(shop, "week1", "week2", write_scenes("week3", "e"))
    added = [(str(Path("week1/z/late.png")), "y"), *((str(Path(f"week3/e/{n}.png")), "e") for n in range(3))]
    assert labels(shop) == sorted(before + added) and shop.info()["classes"] == list("byace")
    assert "'z' is taken as 'y'" in said and "1 image(s) keep the model's label" in said
    assert shop.history()[-1]["classes"] == ["e"]


def test_what_cannot_be_rebuilt_loses_nothing(shop):
    shop.forget(images=["week1/z", "week2/c"])
    Path("week1/z/bad.png").write_bytes(b"")
    before = files_of(shop.path)
    with pytest.raises(DataError, match="no image of c, z to rebuild from"):
        rebuilt(shop)
    with pytest.raises(BadImagesError):
        rebuilt(shop, "week1", "week2")
    with pytest.raises(SettingsError, match="no setting 'speed'"):
        rebuilt(shop, speed=2)
    with pytest.raises(KeyboardInterrupt):
        shop.rebuild("week1", "week2", skip_bad=True, progress=Listener(stop_at=0), **OTHER)
    assert files_of(shop.path) == before
    assert "6 image(s) are new to the model" in rebuilt(shop, "week1", "week2", skip_bad=True)


def test_it_says_when_much_of_what_was_learned_is_missing(tmp_path):
    taught("ab", memory=4).save(tmp_path)
    assert "learned from 22 images and is rebuilt from only 6" in rebuilt(twf.Workspace(tmp_path))


def test_a_models_own_code_and_weights_must_be_given_again(shop):
    rebuilt(shop, backbone=Speck, image_size=8)
    with pytest.raises(SettingsError, match="backbone of its own code"):
        shop.rebuild()
    index = json.loads((shop.path / "model.json").read_bytes())
    index["states"][-2]["weights"] = "0" * 64
    (shop.path / "model.json").write_text(json.dumps(index))
    shop.rollback()
    with pytest.raises(SettingsError, match="give `weights` again"):
        shop.rebuild()


def test_classes_are_forgotten_on_both_sides_of_a_rebuild(shop):
    shop.forget("z")
    shop.rename("d", "b", merge=True)
    rebuilt(shop, readout="head")
    shop.rename("b", "y")
    with pytest.raises(SettingsError, match="'d'; it is called 'y' now"):
        shop.forget("d")
    assert shop.forget("y") == 6
    assert [state.classes for state in Store(shop.path).kept()] == [list("ac")] * 4
    shop.forget("c")
    assert kept_sources(shop.path) == {f"week2/a/{number}.png" for number in range(3)}
    for _ in range(3):
        shop.rollback()
    assert shop.open().classes == ["a"]


@pytest.mark.parametrize(
    ("how", "data"), [("file", []), *((how, ["week1"]) for how in ("file", "name", "id", "former id", "class"))]
)
def test_a_forgotten_image_does_not_come_back(shop, data, how):
    former, everything = shop.images("b")[0], kept_sources(shop.path)
    rebuilt(shop, *data, framing="centre")  # so that the two copies look different
    rebuilt(shop, *data, image_size=32)
    image = shop.images("b")[0]
    if how == "class":
        shop.relabel({image.id: "x"}, device="cpu")
        assert shop.forget("x") == 1
    else:
        assert shop.forget(images={"file": image.source, "name": "b/0.png", "id": image.id}.get(how, former.id)) == 1
    assert everything - kept_sources(shop.path) == {"week1/b/0.png"}
    assert not any(each.id in (shop.path / "model.json").read_text() for each in (former, image))
    rebuilt(shop)
    assert len(shop.images("b")) == 2


def test_former_ids_are_kept_only_while_a_state_has_them(shop):
    former = shop.images("z")[0].id
    rebuilt(shop, "week1")
    shop.copy("copy")
    assert former not in Path("copy/model.json").read_text()
    for old, new in ("zy", "yx", "xw"):
        assert former in Path("shop/model.json").read_text()
        shop.rename(old, new)
    assert former not in Path("shop/model.json").read_text()


def test_format_1(tmp_path):
    shop = twf.Workspace(shutil.copytree(FIXTURES / "format-1-kept", tmp_path / "model"))
    shop.rebuild(**TINY | {"method": "twf-plus"})
    assert labels_of(shop.open(), "abce") == ["ant", "b", "c", "e"] and shop.info()["settings"]["framing"] == "centre"
    shop.forget("e")
    shop.rollback()
    assert shop.open(backbone=Speck).classes == ["ant", "b", "c"]
