"""How large a data set's images are, from a sample of them."""

import contextlib
import itertools
import math
import statistics
from typing import Any

from PIL import Image

from twf.data.opening import opened
from twf.data.source import Source

SAMPLE = 32
SMALL_SIDE = 128


def has_small_images(source: Source) -> bool:
    """Whether most have no more pixels than a small square. `source` must be `rereadable`."""
    sides = []
    for sample in itertools.islice(source.samples, 0, None, max(1, source.count // SAMPLE)):
        with contextlib.suppress(Exception):  # decoding will name the unreadable ones
            sides.append(math.sqrt(math.prod(_size(sample.image))))
    return bool(sides) and statistics.median_high(sides) <= SMALL_SIDE


def _size(raw: Any) -> tuple[int, int]:
    if isinstance(raw, Image.Image):  # loading it now would cut deep colour to 8 bits
        return raw.size
    if hasattr(raw, "read"):
        raw.seek(0)  # fails for a stream that a look would use up
    with opened(raw, 2 * SMALL_SIDE) as picture:
        return picture.size
