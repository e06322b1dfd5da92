import numpy as np
import pandas as pd
import polars as pl
import pytest
from data.samples import counts, png, read, write
from helpers import labelled, pictures, python, taught
from PIL import Image

import twf
from twf.data.read import read_labelled, read_unlabelled
from twf.errors import DataError

NAMES = ["0.png", "1.png", "2.png"]
library = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, " ".join(NAMES)))


def pairs(data, labels=None, split="train"):
    return [(sample.name, sample.label) for sample in read_labelled(data, split, labels).samples]


@library
@pytest.mark.parametrize(
    "columns",
    [
        {"path": NAMES, "label": ["a", "b", "a"]},
        {"species": ["a", "b", "a"], "where": NAMES},
        {"id": [7, 8, 9], "File Name": NAMES, "Class": [["a"], ["b"], ["a"]], "vector": [[0.5, 1.0]] * 3},
        {"path": NAMES, "mask": NAMES[::-1], "label": ["a", "b", "a"], "label_2": ["x", "y", "z"]},
        {"image": NAMES, "a": [1, 0, 1], "b": [0.0, 1.0, 0.0]},
    ],
)
def test_columns_are_found_as_in_a_manifest(frame, columns):
    assert pairs(frame(columns)) == list(zip(NAMES, "aba", strict=True))
    assert [sample.name for sample in read_unlabelled(frame(columns)).samples] == NAMES


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "held",
    [png, lambda name: {"bytes": png(name), "path": name}, lambda name: Image.fromarray(pictures(name, 1, 0, 8)[0])],
)
def test_images_may_be_held_in_the_frame(frame, held):
    data = frame({"path": ["gone.png"] * 3, "picture": list(map(held, NAMES)), "label": [3, 10, 3]})
    assert read(data).ids.tolist() == read((NAMES, [3, 10, 3])).ids.tolist() and counts(data) == {"3": 2, "10": 1}


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([1, 2, 1], dtype="category"),
        pd.Series([1, 2, 1], dtype="Int64"),
        pd.Series([1.0, 2.0, 1.0]),
        pl.Series(["1", "2", "1"], dtype=pl.Categorical),
        pl.Series(["1", "2", "1"], dtype=pl.Enum(["2", "1"])),
    ],
)
def test_kinds_of_labels(labels):
    data = (pd if isinstance(labels, pd.Series) else pl).DataFrame({"path": NAMES, "label": labels})
    forms = (data, (data, labels), (data["path"], labels), (NAMES, data[["label"]]))
    assert [counts(form) for form in forms] == [{"1": 2, "2": 1}] * 4


def test_rows_go_by_position_not_by_index():
    data = pd.DataFrame({"path": NAMES, "label": list("abc"), "kind": list("xyz")}).iloc[[2, 0]]
    assert pairs(data) == pairs(data.path, data.label) == [("2.png", "c"), ("0.png", "a")]
    assert pairs(data, "kind") == [("2.png", "z"), ("0.png", "x")]


@library
def test_a_split_is_taken_to_learn_but_every_row_is_predicted(frame):
    data = frame({"path": NAMES, "label": ["a", "b", None], "split": ["test", "train", "unlabelled"]})
    assert (pairs(data), pairs(data, split="test")) == ([("1.png", "b")], [("0.png", "a")])
    assert read_unlabelled(data).count == 3


@library
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"path": NAMES, "label": ["a", None, "a"]}, "row 1: the label is empty"),
        ({"path": NAMES, "label": [1.0, 2.0, np.nan]}, "row 2: the label is empty"),
        ({"path": [None, *NAMES[1:]], "label": [1, 2, 3]}, "row 0: the path is empty"),
        ({"path": NAMES}, "no column of labels"),
        ({"path": NAMES, "x": [1, 2, 3], "y": [4, 5, 6]}, "which column of the data frame is the label"),
        ({"x": [1], "label": [2]}, "which column of the data frame is the path"),
        ({"path": [], "label": []}, "is empty"),
    ],
)
def test_faults_are_named(frame, columns, message):
    with pytest.raises(DataError, match=message):
        read(frame(columns))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_go_in_and_results_come_out(frame, tmp_path):
    images, labels = labelled("abc", 4)
    paths = [f"photo{index}.png" for index in range(len(labels))]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path)
    student, data = taught(), frame({"path": paths, "label": labels})
    student.learn(data)
    assert student.evaluate(data).accuracy == 1
    results = frame(student.predict(frame({"path": [*paths, None]})["path"], top=2, skip_bad=True))
    assert list(results["label"][:-1]) == labels and results["error"][12]
    assert results["top_labels"][11][0] == "c" and results["top_probabilities"][11][0] > 0.5
    assert counts(results) == dict.fromkeys("abc", 4)
    student.save(tmp_path / "model")
    twf.rename(tmp_path / "model", "a", "x")
    assert list(frame(twf.history(tmp_path / "model"))["action"]) == ["learn", "rename"]


def test_neither_library_is_imported():
    script = "import sys; from twf.data.read import *; read_unlabelled([b''])"
    python("-c", f"{script}; assert not {{'pandas', 'polars'}} & sys.modules.keys()")
