import os
import pickle

import huggingface_hub
import numpy as np
import pytest
import scipy.io
from helpers import Speck, pictures, write_classes, write_splits
from PIL import Image

import twf
from twf.bench.datasets import DATA_SETS
from twf.bench.scenarios import find_scenario
from twf.data.decode import View
from twf.data.images import collect
from twf.errors import DataError
from twf.methods import METHODS
from twf.report.groups import group_runs
from twf.report.published import VIT_SCENARIOS
from twf.report.tables import summary_table

NAMES = [f"{number:03}.name" for number in range(1, 11)]
IMAGES = np.concatenate([pictures(name, 1) for name in NAMES])


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, "PNG")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """All five data sets in their official formats: ten classes, whose test images are IMAGES."""
    root = tmp_path_factory.mktemp("official")
    rows, labels = IMAGES.transpose(0, 3, 1, 2).reshape(10, -1), list(range(10))
    files = {f"cifar-10-batches-py/data_batch_{n}": {"data": rows ^ n, "labels": labels} for n in range(1, 6)}
    files["cifar-10-batches-py/test_batch"] = {"data": rows, "labels": labels}
    files["cifar-10-batches-py/batches.meta"] = {"label_names": NAMES}
    for split, noise in (("train", 1), ("test", 0)):
        files[f"cifar100/cifar-100-python/{split}"] = {
            "data": rows ^ noise,
            "fine_labels": labels,
            "coarse_labels": [0] * 10,
        }
        (root / "svhn").mkdir(exist_ok=True)
        digits = {"X": IMAGES.transpose(1, 2, 3, 0) ^ noise, "y": np.array([10, *range(1, 10)])[:, None]}
        scipy.io.savemat(root / f"svhn/{split}_32x32.mat", digits)
    files["cifar100/cifar-100-python/meta"] = {"fine_label_names": NAMES, "coarse_label_names": ["all"]}
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(pickle.dumps(content, 2))
    tiny, cub, tables = root / "tiny-imagenet-200", root / "cub200/CUB_200_2011", {}
    for index, (name, image) in enumerate(zip(NAMES, IMAGES, strict=True)):
        save(image[..., 0], tiny / f"train/{name}/images/{name}_0.JPEG")
        (tiny / f"train/{name}/{name}_boxes.txt").touch()
        save(image, tiny / f"val/images/val_{index}.JPEG")
        save(image, tiny / f"test/images/test_{index}.JPEG")
        tables.setdefault(tiny / "val/val_annotations.txt", []).append(f"val_{index}.JPEG\t{name}\t0\t0\t9\t9")
        for trains in (0, 1):
            save(image[..., 0] if trains else image, cub / f"images/{name}/{trains}.jpg")
            cells = {"images": f"{name}/{trains}.jpg", "image_class_labels": index + 1, "train_test_split": trains}
            for table, cell in cells.items():
                tables.setdefault(cub / f"{table}.txt", []).append(f"{2 * index + trains + 1} {cell}")
    for path, lines in tables.items():
        path.write_text("\n".join(lines) + "\n")
    return root


@pytest.mark.parametrize("name", DATA_SETS)
def test_official_files(root, name):
    train, test = (collect(DATA_SETS[name].read(root, split), View(32)) for split in ("train", "test"))
    assert train.classes == test.classes == (list("0123456789") if name == "svhn" else NAMES)
    assert test.labels.tolist() == list(range(10)) and np.array_equal(test.pixels(), IMAGES)
    assert len(train) == (50 if name == "cifar10" else 10) and not np.isin(train.ids, test.ids).any()


def test_a_pickle_that_is_not_cifar_does_not_run(tmp_path):
    (tmp_path / "cifar100").mkdir()
    for name in ("meta", "train"):
        (tmp_path / "cifar100" / name).write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(DataError, match="getcwd"):
        DATA_SETS["cifar100"].read(tmp_path, "train")


def test_an_absent_data_set_is_downloaded_or_explained(tmp_path, monkeypatch):
    def offline(name, local_dir, **_):
        write_classes(local_dir / "train", "a", 1)
        raise OSError("no network")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    for _ in range(2):
        with pytest.raises(DataError, match=r"no network.*cifar-10-batches-py"):
            DATA_SETS["cifar10"].read(tmp_path, "train")
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda name, local_dir, **_: write_splits(local_dir, "ab")
    )
    assert DATA_SETS["cifar10"].read(tmp_path, "test").count == 8


@pytest.mark.slow
@pytest.mark.parametrize(("scenario", "published"), [("a", "83.65"), ("b", "56.83"), ("c", "57.78"), ("d", "43.56")])
def test_scenario(root, tmp_path, scenario, published, command):
    small = ["--epochs", 1, "--batch-size", 2, "--pretrain-epochs", 1, "--per-class", 1, "--image-size", 32, "--json"]
    # The presets' rates diverge on batches of two.
    small += [f"--set={rate}=1e-5" for rate in ("lr", "head_lr", "gate_lr")]
    small += ["--set=gate_tasks=1", "--set=norm_statistics=fixed"] * (scenario == "c")
    done = command("bench", "--scenario", scenario, "--data", root, "--out", tmp_path, "--method", "twf", *small)
    (run,) = done.json
    assert len(run["class_il"]["matrix"]) == (5 if scenario == "a" else 10) and run["config"]["reserve_classes"] == 10
    assert published in summary_table(group_runs([run])).rows[0][3]
    assert ("pretraining on" in done.err) == (scenario != "c") and "published" in done.err
    again = command("bench", "--scenario", scenario, "--data", root, "--out", tmp_path, "--method", "twf", *small)
    assert "pretraining on" not in again.err and again.json == done.json


@pytest.mark.parametrize("scenario", ["a", "a-short", "b", "c", "d"])
def test_the_papers_presets_leave_out_what_our_defaults_add_for_short_runs(scenario):
    def values(method):
        return twf.Learner(method, **find_scenario(scenario).settings(method)).recipe().values

    assert not values("twf")["late_logits"] and not values("derpp")["late_logits"]
    assert values("icarl")["fewest_logits"] == 1


def test_pretrained_weights_are_what_a_learner_starts_from(tmp_path):
    data, out = (IMAGES, NAMES), tmp_path / "weights.safetensors"
    options = {"image_size": 32, "epochs": 1, "batch_size": 4, "device": "cpu"}
    wanted = twf.pretrain(data, out, "test_resnet", **options).model.net.student.state_dict()
    student = twf.Learner("twf", "test_resnet", out, **options)
    student.learn(data)
    assert all(value.equal(wanted[name]) for name, value in student.model.net.sibling.state_dict().items())


@pytest.mark.parametrize("scenario", VIT_SCENARIOS)
def test_every_method_takes_its_vit_preset(scenario):
    presets = {method: find_scenario(scenario).settings(method) for method in METHODS}
    got = {method: twf.Learner(method, **presets[method]).recipe().settings for method in METHODS}
    assert {each.image_size for each in got.values()} == {224}
    assert [method for method, each in got.items() if each.pixel_std != (1, 1, 1)] == ["slca"]
    assert (got["l2p"].backbone, got["l2p"].framing) == ("vit_base_patch16_224.orig_in21k", "crop")
    assert got["ranpac"].framing == ("whole" if scenario == "vit-cifar100" else "crop")


def test_a_vit_scenario_shows_the_published_figure_that_fits_and_what_was_overridden(root, tmp_path):
    small = {"backbone": Speck, "image_size": 8, "device": "cpu"}
    grid = {"simplecil.framing": ["crop", "whole"], "adapter": [False], "projections": [16]}
    runs = twf.benchmark(root, tmp_path, ["simplecil", "ranpac", "frozen"], scenario="vit-cifar100", grid=grid, **small)
    assert runs[0]["config"]["tasks"][:2] == [[NAMES[4]], [NAMES[2]]]
    table = summary_table(group_runs(runs))
    column = table.headings.index("Published last (average)")
    assert [row[column] for row in table.rows] == ["81.28 (87.13)", "83.4‡", "89.0", "–"]
    assert table.notes[1].endswith("unlike scenario vit-cifar100 in backbone, framing, image_size.")
    with pytest.raises(DataError, match="train/ and test/ class folders"):
        twf.benchmark(root, tmp_path, "frozen", scenario="vit-cub", **small)
