"""Fixing ten mistakes through the command line."""

import io
import shutil
import time
from pathlib import Path

import numpy as np
from PIL import Image

import twf
from loop_parts.shop import Figures, Shop, percent
from loop_parts.speed import run


def near_duplicates(path: Path) -> list[object]:
    photo = Image.open(path).convert("RGB")
    photo.save(recompressed := io.BytesIO(), "JPEG", quality=50)
    nudged = photo.rotate(2, Image.Resampling.BICUBIC).crop((8, 8, photo.width - 4, photo.height - 4))
    return [recompressed.getvalue(), photo.resize((photo.width * 2 // 3, photo.height * 2 // 3)), nudged]


def fix(shop: Shop) -> Figures:
    (paths, truth, known), model, folder = shop.scored, shop.work / "fixed", shop.work / "fixes"

    def right(path: Path) -> np.ndarray:  # a fix leaves the features as they are
        return np.array([each.label for each in twf.load(path).answers(paths, shop.rows)]) == truth

    before = right(shop.path)
    rows = np.random.default_rng(0).choice(np.flatnonzero(known & ~before), 10, replace=False)
    for place in (model, folder):
        shutil.rmtree(place, ignore_errors=True)
    shutil.copytree(shop.path, model)
    for row in rows:
        (folder / truth[row]).mkdir(parents=True, exist_ok=True)
        shutil.copy(paths[row], folder / truth[row])
    began = time.perf_counter()
    run("predict", model, paths[0])
    start_up, began = time.perf_counter() - began, time.perf_counter()
    run("learn", model, folder)
    seconds, after = time.perf_counter() - began, right(model)
    copies = twf.load(model).predict([copy for row in rows for copy in near_duplicates(paths[row])])
    others = known & ~np.isin(np.arange(len(paths)), rows)
    yield {
        "seconds": round(seconds, 1),
        "seconds to predict one photo": round(start_up, 1),
        "fixed": int(after[rows].sum()),
        "near-duplicates right": percent((np.array([each.label for each in copies]) == truth[rows].repeat(3)).mean()),
        "others before": percent(before[others].mean()),
        "others after": percent(after[others].mean()),
    }
