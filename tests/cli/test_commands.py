import contextlib
import csv
import io
import signal
import sys
from unittest.mock import Mock

import pytest
from helpers import TINY_FLAGS, files_of, pictures, python, taught, write_classes, write_splits
from PIL import Image


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved")
    taught(["=1+1", "[red]b", "c"]).save(path)
    return path


def test_a_models_life(command, tmp_path):
    model, first, second = tmp_path / "shop", tmp_path / "week1", tmp_path / "week2"
    command("check", write_splits(first, "bcdef", 20))
    assert "New classes: b, c, d, e, f" in command("learn", model, first, *TINY_FLAGS).out
    update = command("learn", model, write_classes(second, "agh", 20), "--json").json
    assert (update["new_classes"], update["old"]["images"], update["new"]["images"]) == (list("agh"), 10, 6)
    assert command("info", model, "--json").json["classes"] == list("bcdefagh")

    (tmp_path / "bad/oops").mkdir(parents=True)
    for index, image in enumerate(pictures("b", 40, seed=5)):
        Image.fromarray(image).save(tmp_path / f"bad/oops/{index}.png")
    before = files_of(model)
    refused = command("learn", model, tmp_path / "bad", "--max-drop", 2, "--validation", first, code=3)
    assert "oops" in refused.out and "refused" in refused.err and files_of(model) == before
    command("learn", model, tmp_path / "bad")
    assert command("history", model).out.count("learn") == 3
    command("rollback", model)
    assert files_of(model) == before

    command("forget", model, "g")
    command("rename", model, "h", "hazelnut")
    result = command("evaluate", model, first, "--report", tmp_path / "page.html", "--json").json
    assert result["accuracy"] >= 0.9 and result["images"] == 20 and list(result["per_class"]) == list("bcdef")
    assert "Confusion matrix" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert command("export", model, tmp_path / "shop.onnx", "--json").json["classes"] == [*"bcdefa", "hazelnut"]


def test_predict_goes_on_past_a_bad_file_and_keeps_text_as_text(command, model, tmp_path):
    photos = write_classes(tmp_path / "photos", ["=1+1", "[red]b"], 1)
    (photos / "empty.jpg").touch()
    lines = command("predict", model, photos, "--json", "--top", 2, code=1).lines
    assert [line["label"] for line in lines] == [None, "=1+1", "[red]b"]
    assert lines[0]["error"] == "not an image" and len(lines[1]["top"]) == 2 and 0.5 < lines[1]["probability"] <= 1
    rows = list(csv.DictReader(io.StringIO(command("predict", model, photos, "--csv", code=1).out)))
    assert [row["label"] for row in rows] == ["", "'=1+1", "[red]b"]
    assert command("predict", model, photos / "[red]b").out.count("[red]b") == 2
    assert "none of these" in command("predict", model, photos / "[red]b", "--max-novelty", 0).out


def test_names_stay_text_in_the_evaluation_page(command, model, tmp_path):
    command("rename", model, "c", "<img src=x>")
    write_classes(tmp_path / "data", ["=1+1", "c"], 2)
    (tmp_path / "list.csv").write_text("path,label\ndata/c/002.png,=1+1\ndata/=1+1/000.png,<img src=x>\n")
    command("evaluate", model, tmp_path / "list.csv", "--report", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<img src=x" not in page and "&lt;img src=x&gt;" in page and page.count("data:image/jpeg") == 2
    assert "Model model, after 1 update(s): twf-plus on test_resnet at 32 px" in page
    assert ">c/002.png<" in page and tmp_path.name not in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("learn MODEL DATA --method twf", "fixed method as twf-plus"),
        ("learn MODEL DATA --backbone resnet18", "fixed backbone as test_resnet"),
        ("learn MODEL DATA --image-size 64", "fixed image_size as 32"),
        ("learn MODEL DATA --set gates=open", "fixed gates as both"),
        ("learn MODEL DATA --weights MODEL/model.json", "other weights"),
        ("learn MODEL DATA --set lr", "KEY=VALUE"),
        ("learn MODEL DATA --epochs 2 --set epochs=3", "given twice"),
        ("learn MODEL nowhere", "nowhere does not exist"),
        ("learn DATA MODEL", "not a twf model"),
        ("predict nowhere DATA", "no model at"),
        ("forget MODEL cc", "did you mean 'c'"),
        ("forget MODEL =1+1 [red]b c", "no class"),
        ("rollback MODEL", "no earlier state"),
        ("bench DATA --out MODEL", "--tasks"),
        ("report MODEL", "run `twf bench"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(command, model, tmp_path, arguments, message):
    data, before = write_classes(tmp_path / "data", "x"), files_of(model)
    words = [word.replace("MODEL", str(model)).replace("DATA", str(data)) for word in arguments.split()]
    outcome = command(*words, code=1)
    assert message in outcome.err and outcome.err.count("\n") == 1 and not outcome.out and files_of(model) == before


def test_ctrl_c_that_a_library_turns_into_its_own_error_is_not_called_damage(command, model, tmp_path, monkeypatch):
    def interrupted_load(_):
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        raise ValueError("could not determine the shape")

    monkeypatch.setattr("safetensors.torch.load", interrupted_load)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert not command("predict", model, tmp_path, code=130).err
    finally:
        signal.signal(signal.SIGINT, inherited)


def test_ctrl_c_exits_quietly_and_frees_the_model(command, model, tmp_path, monkeypatch):
    data, before = write_classes(tmp_path / "data", "x"), files_of(model)
    with monkeypatch.context() as patch:
        patch.setattr("twf.Progress.epoch", Mock(side_effect=KeyboardInterrupt))
        command("learn", model, data, code=130)
    assert files_of(model) == before
    command("learn", model, data)


def test_a_usage_error_is_one_line(command):
    assert command("learn", "a", "b", "--epochs", "none", code=2).err.count("\n") == 1


def test_a_failed_first_update_leaves_no_directory(command, tmp_path):
    (write_classes(tmp_path / "data", "ab", 2) / "a/bad.png").touch()
    assert "bad.png" in command("learn", tmp_path / "model", tmp_path / "data", *TINY_FLAGS, code=1).err
    assert not (tmp_path / "model").exists()
    assert (
        command("learn", tmp_path / "model", tmp_path / "data", *TINY_FLAGS, "--skip-bad", "--json").json["skipped"]
        == 1
    )


def test_bench_with_a_method_of_ones_own(command, tmp_path, own_code):
    (tmp_path / "my_method.py").write_text("from twf.methods.replay import ER\nclass Mine(ER): pass\n")
    write_splits(tmp_path / "data", "abc")
    out = command("bench", "data", "--tasks", "2,1", "--method", "er,my_method:Mine", "--out", "out", *TINY_FLAGS).out
    er, mine = (line.split() for line in out.splitlines()[2:4])
    assert "Class-IL" in out and mine[0] == "my_method:Mine" and er[1:5] == mine[1:5]


def test_a_missing_extra_is_named(command, model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "pip install onnx onnxruntime onnxscript" in command("export", model, tmp_path / "a.onnx", code=1).err


def test_help_and_upkeep_do_not_import_torch(model):
    commands = [
        ["--help"],
        ["learn", "--help"],
        ["learn", "a", "nowhere"],
        ["info", str(model)],
        ["history", str(model)],
    ]
    done = python("-c", f"import sys, twf.cli; print([twf.cli.run(c) for c in {commands}], 'torch' in sys.modules)")
    assert done.stdout.endswith("[0, 0, 1, 0, 0] False\n")
