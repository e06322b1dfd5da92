"""Which images a request to forget means, among those of every kept state."""

import itertools
import os
from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from twf.data.copies import CopyFinder, path_parts, pixels_at
from twf.data.decode import View
from twf.data.images import Images, decode_chunks, fingerprint, public_id
from twf.data.names import first_few
from twf.data.read import read_unlabelled
from twf.errors import DataError
from twf.model.knowledge import Knowledge
from twf.runtime.progress import Progress
from twf.settings import Settings
from twf.store.contents import present_ids

MOST_COPIES = 10  # more are likely to be frames of a fixed camera
MOST_LISTED = 20


class Held(NamedTuple):
    """An image as one state stores it."""

    key: int  # its id since the last rebuild
    id: str
    source: str
    label: str | None
    current: bool
    images: Images
    position: int

    def __str__(self) -> str:
        return f"{self.id} {self.source} ({self.label}{'' if self.current else ', in an earlier state'})"


class Search:
    """With `lenient`, what is not found is taken to be forgotten already."""

    def __init__(self, kept: list[Knowledge], progress: Progress, lenient: bool) -> None:
        self.kept, self.progress, self.lenient = kept[::-1], progress, lenient
        self.present = present_ids(kept[-1].state)
        self.found: set[int] = set()
        self.problems: list[str] = []  # of files; the rest is forgotten all the same
        self.held: list[Held] = []
        self.shelves: dict[View, Images] = {}  # each image once for a view; the current state's view comes first
        for knowledge in self.kept:
            images, view = knowledge.images(), View.of(Settings.among(knowledge.state.settings))
            for position, (key, slot) in enumerate(zip(images.ids.tolist(), images.labels, strict=True)):
                about = (public_id(key), images.names[position], knowledge.state.slots[slot], knowledge is kept[-1])
                self.held.append(Held(self.present.get(key, key), *about, images, position))
            shelf = self.shelves.get(view, images.select(slice(0)))
            self.shelves[view] = shelf.join(images.select(~np.isin(images.ids, shelf.ids)))
        self.latest = {each.key: each for each in reversed(self.held)}

    def look_for(self, wanted: list[Any]) -> None:
        """A file that exists is found by its pixels alone, since its name may have been another photo's before."""
        files = []
        for item in wanted:
            text = os.path.expanduser(item) if isinstance(item, str | os.PathLike) else None  # noqa: PTH111
            if text is None or os.path.exists(text):  # noqa: PTH110 (Path refuses names that no file could have)
                files.append(item)
            else:
                self._take_named(text)
        if files:
            self._take_files(files)

    def report(self, others_forgotten: bool) -> None:
        """Call it once `found` is erased."""
        for key in sorted(self.found & self.latest.keys()):
            self.progress.note(f"forgot {self.latest[key]}")
        if self.problems:
            message = "\n".join(self.problems)
            rest = ("\n" if "\n" in message else "; ") + "the rest is forgotten"
            raise DataError(message + (rest if others_forgotten or self.found else ""))

    def _take_named(self, text: str) -> None:
        keys = self._by_id.get(text.lower()) or self._called(text)
        if len(keys) > 1:
            raise DataError(f"nothing was forgotten, as '{text}' names several images; give an id:{self._list(keys)}")
        if not keys and not self.lenient:
            close = self._called("".join(path_parts(text)[-1:]))
            hint = f"; these have that file name:{self._list(close)}" if close else ""
            raise DataError(f"nothing was forgotten, as '{text}' is no file, nor a stored image's name or id{hint}")
        for image in (self.latest[key] for key in keys):
            # Copies in the current state can be seen and named. Those that only a rollback would show go with it.
            photo = pixels_at(image.images, image.position)
            copies = {key for view in self.shelves for key in self._copies(view, photo)}
            hidden = {key for key in copies if not self.latest[key].current}
            self.found |= {image.key, *(hidden if len(copies) <= MOST_COPIES else ())}

    def _take_files(self, files: list[Any]) -> None:
        source, strangers = read_unlabelled(files), []
        met = {key for knowledge in self.kept for key in knowledge.ledger[:, 0].tolist()} | self.present.keys()
        met |= self.latest.keys()
        unread, streams = [], (itertools.chain.from_iterable(decode_chunks(source, view)) for view in self.shelves)
        for decoded in zip(*streams, strict=True):
            sample, pixels, problem = decoded[0]
            if pixels is None:
                unread.append(f"{sample.name} ({problem})")
                continue
            photos = {
                view: each.pixels for view, each in zip(self.shelves, decoded, strict=True) if each.pixels is not None
            }
            same = {self.present.get(key, key) for key in map(fingerprint, photos.values()) if key in met}
            copies = {key for view, photo in photos.items() for key in self._copies(view, photo)} - same
            namesakes = self._called(sample.name) - same - copies
            self.found |= same
            if len(copies) > MOST_COPIES:
                doubt = f"{len(copies):,} images look like {sample.name}, too many to be taken for copies of it"
                self.problems.append(f"{doubt}; give the ids of those that are:{self._list(copies)}")
            elif same or copies:
                self.found |= copies
                if namesakes:
                    self.progress.note(f"other photos came under the name {sample.name}:{self._list(namesakes)}")
            elif namesakes:
                doubt = f"{sample.name} is not the photo that came under that name"
                self.problems.append(f"{doubt}; to forget that one, give its id:{self._list(namesakes)}")
            elif not self.lenient:
                strangers.append(sample.name)
        if unread:
            raise DataError(f"cannot read {first_few(unread)}; nothing was forgotten")
        if strangers:
            self.problems.append(f"the model holds no copy of {first_few(strangers)}")

    @cached_property
    def _finders(self) -> dict[View, CopyFinder]:
        return {view: CopyFinder(shelf) for view, shelf in self.shelves.items()}

    def _copies(self, view: View, photo: np.ndarray) -> list[int]:
        ids = self.shelves[view].ids[list(self._finders[view].copies_of(photo))]
        return [self.present.get(key, key) for key in ids.tolist()]

    @cached_property
    def _by_id(self) -> dict[str, set[int]]:
        return {each.id: {each.key} for each in self.held}

    @cached_property
    def _by_file_name(self) -> dict[str, list[tuple[list[str], int]]]:
        table: dict[str, list[tuple[list[str], int]]] = {}
        for each in self.held:
            if parts := path_parts(each.source):
                table.setdefault(parts[-1], []).append((parts, each.key))
        return table

    def _called(self, name: str) -> set[int]:
        """The images of just this source name, or else those whose name ends so."""
        wanted = path_parts(name)
        candidates = self._by_file_name.get(wanted[-1], []) if wanted else []
        exact = {key for parts, key in candidates if parts == wanted}
        return exact or {key for parts, key in candidates if parts[-len(wanted) :] == wanted}

    def _list(self, keys: Collection[int]) -> str:
        lines = sorted((self.latest[key] for key in keys), key=lambda each: (each.source, each.id))
        more = [f"and {len(keys) - MOST_LISTED:,} more"] if len(keys) > MOST_LISTED else []
        return "".join(f"\n  {line}" for line in [*lines[:MOST_LISTED], *more])
