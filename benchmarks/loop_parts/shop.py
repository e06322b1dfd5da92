"""The model that the parts share, made once."""

import dataclasses
import functools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from panel import Classes, labelled, splits

import twf

Figures = Iterator[dict[str, Any]]
KNOWN, WEEK = 72, 9


def percent(part: Any, whole: Any = 1) -> float:
    return round(100 * float(part) / max(float(whole), 1e-9), 1)


@dataclass
class Shop:
    data: Path
    work: Path
    validation: bool
    photos: int

    @functools.cached_property
    def splits(self) -> tuple[Classes, Classes]:
        return splits(self.data, "grocery", self.validation)

    @property
    def scored(self) -> tuple[list[Path], np.ndarray, np.ndarray]:
        """Photos that it never learned from, their classes, and whether it knows those."""
        paths, labels = labelled(self.splits[1])
        return paths, np.array(labels), np.isin(labels, twf.info(self.path)["classes"])

    @functools.cached_property
    def path(self) -> Path:
        workspace = twf.Workspace(self.work / "shop")
        for week in range(workspace.info()["updates"] if workspace.version else 0, KNOWN // WEEK):
            update = workspace.update(labelled(self.splits[0][WEEK * week : WEEK * (week + 1)]))
            (self.work / f"week-{week}.json").write_text(json.dumps(dataclasses.asdict(update)))
        return workspace.path

    @property
    def rows(self) -> np.ndarray:
        return self.kept("shop", lambda: twf.load(self.path).embed(self.scored[0]))

    def kept(self, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        if not (file := self.work / f"{name}.npy").exists():
            self.work.mkdir(parents=True, exist_ok=True)
            np.save(file, compute())
        return np.load(file)
