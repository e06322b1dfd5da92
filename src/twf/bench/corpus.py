"""A benchmark's data: one set to cut into tasks, or a folder for each update."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from twf.bench.image_index import indexed
from twf.bench.orders import numbers_of
from twf.bench.stream import digest_of, together
from twf.data.decode import View
from twf.data.folders import scan_directory
from twf.data.images import Images, labelled_ids
from twf.data.memory import rank_within_class
from twf.data.names import first_few, name_key
from twf.data.read import read_labelled
from twf.data.source import Source, Split
from twf.data.splits import named_as_splits
from twf.errors import DataError
from twf.runtime.progress import Progress

VALIDATION_ONE_IN = 5
Reader = Callable[[Split], Source]


@dataclass(frozen=True)
class Contents:
    """All number their classes alike."""

    parts: list[str]  # their names
    trains: list[Images]
    tests: list[Images]  # one for each part, or one for all
    label_order: Sequence[str]

    @property
    def classes(self) -> Sequence[str]:
        return self.trains[0].classes

    @cached_property
    def digest(self) -> str:
        """Of the images, whichever updates they fall in."""
        splits = map(together, (self.trains, self.tests))
        return digest_of(np.sort(labelled_ids(split.ids, split.labels)) for split in splits)


@dataclass
class Corpus:
    """It is decoded at most once for each view."""

    parts: dict[str, Reader]
    test: Any  # data that scores all parts, in place of their own test splits
    validation: bool
    per_class: int | None
    skip_bad: bool
    progress: Progress
    _contents: dict[View, Contents] = field(default_factory=dict)

    def contents(self, view: View) -> Contents:
        if view not in self._contents:
            self._contents[view] = self._decode(view)
        return self._contents[view]

    def _decode(self, view: View) -> Contents:
        sources = [read("train") for read in self.parts.values()]
        if self.test is not None:
            sources.append(read_labelled(self.test, "test"))
        elif not self.validation:
            sources += [read("test") for read in self.parts.values()]
        decoded = []
        for source in sources:
            decoded.append(indexed(source.first(self.per_class), view, self.skip_bad, self.progress))
            view = view._replace(pixel_range=decoded[-1].pixel_range)
        count = len(self.parts)
        spellings = {name_key(name): name for images in reversed(decoded[:count]) for name in images.classes}
        numbered = [_renumbered(images, sorted(spellings.values())) for images in decoded]
        trains, tests = numbered[:count], numbered[count:]
        if self.validation:
            trains, tests = map(list, zip(*map(_split_off_validation, trains), strict=True))
        return Contents(list(self.parts), trains, tests, sources[0].label_order)


def _renumbered(images: Images, classes: list[str]) -> Images:
    numbers = numbers_of(classes)
    if strangers := [name for name in images.classes if name_key(name) not in numbers]:
        raise DataError(f"the test split has classes that train lacks: {first_few(strangers, 10)}")
    labels = np.array([numbers[name_key(name)] for name in images.classes])[images.labels]
    return replace(images, labels=labels, classes=classes)


def _split_off_validation(images: Images) -> tuple[Images, Images]:
    quota = np.bincount(images.labels) // VALIDATION_ONE_IN
    held = np.isin(images.ids, images.ids[rank_within_class(images.labels, images.ids) < quota[images.labels]])
    return images.select(~held), images.select(held)


def listed_parts(data: Any, domains: bool, needs_splits: bool) -> dict[str, Reader]:
    """By a name that gives no path away. There are several if `data` is a list of data sets, or holds `domains`."""
    parts = _subfolders(data) if domains else data
    if not (isinstance(parts, list | tuple) and all(isinstance(each, str | os.PathLike | Mapping) for each in parts)):
        parts = [data]
    if not parts:
        raise DataError("the list of updates is empty")
    paths = (each if isinstance(each, str | os.PathLike) else "update" for each in parts)
    names = [os.path.basename(os.path.abspath(path)) for path in paths]  # noqa: PTH100, PTH119 (links keep their names)
    counts = Counter(map(name_key, names))
    names = [name if counts[name_key(name)] == 1 else f"{name}-{number}" for number, name in enumerate(names, 1)]

    def read(part: Any, name: str, split: Split) -> Source:
        source = read_labelled(part, split)
        if source.split is None and needs_splits:
            lack = f", and {name} has none; give" if len(names) > 1 else ", or"
            raise DataError(f"a benchmark needs data with train/ and test/ splits{lack} `test` or `validation=True`")
        return source

    return {name: partial(read, each, name) for name, each in zip(names, parts, strict=True)}


def _subfolders(data: Any) -> list[Path]:
    if not (isinstance(data, str | os.PathLike) and (root := Path(data).expanduser()).is_dir()):
        raise DataError("`domains` takes one folder, with a subfolder for each domain")
    names = sorted(name for name in scan_directory(root, 0).folders if not name.startswith("."))
    if len(names) < 2 or named_as_splits(names):
        found = first_few(names) if names else "none"
        raise DataError(f"`domains` needs a subfolder of {root} for each of two or more domains; it has: {found}")
    return [root / name for name in names]
