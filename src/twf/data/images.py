"""Decoded images: streamed in chunks, or collected in memory or in a memory-mapped cache."""

import hashlib
import io
import itertools
import os
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import platformdirs
import torch
from PIL import Image

from twf.data import depth
from twf.data.decode import View, decode_and_measure
from twf.data.names import clean_name, first_few, name_key
from twf.data.source import Sample, Source
from twf.errors import BadImagesError, DataError
from twf.runtime.files import make_directory
from twf.runtime.progress import SILENT, Progress
from twf.runtime.ranks import ALONE, Ranks
from twf.settings import MAX_CLASSES

IN_MEMORY_BYTES = 256 * 2**20
CHUNK = 256


class Decoded(NamedTuple):
    sample: Sample
    pixels: np.ndarray | None
    problem: str | None


def cache_directory() -> Path:
    # Not the temporary directory, which is often held in memory.
    return make_directory(Path(os.environ.get("TWF_CACHE") or platformdirs.user_cache_dir("twf")))


def fingerprint(pixels: np.ndarray) -> int:
    return int.from_bytes(hashlib.sha256(np.ascontiguousarray(pixels).data).digest()[:8], "little", signed=True)


def public_id(key: int) -> str:
    """An id as users see it. JSON's readers would round the number."""
    return key.to_bytes(8, signed=True).hex()


def private_id(text: str) -> int:
    return int.from_bytes(bytes.fromhex(text), signed=True)


def labelled_ids(ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """One number for an image under a label. Ids are random, so sums do not collide."""
    return ids + labels


def decode_chunks(source: Source, view: View, ranks: Ranks = ALONE) -> Iterator[list[Decoded]]:
    """Decode on threads, and on all ranks, keeping the order."""
    return ([decoded for decoded, _ in chunk] for chunk in _measured_chunks(source, view, ranks))


def _measured_chunks(source: Source, view: View, ranks: Ranks) -> Iterator[list[tuple[Decoded, depth.Extent | None]]]:
    def attempt(samples: list[Sample]) -> list[Any]:
        outcomes: list[Any] = []
        for sample in samples:
            try:
                outcomes.append((*decode_and_measure(sample.image, view), None))
            except ValueError as error:
                outcomes.append((None, None, str(error)))
        return outcomes

    samples, threads = iter(source.samples), torch.get_num_threads()
    with ThreadPoolExecutor(threads) as pool:
        while chunk := list(itertools.islice(samples, CHUNK)):
            own = chunk[ranks.share(len(chunk))]
            step = max(1, len(own) // (4 * threads))
            parts = pool.map(attempt, [own[start : start + step] for start in range(0, len(own), step)])
            outcomes = ranks.collect([outcome for part in parts for outcome in part])
            pairs = zip(chunk, outcomes, strict=True)
            yield [(Decoded(sample, pixels, problem), extent) for sample, (pixels, extent, problem) in pairs]


class Pixels(Protocol):
    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


class _PixelFile:
    """Images in an unnamed file. Each read maps it anew, so pages that were read do not stay in the process."""

    def __init__(self, size: int) -> None:
        self.shape = (size, size, 3)
        self.file = tempfile.TemporaryFile(dir=cache_directory())  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def __setitem__(self, row: int, pixels: np.ndarray) -> None:
        self.file.write(pixels.tobytes())  # rows come in order

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        self.file.flush()
        return np.asarray(np.memmap(self.file, np.uint8, "r").reshape(-1, *self.shape)[rows])


class Files(Protocol):
    def __getitem__(self, row: int, /) -> bytes: ...


class Jpegs:
    """Images that are decoded as they are asked for."""

    def __init__(self, files: Files, size: int) -> None:
        self.files, self.size = files, size

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        pixels = np.empty((len(rows), self.size, self.size, 3), np.uint8)
        for place, row in enumerate(rows):
            pixels[place] = np.asarray(Image.open(io.BytesIO(self.files[row]), formats=["JPEG"]))
        return pixels


class _Joined:
    def __init__(self, first: "Images", second: "Images") -> None:
        self.first, self.second = first, second

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        early = rows < len(self.first)
        pixels = np.empty((len(rows), self.first.size, self.first.size, 3), np.uint8)
        pixels[early] = self.first.pixels(rows[early]).numpy()
        pixels[~early] = self.second.pixels(rows[~early] - len(self.first)).numpy()
        return pixels


@dataclass(frozen=True)
class Images:
    """Labelled square images. Selecting from them copies no pixels."""

    store: Pixels
    size: int
    rows: np.ndarray
    labels: np.ndarray  # positions in `classes`
    ids: np.ndarray  # fingerprints of the pixels
    names: np.ndarray
    classes: Sequence[Any] = ()
    skipped: int = 0
    pixel_range: tuple[float, float] | None = None  # under which deep images were read

    @classmethod
    def of(cls, pixels: np.ndarray | Jpegs, labels: np.ndarray, ids: np.ndarray) -> "Images":
        size = pixels.size if isinstance(pixels, Jpegs) else pixels.shape[1]
        return cls(pixels, size, np.arange(len(labels)), labels, ids, np.full(len(labels), "", object))

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, which: np.ndarray | slice) -> "Images":
        columns = {name: getattr(self, name)[which] for name in ("rows", "labels", "ids", "names")}
        return replace(self, **columns)

    def join(self, other: "Images") -> "Images":
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in ("labels", "ids", "names")
        }
        return replace(self, store=_Joined(self, other), rows=np.arange(len(self) + len(other)), **columns)

    def pixels(self, which: np.ndarray | slice = slice(None)) -> torch.Tensor:
        return torch.from_numpy(self.store[self.rows[which]])

    def jpeg(self, position: int) -> bytes | None:
        """The file behind an image, if it is compressed."""
        store, row = self.store, self.rows[position]
        if isinstance(store, _Joined):
            return store.first.jpeg(row) if row < len(store.first) else store.second.jpeg(row - len(store.first))
        return store.files[row] if isinstance(store, Jpegs) else None


class ClassList:
    """Numbers the labels of a stream in the order met. `A` and `a` may be two letters or one slip, so are refused."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._numbers: dict[str, int] = {}

    def number(self, sample: Sample) -> int:
        if sample.label is None:
            raise DataError(f"{sample.name} has no label")
        name = clean_name(sample.label)
        number = self._numbers.setdefault(name_key(name), len(self.names))
        if number == len(self.names):
            if number == MAX_CLASSES:
                raise DataError(f"the data has more than the limit of {MAX_CLASSES:,} classes")
            self.names.append(name)
        elif name != self.names[number]:
            raise DataError(
                f"the classes {self.names[number]!r} and {name!r} (as in {sample.name}) differ only in letter case; "
                "spell them alike to merge them, or rename one"
            )
        return number


def collect(
    source: Source, view: View, skip_bad: bool = False, progress: Progress = SILENT, ranks: Ranks = ALONE
) -> Images:
    """Decode everything, deep images under one range. Every unreadable image is named before anything else happens."""
    for note in source.notes:
        progress.note(note)
    if view.pixel_range is None:  # it may be needed twice
        source = source.rereadable()
    images, problems, extents = _gather(source, view, progress, ranks)
    notes = []
    if extents and view.pixel_range is None:
        chosen = depth.choose_range(extents)
        if any(depth.own_range(extent) != chosen for extent in extents):
            del images
            images, problems, _ = _gather(source, view._replace(pixel_range=chosen), progress, ranks)
        images = replace(images, pixel_range=chosen)
        notes.append(f"reading {len(extents):,} deep image(s) with {depth.as_setting(chosen)}")
    settle_problems(problems, len(images), skip_bad, progress)
    if extents and view.pixel_range is not None:
        notes += depth.review(extents, view.pixel_range, strict=view.decoding == "exact")
    notes.append(f"took {len(images):,} image(s) in {len(images.classes):,} class(es): {first_few(images.classes)}")
    for note in notes:
        progress.note(note)
    return images


def _gather(
    source: Source, view: View, progress: Progress, ranks: Ranks
) -> tuple[Images, list[tuple[str, str]], list[depth.Extent]]:
    classes, size = ClassList(), view.size
    if isinstance(source.samples, list):  # refuse bad labels before the long work
        for sample in source.samples:
            classes.number(sample)
    fits = source.count * size * size * 3 <= IN_MEMORY_BYTES
    store = np.empty((source.count, size, size, 3), np.uint8) if fits else _PixelFile(size)
    labels: list[int] = []
    ids, names, problems, extents = [], [], [], []
    with progress.task("Reading images", source.count) as advance:
        for chunk in _measured_chunks(source, view, ranks):
            for (sample, pixels, problem), extent in chunk:
                if pixels is None:
                    problems.append((sample.name, str(problem)))
                    continue
                store[len(labels)] = pixels
                labels.append(classes.number(sample))
                ids.append(fingerprint(pixels))
                names.append(sample.name)
                if extent is not None:
                    extents.append(extent)
            advance(len(chunk))
    used = sorted(set(labels), key=classes.names.__getitem__)
    renumbered = np.zeros(len(classes.names), np.int64)
    renumbered[used] = np.arange(len(used))
    columns = (np.arange(len(labels)), renumbered[labels], np.array(ids, np.int64), np.array(names, object))
    images = Images(store, size, *columns, [classes.names[number] for number in used], len(problems), view.pixel_range)
    return images, problems, extents


def settle_problems(problems: list[tuple[str, str]], good: int, skip_bad: bool, progress: Progress) -> None:
    if problems and not skip_bad:
        raise BadImagesError(problems)
    for name, reason in problems:
        progress.note(f"skipped {name}: {reason}")
    if not good:
        raise DataError("there are no readable images")
