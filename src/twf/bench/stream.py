"""A stream of updates, and the images that score it."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from twf.data.images import Images, labelled_ids


@dataclass(frozen=True)
class Stream:
    """Updates, each any set of images, with a test set for each, which may be empty. All number their classes alike."""

    updates: list[Images]
    tests: list[Images]
    names: list[list[str]]  # the classes of each update

    @property
    def digest(self) -> str:
        """Of the images as they come, update by update."""
        return digest_of(labelled_ids(part.ids, part.labels) for part in (*self.updates, *self.tests))


def digest_of(parts: Iterable[np.ndarray]) -> str:
    return hashlib.sha256(b"".join(len(part).to_bytes(8) + part.tobytes() for part in parts)).hexdigest()[:16]


def together(parts: Sequence[Images]) -> Images:
    middle = len(parts) // 2
    return together(parts[:middle]).join(together(parts[middle:])) if middle else parts[0]
