"""Remembering the ids and labels that a source decodes to, so that only whoever needs its pixels decodes it again."""

import hashlib
import json
import os
import zipfile
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np

from twf.bench.provenance import code_digest
from twf.bench.shelf import Shelf
from twf.data.decode import View
from twf.data.images import Images, collect
from twf.data.opening import FORMATS
from twf.data.source import Source
from twf.errors import DataError
from twf.runtime.progress import Progress

CODE = ("data/*.py", "bench/image_index.py")


class _Notes(Progress):
    """Shows the bars, and keeps the notes."""

    def __init__(self, shown: Progress) -> None:
        self.notes: list[str] = []
        vars(self).update(task=shown.task, note=self.notes.append)


@dataclass
class _Deferred:
    """Decodes all the images when a pixel is first asked for."""

    source: Source
    view: View
    skip_bad: bool
    progress: Progress
    ids: np.ndarray

    @cached_property
    def images(self) -> Images:
        images = collect(self.source, self.view, self.skip_bad, _Notes(self.progress))
        if not np.array_equal(images.ids, self.ids):
            raise DataError("the images have changed since the benchmark began; run it again")
        return images

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return np.empty((0, self.view.size, self.view.size, 3), np.uint8)
        return self.images.pixels(rows).numpy()


def indexed(source: Source, view: View, skip_bad: bool, progress: Progress) -> Images:
    """What `collect` gives. A source is recognised by the bytes of its files or arrays, never by their dates."""
    source = source.rereadable()
    if (contents := _contents_digest(source)) is None:
        return collect(source, view, skip_bad, progress)
    for note in source.notes:
        progress.note(note)
    source, heard = replace(source, notes=[]), _Notes(progress)
    key = [contents, view, skip_bad, code_digest(within=CODE), version("pillow"), sorted(FORMATS)]
    shelf = Shelf("images", key, progress)
    if content := next(filter(None, map(shelf.read, shelf.files())), None):
        entry = json.loads(content)
        labels, ids = (np.array(entry[column], np.int64) for column in ("labels", "ids"))
        images = Images(
            _Deferred(source, view, skip_bad, progress, ids),
            view.size,
            np.arange(len(ids)),
            labels,
            ids,
            np.array(entry["names"], object),
            entry["classes"],
            entry["skipped"],
            entry["pixel_range"] and tuple(entry["pixel_range"]),
        )
    else:
        images = collect(source, view, skip_bad, heard)
        entry = {column: getattr(images, column).tolist() for column in ("labels", "ids", "names")}
        entry |= {name: getattr(images, name) for name in ("classes", "skipped", "pixel_range")}
        entry["notes"] = heard.notes
        if _contents_digest(source) == contents:  # nothing was edited meanwhile
            shelf.add(json.dumps(entry).encode())
    for note in entry["notes"]:
        progress.note(note)
    return images


def _contents_digest(source: Source) -> str | None:
    digest = hashlib.sha256()
    for name, image, label in source.samples:
        if (content := _content(image)) is None:
            return None
        digest.update(ascii([name, label, len(content)]).encode() + content)
    return digest.hexdigest()


def _content(image: Any) -> bytes | None:
    """None where it cannot be told without decoding, as for a PIL image."""
    if isinstance(image, np.ndarray) and not image.dtype.hasobject:
        return f"{image.dtype.str}{image.shape}".encode() + image.tobytes()
    try:
        if isinstance(image, zipfile.Path):
            return image.read_bytes()
        if isinstance(image, str | os.PathLike):
            with open(image, "rb") as file:  # noqa: PTH123 (Path is several times slower)
                return file.read()
    except Exception:  # zips raise all kinds, and decoding will name the file
        return None
    return image if isinstance(image, bytes) else None
