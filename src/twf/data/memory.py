"""Stored images with what is known about them, as tensor columns."""

import itertools
from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from twf.data.images import Images, Jpegs, labelled_ids

WITNESSES = 500
WITNESSES_OF_A_CLASS = 2  # where there are too many classes for that


class Memory:
    """Rows with `label`, `task` and `id`, any columns that a method adds, and either `pixels` or JPEG files."""

    def __init__(self, columns: dict[str, Tensor], size: int, jpegs: list[bytes] | None, offered: int = 0) -> None:
        self.columns, self.size, self.jpegs = columns, size, jpegs
        self.offered = offered  # how many images the reservoir has been offered

    @classmethod
    def empty(cls, size: int, compressed: bool = False) -> "Memory":
        numbers = {name: torch.empty(0, dtype=torch.int64) for name in ("label", "task", "id")}
        if compressed:
            return cls(numbers, size, [])
        return cls({"pixels": torch.empty(0, size, size, 3, dtype=torch.uint8), **numbers}, size, None)

    @classmethod
    def unpack(cls, tensors: Mapping[str, Tensor], size: int, offered: int = 0) -> "Memory":
        columns, jpegs = dict(tensors), None
        if "jpegs.bytes" in columns:
            content, ends = columns.pop("jpegs.bytes").numpy(), columns.pop("jpegs.ends").tolist()
            jpegs = [content[start:end].tobytes() for start, end in itertools.pairwise([0, *ends])]
        return cls(columns, size, jpegs, offered)

    def tensors(self) -> dict[str, Tensor]:
        if self.jpegs is None:
            return self.columns
        content = torch.from_numpy(np.frombuffer(bytearray().join(self.jpegs), np.uint8))
        ends = torch.tensor(list(map(len, self.jpegs)), dtype=torch.int64).cumsum(0)
        return {**self.columns, "jpegs.bytes": content, "jpegs.ends": ends}

    def fork(self) -> "Memory":
        return Memory(dict(self.columns), self.size, self.jpegs, self.offered)

    def __len__(self) -> int:
        return len(self.columns["label"])

    def __getitem__(self, column: str) -> Tensor:
        return self.columns[column]

    def images(self) -> Images:
        pixels = self["pixels"].numpy() if self.jpegs is None else Jpegs(self.jpegs, self.size)
        return Images.of(pixels, self["label"].numpy(), self["id"].numpy())

    def witnesses(self, seed: int, pinned: ArrayLike = ()) -> Images:
        """What a small memory would have kept. It stands for the whole, whose size then costs an update nothing."""
        images = self.images()
        count = max(WITNESSES, WITNESSES_OF_A_CLASS * len(np.unique(images.labels)))
        return images.select(np.sort(with_pinned(uniform_choice(images, seed, count), images, pinned, count)))

    def keep(self, rows: np.ndarray) -> None:
        if self.jpegs is not None:
            self.jpegs = [self.jpegs[row] for row in np.arange(len(self))[rows]]
        self.columns = {name: column[torch.from_numpy(rows)] for name, column in self.columns.items()}

    def relabel(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """What a method noted under the wrong label would teach it again, so that is blanked."""
        where = torch.from_numpy(rows)
        noted = self.columns.keys() - {"pixels", "label", "task", "id"}
        self.columns |= {name: self[name].index_fill(0, where, 0) for name in noted}
        self.columns["label"] = self["label"].index_copy(0, where, torch.from_numpy(labels))

    def widen(self, blanks: Mapping[str, Tensor]) -> None:
        """Make sure of a column shaped like each one-dimensional blank, padding with zeros."""
        for name, blank in blanks.items():
            column = blank.new_zeros(len(self), *blank.shape)
            if name in self.columns:
                column[:, : self[name].shape[1]] = self[name]
            self.columns[name] = column

    def add(self, images: Images, task: int) -> None:
        """A compressed memory takes only images that are compressed."""
        known = {
            "label": torch.from_numpy(images.labels),
            "id": torch.from_numpy(images.ids),
            "task": torch.full((len(images),), task),
        }
        if self.jpegs is None:
            known["pixels"] = images.pixels()
        else:
            files = [content for row in range(len(images)) if (content := images.jpeg(row))]
            assert len(files) == len(images)
            self.jpegs = self.jpegs + files
        self.columns = {
            name: torch.cat(
                [column, known[name] if name in known else column.new_zeros(len(images), *column.shape[1:])]
            )
            for name, column in self.columns.items()
        }

    def lacking(self, images: Images) -> Images:
        """Those that are not stored, each once under a label."""
        distinct = np.sort(np.unique(labelled_ids(images.ids, images.labels), return_index=True)[1])
        return images.select(distinct[~np.isin(images.ids[distinct], self["id"].numpy())])

    def admit(self, images: Images, task: int, chosen: np.ndarray) -> None:
        """Hold exactly `chosen`: positions in this memory's rows followed by `images`."""
        old, new = chosen[chosen < len(self)], chosen[chosen >= len(self)] - len(self)
        self.keep(old)
        self.add(images.select(new), task)

    def shrink(self, capacity: int, balanced: bool, rng: np.random.Generator, pinned: ArrayLike = ()) -> None:
        if len(self) > capacity:
            groups = self["label"].numpy() if balanced else np.zeros(len(self), np.int64)
            chosen = balanced_choice(groups, np.arange(len(self)) if balanced else rng.random(len(self)), capacity)
            self.keep(with_pinned(chosen, self.images(), pinned, capacity))


def rank_within_class(labels: np.ndarray, priority: np.ndarray) -> np.ndarray:
    """Each row's place in its class, 0 for the lowest `priority`."""
    order = np.lexsort((priority, labels))
    rank = np.empty(len(labels), np.int64)
    rank[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return rank


def balanced_choice(labels: np.ndarray, priority: np.ndarray, capacity: int) -> np.ndarray:
    """Classes take rows in turn, so a small class keeps all it has and leaves the rest of its share to others."""
    return np.lexsort((priority, rank_within_class(labels, priority)))[:capacity]


def uniform_choice(images: Images, seed: int, capacity: int) -> np.ndarray:
    """Balanced. Fingerprints make a uniform sample of each class, however updates are cut."""
    scrambled = (images.ids.view(np.uint64) ^ np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15)
    return balanced_choice(images.labels, scrambled, capacity)


def with_pinned(chosen: np.ndarray, images: Images, pinned: ArrayLike, capacity: int) -> np.ndarray:
    """`chosen`, and the rows whose ids are `pinned`. The largest classes make room, but none gives up its last row."""
    favoured = np.isin(images.ids, pinned)
    rows = np.concatenate([chosen, np.setdiff1d(np.flatnonzero(favoured), chosen)])
    if len(rows) == len(chosen):
        return chosen
    rank = rank_within_class(images.labels[rows], ~favoured[rows])
    rank = np.where(favoured[rows], rank.clip(max=0.5), rank)
    return rows[np.sort(np.argsort(rank, kind="stable")[:capacity])]


def reservoir_slots(count: int, held: int, offered: int, capacity: int, rng: np.random.Generator) -> np.ndarray:
    """The row that each of `count` further offers replaces or adds, or −1 where it is turned down."""
    turn = np.arange(count)
    slots = np.where(held + turn < capacity, held + turn, rng.integers(0, offered + turn + 1))
    return np.where(slots < capacity, slots, -1)


def herding_order(features: Tensor, count: int) -> list[int]:
    """Greedily pick rows whose mean stays nearest the mean of all."""
    gap, taken = torch.zeros_like(features[0]), torch.zeros(len(features), dtype=torch.bool)
    centred, order = features - features.mean(0), []
    for _ in range(min(count, len(features))):
        best = int((gap + centred).square().sum(1).masked_fill(taken, torch.inf).argmin())
        gap += centred[best]
        taken[best] = True
        order.append(best)
    return order
