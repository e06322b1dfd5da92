"""Taking images through JPEG once, so that new ones look exactly as they will when they are stored."""

import io
import tempfile
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from twf.data.images import CHUNK, IN_MEMORY_BYTES, Images, Jpegs, cache_directory


class _Shelf:
    """Files one after another, in memory or in an unnamed file."""

    def __init__(self, in_memory: bool) -> None:
        self.file = io.BytesIO() if in_memory else tempfile.TemporaryFile(dir=cache_directory())  # noqa: SIM115
        self.ends = [0]
        weakref.finalize(self, self.file.close)

    def append(self, content: bytes) -> None:
        self.ends.append(self.ends[-1] + self.file.write(content))  # all are written before any is read

    def __getitem__(self, row: int) -> bytes:
        self.file.seek(self.ends[row])
        return self.file.read(self.ends[row + 1] - self.ends[row])


def compressed(images: Images, quality: int, stored: Images) -> Images:
    """With the same ids. An image that is compressed already, here or in `stored`, keeps the bytes that it has."""

    def encoded(pixels: np.ndarray) -> bytes:
        buffer = io.BytesIO()
        # Not `optimize`, for which Pillow's buffer is too small when an image is noisy.
        Image.fromarray(pixels).save(buffer, "JPEG", quality=quality, subsampling=0)
        return buffer.getvalue()

    shelf = _Shelf(len(images) * images.size**2 * 3 <= IN_MEMORY_BYTES)
    places = {key: place for place, key in enumerate(stored.ids.tolist())}
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for start in range(0, len(images), CHUNK):
            chunk = images.select(slice(start, start + CHUNK))
            ready = [stored.jpeg(places[key]) if key in places else chunk.jpeg(at) for at, key in enumerate(chunk.ids)]
            made = pool.map(encoded, chunk.pixels(np.array([content is None for content in ready])).numpy())
            for content in ready:
                shelf.append(content or next(made))
    return replace(images, store=Jpegs(shelf, images.size), rows=np.arange(len(images)))
