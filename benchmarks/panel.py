"""Accuracy, time and state on six streams that one recipe has to serve.

    python benchmarks/panel.py DATA [--rows default,frozen,reference,fast,best] [--streams cars,leaves] [--seeds 3]
    python benchmarks/panel.py DATA --validation --rows default --set lr=1e-5 --results trial.jsonl

DATA has a folder for each data set, with train/, test/ and perhaps val/ class folders. Each finished run is added to
the results file and not repeated. Tasks are consecutive runs of the sorted class names.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

import twf
from twf.bench.suite import LEVEL
from twf.data.read import read_labelled
from twf.data.sizes import has_small_images

# The folder, the tasks, and the most training and test images of a class.
STREAMS = {
    "small CIFAR-100": ("cifar100", 10, 100, 30),
    "grocery": ("grocery", 9, None, None),
    "cars": ("cars", 5, None, None),
    "characters": ("chars74k", 6, None, None),
    "plankton": ("plankton", 5, None, None),
    "leaves": ("plantvillage", 5, None, None),
}
ROWS = {
    "default": {},
    "frozen": {"method": "frozen"},
    "reference": {"method": "joint"},
    "fast": {"effort": "fast"},
    "best": {"effort": "best"},
}
REFERENCE_CHOICES = {"lr": (1e-5, 2e-5, 5e-5), "flip": (False, True)}  # made in turn, on validation images

Classes = list[list[Path]]


def read(folder: Path, most: int | None) -> Classes:
    return [sorted(each.iterdir())[:most] for each in sorted(folder.iterdir())]


def by_colour(files: list[Path]) -> list[Path]:
    """In order along the main axis of their colours. Photos of one shoot are alike, so a cut seldom parts them."""
    cells = (np.asarray(Image.open(file).convert("RGB").resize((32, 32))).reshape(-1, 3) // 64 for file in files)
    roots = np.sqrt([np.bincount(each @ [16, 4, 1], minlength=64) for each in cells])
    return [files[row] for row in np.argsort(np.linalg.svd(roots - roots.mean(0), full_matrices=False)[0][:, 0])]


def splits(data: Path, stream: str, validation: bool) -> tuple[Classes, Classes]:
    folder, _, most_train, most_test = STREAMS[stream]
    train, scored = read(data / folder / "train", most_train), data / folder / ("val" if validation else "test")
    if scored.exists():
        return train, read(scored, most_test)
    ordered = [by_colour(files) for files in train]
    return [files[: len(files) * 11 // 20] for files in ordered], [files[-len(files) // 3 :] for files in ordered]


def labelled(classes: Classes) -> tuple[list[Path], list[str]]:
    return [file for files in classes for file in files], [file.parent.name for files in classes for file in files]


class Panel:
    def __init__(self, data: Path, results: Path) -> None:
        self.data, self.results = data, results

    def runs(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.results.read_text().splitlines()] if self.results.exists() else []

    def run(self, stream: str, row: str, validation: bool, **settings: Any) -> dict[str, Any]:
        learner = twf.Learner(holdout=0, **LEVEL | ROWS[row] | settings)
        train, test = splits(self.data, stream, validation)
        tasks = np.array_split(np.arange(len(train)), 1 if row == "reference" else STREAMS[stream][1])
        updates = [labelled([train[label] for label in task]) for task in tasks]
        values = learner.recipe(lambda: has_small_images(read_labelled(updates[0], "train"))).values
        key = {"stream": stream, "row": row, "validation": validation}
        for run in self.runs():  # a setting that is newer than the run does not count
            if run.items() >= key.items() and run["settings"].items() <= values.items():
                return run
        began = time.process_time()
        for update in updates:
            learner.learn(*update)
        seconds, result = time.process_time() - began, learner.evaluate(*labelled(test))
        with tempfile.TemporaryDirectory() as directory:
            learner.save(directory)
            size = twf.info(directory)["state_bytes"]
        figures = {"accuracy": 100 * result.accuracy, "calibration_error": 100 * result.calibration_error}
        machine = {"precision": learner.runtime.precision, "threads": torch.get_num_threads()}
        run = {**key, **figures, "core_minutes": seconds / 60, "megabytes": size / 1e6, **machine, "settings": values}
        self.results.parent.mkdir(parents=True, exist_ok=True)
        with self.results.open("a") as file:
            file.write(json.dumps(run) + "\n")
        return run

    def cells(self, stream: str, row: str, seeds: int, validation: bool, settings: dict[str, Any]) -> list[str]:
        if row == "reference" and "lr" not in settings:
            for name, values in REFERENCE_CHOICES.items():
                tried = [{**settings, name: value} for value in values]
                settings = max(tried, key=lambda each: self.run(stream, row, True, **each)["accuracy"])
        repeats = range(seeds if row == "default" else 1)
        runs = [self.run(stream, row, validation, **settings, seed=seed) for seed in repeats]
        spread = f" ± {statistics.stdev(run['accuracy'] for run in runs):.1f}" if len(runs) > 1 else ""
        accuracy, error, minutes, megabytes = (
            statistics.fmean(run[name] for run in runs)
            for name in ("accuracy", "calibration_error", "core_minutes", "megabytes")
        )
        return [stream, row, f"{accuracy:.1f}{spread}", f"{error:.1f}", f"{minutes:.1f}", f"{megabytes:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--results", type=Path, default=Path(__file__).parent / "results" / "panel.jsonl")
    parser.add_argument("--rows", default=",".join(ROWS))
    parser.add_argument("--streams", default=",".join(STREAMS))
    parser.add_argument("--seeds", type=int, default=3, help="for the default")
    parser.add_argument("--validation", action="store_true", help="never read test/")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    panel, settings = Panel(args.data, args.results), dict(pair.split("=", 1) for pair in args.set)
    print("| Stream | Row | Accuracy | Calibration error | Core-minutes | State, MB |\n|---|---|---:|---:|---:|---:|")
    for stream in args.streams.split(","):
        for row in args.rows.split(","):
            print(f"| {' | '.join(panel.cells(stream, row, args.seeds, args.validation, settings))} |", flush=True)


if __name__ == "__main__":
    main()
