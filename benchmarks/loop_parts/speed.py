"""What audit and sort cost beside predict, and how their own work grows."""

import os
import subprocess
import sys
import time

import numpy as np
import torch
from peak import peak_bytes

import twf
from loop_parts.shop import Figures, Shop
from twf.curate.auditing import Subjects, findings
from twf.curate.sorting import arrange
from twf.data.sheets import write_manifest

NOISE = 0.3  # as a share of each feature's deviation


def run(*arguments: object) -> float:
    """The command's processor time."""
    before = sum(os.times()[2:4])
    subprocess.run([sys.executable, "-m", "twf", *map(str, arguments), "--json"], check=True, capture_output=True)
    return sum(os.times()[2:4]) - before


def commands(shop: Shop) -> Figures:
    sets = ("grocery", "cars", "plantvillage", "chars74k", "plankton")
    paths = [path for name in sets for path in sorted(shop.data.glob(f"{name}/*/*/*"))][: shop.photos]
    write_manifest(listing := shop.work / "photos.csv", ({"path": path, "label": path.parent.name} for path in paths))
    model = shop.path
    seconds = {
        "predict": run("predict", model, listing),
        "audit": run("audit", listing),
        "sort": run("sort", model, listing),
    }
    yield {"photos": len(paths), **{f"{name}, core-seconds": round(value) for name, value in seconds.items()}}


def scale(shop: Shop) -> Figures:
    """Without the network: the shop's features, repeated with noise."""
    learner, truth, rng = twf.load(shop.path), shop.scored[1], np.random.default_rng(0)
    for count in (10_000, 100_000):
        picked, names = rng.integers(len(truth), size=count), list(map(str, range(count)))
        rows = shop.rows[picked]
        rows += rng.standard_normal(rows.shape, np.float32) * (NOISE * shop.rows.std(0))
        subjects = Subjects(names, truth[picked].tolist(), names, names, [rng.random((count, 192), np.float32)])
        began = time.process_time()
        findings(subjects, learner.embedder().blocks(torch.from_numpy(rows)))
        between = time.process_time()
        arrange(learner, names, rows)
        seconds = {
            "audit, core-seconds": round(between - began),
            "sort, core-seconds": round(time.process_time() - between),
        }
        yield {
            "photos": count,
            **seconds,
            "peak GB": round(peak_bytes() / 1e9, 1),
        }
