"""Learn a stream as an engineer would: one `twf learn` process for each instalment, then `twf evaluate`.

    python benchmarks/weekly.py DATA OUT --updates 9 [--unrelated DIR] [--ranks 2] [options of twf learn]

DATA holds train/ and test/. With --unrelated, the novelty score is measured before the last update.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def twf(*arguments: object, ranks: int = 1) -> list[dict]:
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", ranks] if ranks > 1 else []
    command = [sys.executable, *launcher, "-m", "twf", *arguments, "--json"]
    return [json.loads(line) for line in subprocess.check_output(list(map(str, command))).splitlines()]


def auroc(familiar: np.ndarray, strange: np.ndarray) -> float:
    return float((np.sign(strange[:, None] - familiar).mean() + 1) / 2)


def measure_novelty(model: Path, test: Path, unrelated: Path) -> None:
    known, lines = twf("info", model)[0]["classes"], twf("predict", model, test, "--unknown")
    groups = {
        "learned": [line for line in lines if Path(line["path"]).parent.name in known],
        "unlearned": [line for line in lines if Path(line["path"]).parent.name not in known],
        "unrelated": twf("predict", model, unrelated, "--unknown"),
    }
    scores = {name: np.array([line["novelty"] for line in group]) for name, group in groups.items()}
    for name, group in groups.items():
        separation = "" if name == "learned" else f", AUROC {auroc(scores['learned'], scores[name]):.3f}"
        refused = np.mean([line["label"] is None for line in group])
        print(f"{len(known)} classes; {len(group)} {name} images: {refused:.0%} none of these{separation}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--updates", type=int, required=True)
    parser.add_argument("--unrelated", type=Path)
    parser.add_argument("--ranks", type=int, default=1)
    args, learn_options = parser.parse_known_args()
    model, week = args.out / "model", args.out / "week"
    args.out.mkdir(parents=True)
    for number, folders in enumerate(np.array_split(sorted((args.data / "train").iterdir()), args.updates), 1):
        if args.unrelated and number == args.updates:
            measure_novelty(model, args.data / "test", args.unrelated)
        for folder in folders:
            shutil.copytree(folder, week / folder.name)
        began = time.perf_counter()
        (update,) = twf("learn", model, week, *learn_options, ranks=args.ranks)
        print(f"update {number}: {time.perf_counter() - began:.0f} s, old classes {update['old']}", flush=True)
        shutil.rmtree(week)
    (result,) = twf("evaluate", model, args.data, "--report", args.out / "evaluation.html")
    print({key: result[key] for key in ("accuracy", "images", "calibration_error")})


if __name__ == "__main__":
    main()
