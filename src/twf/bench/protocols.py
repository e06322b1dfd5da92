"""Cutting data into a stream: new classes, few shots, blurry tasks, or the folders as they come."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from twf.bench.corpus import Contents
from twf.bench.orders import Order, OrderSpec, arrange, several
from twf.bench.stream import Stream, together
from twf.data.images import Images
from twf.data.memory import rank_within_class
from twf.data.names import first_few
from twf.errors import DataError, SettingsError

Tasks = int | str | Sequence[int]


@dataclass(frozen=True)
class Protocol:
    tasks: Tasks | None  # None where each part of the data is an update
    order: OrderSpec
    shots: int | None = None
    blurry: str | Sequence[float] | None = None
    update_size: int | None = None

    def __post_init__(self) -> None:
        if self.tasks is not None and not re.fullmatch(r"\d+(\+\d+|(,\d+)*|,)", self._tasks):
            raise SettingsError(f"`tasks` takes a number, sizes such as 5,1,4, or 50+10; not '{self._tasks}'")
        for name in ("shots", "update_size"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise SettingsError(f"`{name}` must be 1 or more")
        if self.update_size and not self._blur:
            raise SettingsError("`update_size` serves only `blurry`")
        if self._blur and (self.shots or not self._tasks.isdecimal() or int(self._tasks) < 1):
            raise SettingsError(
                "`blurry` draws the tasks' sizes from one data set: give `tasks` a number, and no `shots`"
            )

    @property
    def _tasks(self) -> str:
        sizes: Any = self.tasks
        if np.ndim(sizes) and len(sizes) == 1:  # one task's size, not a number of tasks
            return f"{sizes[0]},"
        return (",".join(map(str, sizes)) if np.ndim(sizes) else str(sizes)).replace(" ", "")

    @property
    def _blur(self) -> list[float]:
        if self.blurry is None:
            return []
        try:
            shares = list(map(float, self.blurry.split("/") if isinstance(self.blurry, str) else self.blurry))
        except (TypeError, ValueError):
            shares = []
        if len(shares) != 2 or not all(0 <= share <= 100 for share in shares):
            raise SettingsError(
                f"`blurry` takes two percentages, such as 50/10: of the classes that stay in one task, and of the "
                f"others' images that move; not '{self.blurry}'"
            )
        return shares

    def facts(self, contents: Contents, order: Order) -> dict[str, Any]:
        """For a run's record."""
        folders = [contents.parts[part] for part in order.positions] if self.tasks is None else None
        cutting = {"cut": None if folders else self._tasks, "folders": folders, "order": order.name}
        kind = {"shots": self.shots, "blurry": self._blur or None, "update_size": self.update_size}
        return {**cutting, **kind, "data": contents.digest}

    def orders(self, contents: Contents, seed: int) -> list[Order]:
        names, by_label = (contents.parts, ()) if self.tasks is None else (contents.classes, contents.label_order)
        return [arrange(spec, names, by_label, seed) for spec in several(self.order, names)]

    def stream(self, contents: Contents, order: Order) -> Stream:
        classes, train = np.arange(len(contents.classes)), contents.trains[0]
        if self.tasks is None:
            updates = [contents.trains[part] for part in order.positions]
        elif self._blur:
            rng, classes = np.random.default_rng(order.seed), order.positions
            tasks = blurred(train.labels, classes, int(self._tasks), *self._blur, rng=rng)
            if self.update_size:
                tasks = np.split(np.concatenate(tasks), range(self.update_size, len(train), self.update_size))
            updates = [train.select(rows) for rows in tasks if len(rows)]
        else:
            classes = order.positions
            updates = [train.select(np.isin(train.labels, task)) for task in cut(classes, self._tasks)]
        if self.shots:
            updates[1:] = [_first_of_each_class(images, self.shots) for images in updates[1:]]
        names = [[contents.classes[label] for label in classes[np.isin(classes, each.labels)]] for each in updates]

        own_tests = self.tasks is None and len(contents.tests) > 1
        tests = (
            [contents.tests[part] for part in order.positions] if own_tests else _by_arrival(contents.tests, updates)
        )
        tested = together(tests).labels
        for number in range(1 if self._blur else len(updates)):
            if not np.isin(updates[number].labels, tested).any():
                raise DataError(f"there are no images to score the task of {first_few(names[number], 10)} on")
        return Stream(updates, tests, names)


def _first_of_each_class(images: Images, count: int) -> Images:
    return images.select(rank_within_class(images.labels, np.arange(len(images))) < count)


def _by_arrival(tests: list[Images], updates: list[Images]) -> list[Images]:
    """Each test image goes with the update that first brings its class."""
    (test,), arrival = tests, np.zeros(len(updates[0].classes), np.int64)
    for number, images in reversed(list(enumerate(updates))):
        arrival[images.labels] = number
    return [test.select(arrival[test.labels] == number) for number in range(len(updates))]


def cut(classes: np.ndarray, tasks: str) -> list[np.ndarray]:
    """`tasks` is their number, each one's size, or the first one's size plus each later one's."""
    count = len(classes)
    if tasks.isdecimal():
        if not 1 <= int(tasks) <= count:
            raise SettingsError(f"cannot cut {count} classes into {tasks} tasks")
        return np.array_split(classes, int(tasks))
    if "+" in tasks:
        first, step = map(int, tasks.split("+"))
        if not (step and (first := first or step) < count):
            raise SettingsError(f"`tasks={tasks}` leaves none of the {count} classes for a second task")
        return np.split(classes, range(first, count, step))
    sizes = list(map(int, tasks.rstrip(",").split(",")))
    if sum(sizes) != count or min(sizes) < 1:
        raise SettingsError(f"task sizes must be positive and add up to the {count} classes")
    return np.split(classes, np.cumsum(sizes)[:-1])


def blurred(
    labels: np.ndarray, classes: np.ndarray, tasks: int, disjoint: float, moved: float, *, rng: np.random.Generator
) -> list[np.ndarray]:
    """Si-Blurry: each task's rows, shuffled. The first `disjoint` percent of `classes` stay within their tasks."""

    def dealt(count: int) -> np.ndarray:
        """The task of each of `count` things, in runs that end at random."""
        return np.searchsorted(np.sort(rng.integers(0, count + 1, tasks - 1)), np.arange(count), side="right")

    staying, blurry = np.split(classes, [round(len(classes) * disjoint / 100)])
    homes = np.zeros(len(classes), np.int64)
    homes[staying], homes[blurry] = dealt(len(staying)), dealt(len(blurry))
    task_of, free = homes[labels], np.flatnonzero(np.isin(labels, blurry))
    places = dealt(round(len(free) * moved / 100))
    quotas = np.bincount(places, minlength=tasks)
    pool = free[rank_within_class(task_of[free], rng.random(len(free))) < quotas[task_of[free]]]
    task_of[rng.permutation(pool)] = places[: len(pool)]
    return [rng.permutation(np.flatnonzero(task_of == task)) for task in range(tasks)]
