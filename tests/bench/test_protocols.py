import csv
import io

import numpy as np
import pytest
from helpers import Speck, labelled, write_classes, write_splits

import twf
from twf.bench.orders import arrange, several
from twf.bench.protocols import blurred
from twf.errors import DataError, SettingsError
from twf.report.benchmark import write_report
from twf.report.groups import group_runs
from twf.report.tables import summary_csv, summary_table
from twf.update.updater import Updater

SMALL = {"backbone": Speck, "image_size": 8, "device": "cpu", "precision": "float32"}
FLAGS = ["--method", "frozen", "--backbone", "helpers:Speck", "--image-size", 8, "--device", "cpu"]
DATA = {"train": labelled("abcdef", 8), "test": labelled("abcdef", 2, seed=1)}


def bench(out, data=DATA, methods="frozen", **options):
    return twf.benchmark(data, out, methods, **SMALL | options)


def test_order_1993_is_the_usual_one_and_follows_the_datas_own_labels():
    names = [f"{number:03}" for number in range(100)]
    usual = [68, 56, 78, 8, 23, 84, 90, 65, 74, 76]
    assert arrange("1993", names, (), seed=5).positions[:10].tolist() == usual
    assert arrange(1993, names, names[::-1], seed=6).positions[:10].tolist() == [99 - label for label in usual]


@pytest.mark.parametrize(
    ("spec", "wanted"),
    [
        ([["1993", "1996"]], ["1993", "1996"]),
        ([["sorted", "2"]], ["sorted", "2"]),
        ([["2", "0", "1"]], [["2", "0", "1"]]),
        ([["2", "0"]], [["2", "0"]]),  # more likely a slip than two orders
        ([["2"], ["0"]], ["2", "0"]),
    ],
)
def test_numbers_are_orders_unless_they_are_classes(spec, wanted):
    assert several(spec, "012") == wanted


def test_orders_and_seeds_vary_apart_and_are_averaged_apart(tmp_path):
    runs = bench(tmp_path, tasks=2, order=[1993, 1996], seeds=2)
    assert [(run["seed"], run["config"]["order"]) for run in runs] == [(s, o) for s in (0, 1) for o in ("1993", "1996")]
    assert runs[0]["config"]["tasks"] == runs[2]["config"]["tasks"] != runs[1]["config"]["tasks"]
    for run, accuracy in zip(runs, (10, 50, 20, 60), strict=True):
        run["class_il"]["last_by_image"] = accuracy
    table = summary_table(groups := group_runs(runs))
    assert [(row[0], row[table.headings.index("Last, images")], row[-2]) for row in table.rows] == [
        ("frozen order=1993", "15.0 ± 7.1", "2"),
        ("frozen order=1996", "55.0 ± 7.1", "2"),
        ("frozen, mean of 2 orders", "35.0 ± 28.3", "2"),
    ]
    assert [row["order"] for row in csv.DictReader(io.StringIO(summary_csv(groups)))] == ["1993", "1996", "1993 1996"]


def test_accuracy_over_images_weighs_unequal_tasks(tmp_path):
    images, names = labelled({"a": 3, "b": 3, "c": 2}, seed=1)
    images[-2:] = images[:2]  # these look like a
    (run,) = bench(tmp_path, {"train": labelled("abc", 8), "test": (images, names)}, tasks="2+1")
    assert (run["class_il"]["faa"], run["class_il"]["last_by_image"]) == (50, 75)
    assert run["test_images"] == [[6], [6, 2]]


@pytest.fixture
def learned(monkeypatch):
    """The class of each image in each update."""
    updates, run = [], Updater.run

    def listening(self, old, images, *rest):
        updates.append("".join(images.classes[label] for label in images.labels))
        return run(self, old, images, *rest)

    monkeypatch.setattr(Updater, "run", listening)
    return updates


def test_few_shots_follow_a_full_first_task(tmp_path, learned):
    runs = bench(tmp_path, tasks="2+2", shots=3)
    assert learned == ["a" * 8 + "b" * 8, "cccddd", "eeefff"] and runs[0]["test_images"][-1] == [4, 4, 4]
    assert "Drop" in summary_table(group_runs(runs)).headings


@pytest.mark.parametrize("seed", range(5))
def test_blurry_tasks_keep_the_disjoint_classes_and_move_a_share_of_the_rest(seed):
    labels, classes = np.arange(20).repeat(50), np.random.default_rng(9).permutation(20)
    sharp, blurry = (blurred(labels, classes, 5, 50, moved, rng=np.random.default_rng(seed)) for moved in (0, 10))
    assert sorted(np.concatenate(blurry)) == list(range(1000))
    assert sum(len(set(labels[rows])) for rows in sharp) == 20 < sum(len(set(labels[rows])) for rows in blurry)
    moved = np.concatenate([np.setdiff1d(*pair) for pair in zip(blurry, sharp, strict=True)])
    assert 0 < len(moved) <= 50 and set(labels[moved]) <= set(classes[10:])


def test_a_blurry_stream_is_scored_on_the_classes_met_whatever_the_training_seed(tmp_path, learned):
    runs = bench(tmp_path, tasks=3, blurry="50/30", update_size=10, seeds=2)
    assert list(map(len, learned[:5])) == [10, 10, 10, 10, 8] and learned[:5] == learned[5:]
    met = [len(set("".join(learned[:end]))) for end in range(1, 6)]
    assert list(map(sum, runs[0]["test_images"])) == [2 * count for count in met]
    assert len(write_report(tmp_path)) == 4


def test_domains_are_all_scored_after_every_update_and_no_path_is_shown(tmp_path, command):
    for seed, name in enumerate(("photo", "art", "sketch")):
        write_classes(tmp_path / "pacs" / name / "train", "ab", 6, seed)
        write_classes(tmp_path / "pacs" / name / "test", "ab", seed + 1, 9)
    out = tmp_path / "out"
    runs = command("bench", tmp_path / "pacs", "--domains", "--out", out, "--json", *FLAGS).json
    assert runs[0]["config"]["folders"] == ["art", "photo", "sketch"] and runs[0]["test_images"] == [[4, 2, 6]] * 3
    order = ["--order", "sketch,art,photo"]
    runs = command("bench", tmp_path / "pacs", "--domains", *order, "--out", out, "--json", *FLAGS).json
    assert runs[0]["test_images"][0] == [6, 4, 2]
    texts = [file.read_text(encoding="utf-8") for file in write_report(out)]
    assert all("helpers:Speck" in text and "mean of 2 orders" in text for text in texts)
    assert not any(str(tmp_path) in text for text in (*texts, (out / "results.json").read_text()))


def test_any_folders_are_updates(tmp_path, command, learned):
    weeks = [write_classes(tmp_path / f"week{n}", names, 5, n) for n, names in enumerate(("cd", "ac", "d"))]
    arguments = ["bench", *weeks, "--out", tmp_path / "out", "--json", *FLAGS]
    assert "week0 has none; give --test or --validation" in command(*arguments, code=1).err
    arguments += ["--test", write_classes(tmp_path / "held", "acd", 2, 9)]
    (run,) = command(*arguments).json
    assert [sorted(set(update)) for update in learned] == run["config"]["tasks"] == [["c", "d"], ["a", "c"], ["d"]]
    assert run["class_il"]["matrix"] == [[100], [100, 100], [100, 100, None]]
    next((weeks[0] / "d").iterdir()).rename(weeks[2] / "d" / "late.png")
    assert command(*arguments).json[0]["log"] != run["log"]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"tasks": "2+"}, "or 50\\+10; not '2\\+'"),
        ({"tasks": "6+2"}, "none of the 6 classes"),
        ({"tasks": "2+0"}, "none of the 6 classes"),
        ({"tasks": 2, "order": 2**32}, "a number such as 1993"),
        ({"tasks": 2, "order": ["a", "b"]}, "names each of these once"),
        ({"tasks": 2, "blurry": "50"}, "two percentages"),
        ({"tasks": 2, "blurry": (50, 101)}, "two percentages"),
        ({"tasks": "4+1", "blurry": "50/10"}, "give `tasks` a number"),
        ({"tasks": 2, "update_size": 5}, "serves only"),
        ({"tasks": 2, "shots": 0}, "1 or more"),
        ({"tasks": 2, "data": [DATA, DATA]}, "leave out `tasks`"),
        ({"tasks": 2, "test": DATA["test"], "validation": True}, "leave out `test`"),
    ],
)
def test_a_bad_protocol_is_named(tmp_path, options, problem):
    with pytest.raises(SettingsError, match=problem):
        bench(tmp_path, **options)


def test_splits_are_not_domains(tmp_path):
    with pytest.raises(DataError, match="two or more domains; it has: test, train"):
        bench(tmp_path / "out", write_splits(tmp_path / "data", "ab", 1, 1), domains=True)
