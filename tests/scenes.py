"""Photos that are each unlike all others, and survive resizing as real ones do."""

import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from twf.store.contents import read_contents
from twf.store.directory import Store


def scene(name, width=240, height=None):
    rng, size = np.random.default_rng(zlib.crc32(str(name).encode())), (width, height or width)
    layers = [Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8)).resize(size) for side in (6, 40)]
    return Image.blend(*layers, 0.3)


def write_scenes(root, classes):
    for name in classes:
        Path(root, name).mkdir(parents=True)
        for number in range(3):
            scene((root, name, number), 160, 120).save(Path(root, name, f"{number}.png"))
    return root


def kept_sources(model):
    """The source names of the images that any kept state holds."""
    store = Store(model)
    return {Path(name).as_posix() for state in store.kept() for name in read_contents(store, state).images().names}
