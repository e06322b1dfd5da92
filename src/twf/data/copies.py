"""Finding one photo again: by its pixels among other images, or by the name that it came under."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from twf.data.images import CHUNK, Images
from twf.data.likeness import are_copies, signatures

REACH = 0.5  # between signatures; no copy lies further off
PATIENCE = 20  # misses in a row, nearest first. Nearly blank images are all within reach of each other


def path_parts(source: str) -> list[str]:
    """The same on whichever system the name was written."""
    return [part for part in re.split(r"[\\/]", unicodedata.normalize("NFC", source)) if part not in ("", ".")]


class CopyFinder:
    def __init__(self, images: Images) -> None:
        chunks = (images.pixels(slice(start, start + CHUNK)).numpy() for start in range(0, len(images) or 1, CHUNK))
        self.images, self.signatures = images, np.concatenate([signatures(chunk) for chunk in chunks])

    def copies_of(self, photo: np.ndarray) -> Iterator[int]:
        """The positions of the resized or recompressed copies, likest first. `photo` may have another size."""
        distances = np.linalg.norm(self.signatures - signatures(photo[None]), axis=1)
        near, misses = np.flatnonzero(distances <= REACH), 0
        for position in near[np.argsort(distances[near], kind="stable")].tolist():
            misses = 0 if are_copies(photo, pixels_at(self.images, position)) else misses + 1
            if not misses:
                yield position
            elif misses == PATIENCE:
                return


def pixels_at(images: Images, position: int) -> np.ndarray:
    return images.pixels(np.array([position]))[0].numpy()
