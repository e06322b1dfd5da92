"""Finding one photo again: by its pixels among other images, or by the name that it came under."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np
import torch

from twf.data.images import CHUNK, Images
from twf.data.likeness import are_copies, signatures

REACH = 0.5  # between signatures; no copy lies further off
PATIENCE = 20  # misses in a row, nearest first. Nearly blank images are all within reach of each other


def path_parts(source: str) -> list[str]:
    """The same on whichever system the name was written."""
    return [part for part in re.split(r"[\\/]", unicodedata.normalize("NFC", source)) if part not in ("", ".")]


def find_copies(photos: Images, among: Images) -> Iterator[tuple[int, int]]:
    """Positions in both, for each resized or recompressed copy. A photo's likest copy comes first."""
    if not len(photos) or not len(among):
        return
    theirs = _signatures(among)
    for row in range(len(photos)):
        photo, misses = _pixels(photos, row), 0
        distances = torch.cdist(torch.from_numpy(signatures(photo[None])), theirs)[0].numpy()
        near = np.flatnonzero(distances <= REACH)
        for other in near[np.argsort(distances[near], kind="stable")].tolist():
            misses = 0 if are_copies(photo, _pixels(among, other)) else misses + 1
            if not misses:
                yield row, other
            elif misses == PATIENCE:
                break


def _pixels(images: Images, row: int) -> np.ndarray:
    return images.pixels(np.array([row]))[0].numpy()


def _signatures(images: Images) -> torch.Tensor:
    chunks = (images.pixels(slice(start, start + CHUNK)).numpy() for start in range(0, len(images), CHUNK))
    return torch.from_numpy(np.concatenate([signatures(chunk) for chunk in chunks]))
