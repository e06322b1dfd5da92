import json

import pytest
import torch
from helpers import TINY, labelled, write_classes

import twf
from twf.bench.metrics import knn_accuracy, linear_cka, summarise
from twf.errors import DataError, SettingsError, TrainingError
from twf.report.benchmark import write_report
from twf.report.groups import group_runs
from twf.report.tables import summary_table

DATA = {"train": labelled("abcdefghij", 5), "test": labelled("abcdefghij", 2, seed=1)}


def bench(out, methods="er", data=DATA, **options):
    return twf.benchmark(data, out, methods, **TINY | {"tasks": 3, "epochs": 1} | options)


def test_metrics():
    got = summarise([[90], [70, 80], [60, 50, 85]], [[10], [10, 30], [10, 30, 60]])
    assert (got["faa"], got["ff"], got["backward_transfer"]) == (65, 30, -30)
    assert got["average_incremental"] == pytest.approx((90 + 75 + 65) / 3)
    assert (got["curve_by_image"], got["last_by_image"], got["drop_by_image"]) == ([90, 77.5, 72], 72, 18)
    assert got["average_incremental_by_image"] == pytest.approx((90 + 77.5 + 72) / 3)
    assert summarise([[90]], [[1]])["ff"] is None


def test_forgetting_starts_once_a_task_is_learned_and_passes_over_tasks_without_test_images():
    matrix = [[90, None, 99, 10], [80, None, 99, 10], [70, None, 60, 10], [50, None, 40, 30]]
    got = summarise(matrix, [[1, 0, 1, 2]] * 4)
    assert (got["faa"], got["last_by_image"], got["ff"], got["backward_transfer"]) == (40, 37.5, 30, -30)


def test_cka_and_knn():
    x = torch.tensor([[1.0, 0], [-1, 0], [0, 1], [0, -1]])
    assert linear_cka(x, 3 * x.flip(1) + 1) == pytest.approx(1)
    assert linear_cka(x, x[:, :1]) == pytest.approx(0.5**0.5)
    assert knn_accuracy(x, torch.arange(4), x * 2, torch.tensor([0, 1, 2, 0])) == 75


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({}, ["abcd", "efg", "hij"]),
        ({"tasks": [5, 1, 4]}, ["abcde", "f", "ghij"]),
        ({"tasks": 2, "order": list("jihgfedcba")}, ["jihgf", "edcba"]),
        ({"tasks": [10]}, ["abcdefghij"]),
        ({"tasks": "5+2"}, ["abcde", "fg", "hi", "j"]),
        ({"tasks": "0+5"}, ["abcde", "fghij"]),
        ({"tasks": 2, "order": 1993}, ["echga", "dfijb"]),
    ],
)
def test_each_class_is_in_one_task(tmp_path, options, wanted):
    (run,) = bench(tmp_path, "frozen", **options)
    assert ["".join(task) for task in run["config"]["tasks"]] == wanted
    assert [len(row) for row in run["class_il"]["matrix"]] == list(range(1, len(wanted) + 1))
    assert run["task_il"]["faa"] >= run["class_il"]["faa"] >= 90


def test_grid_seeds_and_shuffling(tmp_path):
    runs = bench(tmp_path, ["er", "derpp"], seeds=2, order="shuffled", grid={"alpha": [0.1, 0.5], "er.lr": [0.2]})
    assert [(run["method"], run["config"].get("alpha"), run["config"]["lr"]) for run in runs[::2]] == [
        ("er", None, 0.2),
        ("derpp", 0.1, 0.01),
        ("derpp", 0.5, 0.01),
    ]
    assert runs[0]["config"]["tasks"] == runs[2]["config"]["tasks"] != runs[1]["config"]["tasks"]
    assert json.loads((tmp_path / "results.json").read_bytes()) == runs
    rows = summary_table(group_runs(runs)).rows
    assert [row[0] for row in rows[:3]] == ["er order=shuffled-0", "er order=shuffled-1", "er, mean of 2 orders"]
    assert [row[0] for row in rows[5::3]] == [f"derpp alpha={alpha}, mean of 2 orders" for alpha in (0.1, 0.5)]
    assert ["±" in row[1] for row in rows[:3]] == [False, False, True]
    with pytest.raises(SettingsError, match="no setting 'alpah'"):
        bench(tmp_path, grid={"alpah": [1]})


def test_a_run_that_diverges_is_named_after_the_others_finish(tmp_path):
    with pytest.raises(TrainingError, match=r"1 of 2 run\(s\) failed.*\n  er lr=1e\+30 seed=0: .*not finite"):
        bench(tmp_path, grid={"lr": [1e30, 0.01]})
    assert [run["config"]["lr"] for run in json.loads((tmp_path / "results.json").read_bytes())] == [0.01]


def test_validation_never_reads_the_test_split_and_data_without_one_is_refused(tmp_path):
    (run,) = bench(tmp_path, data={"train": DATA["train"], "test": "does not exist"}, validation=True)
    assert run["config"]["validation"]
    with pytest.raises(DataError, match="train/ and test/"):
        bench(tmp_path, data=write_classes(tmp_path / "flat", "abc", 2))


class Counter(twf.Progress):
    def __init__(self, stop_at=None):
        self.tasks, self.stop_at = [], stop_at

    def task(self, description, total):
        if description == "Training":
            if len(self.tasks) == self.stop_at:
                raise KeyboardInterrupt
            self.tasks.append(total)
        return super().task(description, total)


def test_an_interrupted_bench_resumes_at_its_last_finished_task(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        bench(tmp_path / "a", "twf", progress=Counter(stop_at=2))
    counter = Counter()
    (resumed,), (unbroken,) = bench(tmp_path / "a", "twf", progress=counter), bench(tmp_path / "b", "twf")
    bench(tmp_path / "a", "twf", progress=counter)
    assert len(counter.tasks) == 1 and resumed | {"seconds": 0} == unbroken | {"seconds": 0}
    log = [json.loads(line) for line in (tmp_path / "a" / resumed["log"]).read_text().splitlines()]
    assert [line["task"] for line in log] == [0, 1, 2]
    assert {"new", "logits", "labels", "distance", "diversity", "gate_replay", "open4"} <= log[-1].keys()


def test_the_report_holds_everything_and_keeps_text_as_text(tmp_path):
    data = {split: labelled(["<script>", "a_b", "c"], 5, seed) for seed, split in enumerate(("train", "test"))}
    runs = bench(tmp_path, ["joint", "twf", "frozen"], data, drift=True)
    assert max(runs[2]["drift"][-1]["cka_distance"]) < 1e-6 < max(runs[1]["drift"][-1]["cka_distance"])
    runs[0]["method"] = runs[0]["config"]["method"] = "=cmd|$x_$"
    (tmp_path / "results.json").write_text(json.dumps(runs))
    page, markdown, latex, table = (file.read_text(encoding="utf-8") for file in write_report(tmp_path))
    assert (
        page.count("data:image/png") == 3 and "<script" not in page and "http" not in page.replace("data:", "")[:2000]
    )
    assert r"=cmd\|$x\_$" in markdown and r"=cmd\textbar{}\$x\_\$" in latex and "\n'=cmd" in table
