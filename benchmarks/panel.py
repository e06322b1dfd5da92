"""Accuracy, time and state on six streams that one recipe has to serve.

    python benchmarks/panel.py DATA [--rows default,frozen,reference,fast,best] [--streams cars,leaves] [--seeds 3]
    python benchmarks/panel.py DATA --validation --rows default --set lr=1e-5 --results trial.jsonl

DATA has a folder for each data set, with train/, test/ and perhaps val/ class folders. Each finished run is added to
the results file and not repeated. Tasks are consecutive runs of the sorted class names.
"""

import argparse
import functools
import itertools
import json
import math
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import twf
from twf.bench.suite import LEVEL
from twf.data.read import read_labelled
from twf.data.sizes import has_small_images
from twf.errors import TrainingError

# The folder, the tasks, and the most training and test images of a class.
STREAMS = {
    "small CIFAR-100": ("cifar100", 10, 100, 30),
    "grocery": ("grocery", 9, None, None),
    "cars": ("cars", 5, None, None),
    "characters": ("chars74k", 6, None, None),
    "plankton": ("plankton", 5, None, None),
    "leaves": ("plantvillage", 5, None, None),
}
TRAINED = {"epochs": 10, "batch_size": 32}  # the papers' batches of 128 would give these updates few steps
RIVALS = {
    "simplecil": {"method": "simplecil"},
    "fecam": {"method": "fecam"},
    **{name: {"method": name, **TRAINED} for name in ("ranpac", "slca", "l2p", "dualprompt", "coda-prompt", "inflora")},
    "twf": {"method": "twf", "trained_stages": 4, **TRAINED},
}
ROWS = {
    "default": {},
    "frozen": {"method": "frozen"},
    "reference": {"method": "joint"},
    "at-once": {},
    "fast": {"effort": "fast"},
    "best": {"effort": "best"},
    "no-memory": {"memory": 0},
    **RIVALS,
}
# Tried on validation images in turn, and kept if better. The same rows have their rates chosen there.
GENTLE_CROPS = {"crop_area": 0.5, "flip": False}
CHOICES: dict[str, list[dict[str, Any]]] = {
    "reference": [{"flip": True}, {"zoom": 1, "crop_area": 0.35}],
    "fecam": [{"diagonal_shrinkage": 0.3}, {"diagonal_shrinkage": 10, "off_diagonal_shrinkage": 10}],
    "ranpac": [GENTLE_CROPS, {"adapter": False}],
    **{name: [GENTLE_CROPS] for name in ("slca", "l2p", "dualprompt", "coda-prompt", "inflora")},
    "twf": [],
}
LONGER = {"epochs": 30}  # the reference's last choice, so that its search is not three times as long
RATE_STEP, MOST_RATE_STEPS = 2.5, 4

Classes = list[list[Path]]
Labelled = tuple[list[Path], list[str]]


def read(folder: Path, most: int | None) -> Classes:
    return [sorted(each.iterdir())[:most] for each in sorted(folder.iterdir())]


def by_colour(files: list[Path]) -> list[Path]:
    """In order along the main axis of their colours. Photos of one shoot are alike, so a cut seldom parts them."""
    cells = (np.asarray(Image.open(file).convert("RGB").resize((32, 32))).reshape(-1, 3) // 64 for file in files)
    roots = np.sqrt([np.bincount(each @ [16, 4, 1], minlength=64) for each in cells])
    return [files[row] for row in np.argsort(np.linalg.svd(roots - roots.mean(0), full_matrices=False)[0][:, 0])]


@functools.cache
def splits(data: Path, stream: str, validation: bool) -> tuple[Classes, Classes]:
    folder, _, most_train, most_test = STREAMS[stream]
    train, scored = read(data / folder / "train", most_train), data / folder / ("val" if validation else "test")
    if scored.exists():
        return train, read(scored, most_test)
    ordered = [by_colour(files) for files in train]
    return [files[: len(files) * 11 // 20] for files in ordered], [files[-len(files) // 3 :] for files in ordered]


def labelled(classes: Classes) -> Labelled:
    return [file for files in classes for file in files], [file.parent.name for files in classes for file in files]


def measure(learner: twf.Learner, updates: list[Labelled], test: Labelled) -> dict[str, float]:
    clock = time.process_time if learner.runtime.device.type == "cpu" else time.perf_counter  # summed over cores
    began = clock()
    for update in updates:
        learner.learn(*update)
    seconds, result = clock() - began, learner.evaluate(*test)
    with tempfile.TemporaryDirectory() as directory:
        learner.save(directory)
        size = twf.info(directory)["state_bytes"]
    figures = {"accuracy": 100 * result.accuracy, "calibration_error": 100 * result.calibration_error}
    return {**figures, "seconds": seconds, "megabytes": size / 1e6}


class Panel:
    def __init__(self, data: Path, results: Path) -> None:
        self.data, self.results = data, results

    def runs(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.results.read_text().splitlines()] if self.results.exists() else []

    def run(self, stream: str, row: str, validation: bool, **settings: Any) -> dict[str, Any]:
        learner = twf.Learner(holdout=0, **LEVEL | ROWS[row] | settings)
        train, test = splits(self.data, stream, validation)
        tasks = np.array_split(np.arange(len(train)), 1 if row in ("reference", "at-once") else STREAMS[stream][1])
        updates = [labelled([train[label] for label in task]) for task in tasks]
        values = learner.recipe(lambda: has_small_images(read_labelled(updates[0], "train"))).values
        key = {"stream": stream, "row": row, "validation": validation, "device": learner.runtime.device.type}
        for run in self.runs():  # a setting that is newer than the run does not count
            if run.items() >= key.items() and run["settings"].items() <= values.items():
                return run
        try:
            figures = measure(learner, updates, labelled(test))
        except TrainingError:  # a rate that is too high is a result of the search too
            if not validation:
                raise
            figures = {"accuracy": 0}
        run = {**key, **figures, "precision": learner.runtime.precision, "settings": values}
        self.results.parent.mkdir(parents=True, exist_ok=True)
        with self.results.open("a") as file:
            file.write(json.dumps(run) + "\n")
        return run

    def chosen(self, stream: str, row: str, settings: dict[str, Any]) -> dict[str, Any]:
        def gains(change: dict[str, Any]) -> bool:
            old, new = (self.run(stream, row, True, **each)["accuracy"] for each in (settings, settings | change))
            settings.update(change if new > old else {})
            return new > old

        def rates(names: tuple[str, ...], factor: float) -> dict[str, float]:
            now = self.run(stream, row, True, **settings)["settings"]
            return {name: float(f"{now[name] * factor:.4g}") for name in names}

        def climb(*names: str) -> None:
            for factor in (RATE_STEP, 1 / RATE_STEP):
                if sum(itertools.takewhile(bool, (gains(rates(names, factor)) for _ in range(MOST_RATE_STEPS)))):
                    break

        for change in CHOICES[row]:
            gains(change)
        if row == "reference":
            climb("lr")
            climb("head_lr")
            gains(LONGER)
        elif row != "fecam" and settings.get("adapter", True):
            climb("lr", "head_lr")
        return settings

    def cells(self, stream: str, row: str, seeds: int, validation: bool, settings: dict[str, Any]) -> list[str]:
        if row in CHOICES and "lr" not in settings:
            settings = self.chosen(stream, row, dict(settings))
        repeats = range(seeds if row in ("default", "fast", "best") else 1)
        runs = [self.run(stream, row, validation, **settings, seed=seed) for seed in repeats]
        spread = f" ± {statistics.stdev(run['accuracy'] for run in runs):.1f}" if len(runs) > 1 else ""
        accuracy, error, seconds, megabytes = (
            statistics.fmean(run.get(name, math.nan) for run in runs)
            for name in ("accuracy", "calibration_error", "seconds", "megabytes")
        )
        return [stream, row, f"{accuracy:.1f}{spread}", f"{error:.1f}", f"{seconds:.0f}", f"{megabytes:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "panel.jsonl")
    parser.add_argument("--rows", default="default,frozen,reference,fast,best", help=f"of {', '.join(ROWS)}")
    parser.add_argument("--streams", default=",".join(STREAMS))
    parser.add_argument("--seeds", type=int, default=3, help="for the default at each effort")
    parser.add_argument("--validation", action="store_true", help="never read test/")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    panel, settings = Panel(args.data, args.results), dict(pair.split("=", 1) for pair in args.set)
    print("| Stream | Row | Accuracy | Calibration error | Seconds | State, MB |\n|---|---|---:|---:|---:|---:|")
    for stream in args.streams.split(","):
        for row in args.rows.split(","):
            print(f"| {' | '.join(panel.cells(stream, row, args.seeds, args.validation, settings))} |", flush=True)


if __name__ == "__main__":
    main()
