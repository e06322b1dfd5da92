import csv
import shutil
from pathlib import Path

import pytest
from data.samples import counts, read, write
from helpers import write_classes
from hypothesis import given
from hypothesis import strategies as st

from twf.data.read import read_labelled, read_unlabelled
from twf.data.sheets import spreadsheet_row, unescaped, write_manifest
from twf.errors import DataError

AWKWARD = ["=1+1", "'=1+1", "-x", "007", "'007", "3-4", "1e5", "true", "NA", "[1]", "'s-Hertogenbosch", 'é, "x"', "7"]
PREDICTED = "path,label,probability,novelty,error\n"


@pytest.fixture
def sheet(tmp_path):
    """Writes what `sort` would for (label, group) pairs."""

    def make(*pairs, name="out/sorted.csv"):
        write(tmp_path, " ".join(f"photos/{index}.png" for index in range(len(pairs))))
        rest = {"suggestion": "apple", "probability": 0.123456, "novelty": 0.7, "error": None}
        rows = [
            {"path": tmp_path / f"photos/{index}.png", "label": label, "group": group, **rest}
            for index, (label, group) in enumerate(pairs)
        ]
        write_manifest(tmp_path / name, rows)
        return tmp_path / name

    return make


def taken(path):
    source = read_labelled(path, "train")
    assert len(read(path)) == source.count
    return {int(Path(sample.name).stem): sample.label for sample in source.samples}, source.notes


def replace_in(path, old, new):
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def test_one_name_names_a_group_and_the_rest_is_counted(sheet):
    kiwis, mixed = [(None, 0), ("kiwi", 0), (None, 0)], [("fig", 1), (None, 1), ("date", 1)]
    labels, notes = taken(sheet(*kiwis, *mixed, ("apple", None), (None, None), (None, 2), (None, 2), (None, 3)))
    assert labels == {0: "kiwi", 1: "kiwi", 2: "kiwi", 3: "fig", 5: "date", 6: "apple"}
    assert notes == [
        "left out 3 image(s) in 2 unnamed group(s): group-2, group-3",
        "left out 1 image(s) without a label in 1 group(s) whose other rows have different names: group-1",
        "left out 1 image(s) without a label",
    ]


@pytest.mark.parametrize("name", ["kiwi", "7"])
def test_replacing_a_group_names_it_and_no_other(sheet, name):
    path = sheet((None, 1), ("fig", "group-1"), (None, 1), (None, 12))
    replace_in(path, path.read_text(encoding="utf-8").splitlines()[1].split(",")[2], name)
    assert taken(path) == ({0: name, 1: "fig", 2: name}, ["left out 1 image(s) in 1 unnamed group(s): group-12"])


def test_names_come_back_as_they_were_written(sheet):
    path = sheet(*((name, None) for name in AWKWARD))
    assert list(taken(path)[0].values()) == AWKWARD and path.read_bytes().startswith(b"\xef\xbb\xbfpath,label,group")
    cells = [row["label"] for row in csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())]
    assert cells == [f"'{name}" for name in AWKWARD[:8]] + AWKWARD[8:]


@given(st.text("'=-0 1ea\t", max_size=5))
def test_escaping_loses_nothing(text):
    assert unescaped(*spreadsheet_row([text])) == text


def test_a_sheet_can_be_moved_with_or_without_its_photos(sheet, tmp_path, tmp_path_factory):
    path = sheet((None, 0), ("kiwi", 0), name="sorted.csv")
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    assert counts(shutil.move(path, elsewhere)) == {"kiwi": 2}
    shutil.move(tmp_path / "photos", elsewhere)
    assert counts(elsewhere / "sorted.csv") == {"kiwi": 2}


def test_a_sheet_among_its_photos_is_found(sheet, tmp_path, monkeypatch):
    sheet((None, 0), ("kiwi", 0), name="photos/sorted.csv")
    monkeypatch.chdir(tmp_path)
    assert taken("photos") == ({0: "kiwi", 1: "kiwi"}, [f"using the labels in {Path('photos/sorted.csv')}"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("kiwi", "", "no labels; type a name into"),
        ("kiwi", "#NAME?", "line 3: the label #NAME. is a spreadsheet's error"),
        ("novelty", "other", "line 2: the label is empty; a file from sort needs"),
        ("kiwi", "kiwi, gold", "line 3: more cells than headings"),
        ("kiwi,group-0", "kiwi", "line 3: fewer cells than headings"),
    ],
)
def test_faults_in_a_sheet_are_named(sheet, old, new, message):
    replace_in(path := sheet((None, 0), ("kiwi", 0)), old, new)
    with pytest.raises(DataError, match=message):
        read(path)


def test_an_ordinary_manifest_keeps_its_meaning(tmp_path):
    write(tmp_path, "0.png 1.png", {"a.csv": "path,label,group\n0.png,'=a,x\n1.png,b,x\n"})
    assert taken(tmp_path / "a.csv") == ({0: "'=a", 1: "b"}, [])
    replace_in(tmp_path / "a.csv", ",b,", ",,")
    with pytest.raises(DataError, match=r"line 3: the label is empty$"):
        read(tmp_path / "a.csv")


def test_gaps_that_a_database_filled_are_no_class(tmp_path):
    write(tmp_path, "0.png 1.png", {"a.csv": PREDICTED + "0.png,NULL,0.5,0.9,NULL\n1.png,b,0.5,0.1,NULL\n"})
    assert taken(tmp_path / "a.csv")[0] == {1: "b"}


@pytest.mark.parametrize("zipped", [False, True])
def test_predictions_saved_anywhere_are_a_manifest(command, model, tmp_path, tmp_path_factory, monkeypatch, zipped):
    monkeypatch.chdir(tmp_path)
    command("rename", model, "b", "=b")
    write_classes(tmp_path / "@photos", "ab", 2)
    (tmp_path / "@photos/empty.jpg").touch()
    photos = Path(shutil.make_archive("@photos", "zip", "@photos")).name if zipped else "@photos"
    text = command("predict", model, photos, "--csv", "--top", 2, code=1).out
    elsewhere = write(tmp_path_factory.mktemp("elsewhere"), files={"p.csv": text})
    write(tmp_path, files={"p.csv": text, "out/may/p.csv": text})
    assert counts(elsewhere / "p.csv") == counts("p.csv") == {"a": 2, "=b": 2}
    assert read_unlabelled("p.csv").count == 5
    monkeypatch.chdir(elsewhere)
    assert counts(tmp_path / "p.csv") == counts(tmp_path / "out/may/p.csv") == {"a": 2, "=b": 2}
    assert "left out 1 image(s) without a label" in command("learn", model, tmp_path / "p.csv", "--epochs", 1).err


def test_paths_that_lead_to_two_sets_of_images_are_refused(tmp_path, monkeypatch):
    write(tmp_path, "may/0.png june/0.png", {"may/p.csv": PREDICTED + "0.png,a,0.5,0.1,\n"})
    monkeypatch.chdir(tmp_path / "june")
    with pytest.raises(DataError, match="different images"):
        read("../may/p.csv")
