"""Alarms in twenty harmless updates and ten harmful ones."""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from panel import labelled

import twf
from loop_parts.shop import KNOWN, WEEK, Figures, Shop

MOST = 15  # photos of a class


def updates(shop: Shop) -> Iterator[tuple[str, list[Path], list[str]]]:
    """Photos of known classes come from other shoots than those learned."""
    (train, scored), rng = shop.splits, np.random.default_rng(0)
    order = rng.permutation([label for label in range(KNOWN) if len(scored[label]) > 10])
    known = (scored[label][:MOST] for label in order)
    for first in range(KNOWN, len(train), 2):
        yield "harmless: new classes", *labelled(train[first : first + 2])
    for _ in range(8):
        yield "harmless: known classes", *labelled([next(known), next(known)])
    for _ in range(4):
        first, second = next(known), next(known)
        names = [second[0].parent.name] * len(first) + [first[0].parent.name] * len(second)
        yield "harmful: swapped folders", first + second, names
    for files in (next(known) for _ in range(3)):
        yield "harmful: duplicate class", files, ["Another name"] * len(files)
    foreign, mixed = sorted(shop.data.glob("cifar100/train/*/*")), labelled(scored[:KNOWN])[0]
    for pool, name in ((foreign, train[order[0]][0].parent.name), (foreign, "Misc"), (mixed, "Misc")):
        yield "harmful: junk", [pool[row] for row in rng.permutation(len(pool))[:MOST]], [name] * MOST


def raised(kind: str, update: dict[str, Any]) -> dict[str, Any]:
    harmed = [f"{each['name']} is now mistaken for {each['mistaken_for']}" for each in update["regressions"]]
    return {"update": kind, "alarms": [alarm["message"] for alarm in update["alarms"]] + harmed}


def check(shop: Shop) -> Figures:
    path = shop.path
    for week in range(1, KNOWN // WEEK):
        yield raised("harmless: a week of the shop", json.loads((shop.work / f"week-{week}.json").read_text()))
    for kind, paths, labels in updates(shop):
        yield raised(kind, dataclasses.asdict(twf.load(path).learn(paths, labels)))
