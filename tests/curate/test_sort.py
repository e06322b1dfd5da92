import csv
import tracemalloc

import numpy as np
import pytest
import torch
from helpers import labelled, learner, write_classes

import twf
from twf.curate.grouping import familiar, groups


def kinds(sizes, spread=0.4, seed=0):
    generator, labels = torch.Generator().manual_seed(seed), np.arange(len(sizes)).repeat(sizes)
    centres = torch.randn(len(sizes), 64, generator=generator)
    return centres[labels] + spread * torch.randn(len(labels), 64, generator=generator), labels


@pytest.mark.parametrize("sizes", [[300, 40, 8, 3], [20], [5, 4, 3]])
def test_groups_are_found_with_nobody_saying_how_many(sizes):
    features, labels = kinds([*sizes, 1, 1, 2])
    assert groups(features).tolist() == np.where(labels < len(sizes), labels + 1, 0).tolist()


def test_unrelated_photos_make_no_group_and_copies_one():
    assert not groups(kinds([1] * 40)[0]).any()
    assert groups(torch.ones(5, 8)).tolist() == [1] * 5 and groups(torch.ones(0, 8)).tolist() == []


def test_photos_that_are_alike_vouch_for_each_other():
    features, labels = kinds([5, 5])
    novelty = np.array([0.2, 0.2, 0.2, 0.2, 0.6, 0.8, 0.8, 0.8, 0.8, 0.48])
    assert familiar(features, novelty, 0.5).tolist() == (labels == 0).tolist()


@pytest.mark.slow
def test_grouping_needs_no_matrix_of_all_pairs():
    features = kinds([1000] * 6)[0]
    groups(features[:10])  # imports
    tracemalloc.start()
    found, peak = groups(features), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.max() == 6 and peak < 6000**2 * 4 / 2


def test_a_learner_without_classes_only_makes_groups():
    rows = twf.sort(learner(), [*labelled("xy", 6)[0], b"no image"])
    assert {each.label for each in rows} == {None} and rows[-1].error and all(each.group for each in rows[:-1])
    assert not {each.group for each in rows[:6]} & {each.group for each in rows[6:]}


def test_a_sorted_inbox_becomes_the_next_update(model, tmp_path, command):
    inbox, out = write_classes(tmp_path / "inbox", "axy", seed=1), tmp_path / "sorted.csv"
    lines = command("sort", model, inbox, "--out", out, "--json").lines
    assert [line["label"] for line in lines] == ["a"] * 12 + [None] * 24
    a, x, y = ([line["group"] for line in lines[start : start + 12] if line["group"]] for start in (0, 12, 24))
    assert not a and min(len(x), len(y)) >= 9 and not set(x) & set(y)
    assert "give --overwrite" in command("sort", model, inbox, "--out", out, code=1).err
    assert f"{len(x + y)} in new groups" in command("sort", model, inbox, "--out", out, "--overwrite").out

    rows = list(csv.DictReader(out.read_text("utf-8-sig").splitlines()))
    for row in {row["group"]: row for row in rows if str(inbox / "x") in row["path"]}.values():
        row["label"] = "Xigua"
    with out.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    learned = command("learn", model, out, "--json")
    assert learned.json["new_classes"] == ["Xigua"] and f"left out {len(y)} image(s) in" in learned.err
    assert twf.load(model).predict(labelled("x", 1, seed=2)[0])[0].label == "Xigua"
