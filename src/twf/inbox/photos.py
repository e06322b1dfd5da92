"""The photos that wait to be learned: uploads, and files of the user's, which are only ever read."""

import contextlib
import hashlib
import os
import sqlite3
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from twf.errors import ModelError
from twf.inbox import limits, pictures
from twf.inbox.database import Database
from twf.runtime.files import make_directory, write_atomically


class Photo(NamedTuple):
    id: str
    name: str
    width: int
    height: int
    error: str | None
    label: str | None
    discarded: int


def photo_id(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def read_within_limit(path: str | Path) -> bytes:
    """One byte more, if there are too many."""
    flags = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)  # in case it has become a link or a pipe
    with open(path, "rb", opener=lambda name, mode: os.open(name, mode | flags)) as file:
        return file.read(min(os.fstat(file.fileno()).st_size, limits.BYTES + 1))


class Original(NamedTuple):
    """A photo's file, which passes for an open one. A decision holds for the content that was seen, and no other."""

    id: str
    path: str

    def read(self) -> bytes:
        with contextlib.suppress(OSError):
            if photo_id(content := read_within_limit(self.path)) == self.id:
                return content
        raise ValueError("the file has changed or gone")


class Inbox:
    def __init__(self, home: Path) -> None:
        self.database = Database(home)
        self._uploads = make_directory(home / "uploads")
        self.revision = time.time_ns() // 10**6  # so that none recurs after a restart
        self._listed: tuple[int, list[Photo]] = (0, [])
        known = set(self.database.column("SELECT id FROM photos WHERE uploaded"))
        for file in self._uploads.iterdir():
            if file.name not in known:  # left by a crash
                file.unlink()

    @contextlib.contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        """For what a page would show."""
        with self.database.transaction() as connection:
            yield connection
            self.revision += 1

    def listing(self) -> tuple[int, list[Photo]]:
        """The revision, and the photos that wait in it."""
        with self.database.transaction():
            if self._listed[0] != self.revision:
                rows = self.database.rows(f"SELECT {', '.join(Photo._fields)} FROM waiting ORDER BY arrival")
                self._listed = (self.revision, list(map(Photo._make, rows)))
            return self._listed

    def count(self) -> int:
        return self.database.column("SELECT count(*) FROM waiting")[0]

    def upload(self, name: str, content: bytes, label: str | None) -> tuple[str, bool]:
        """Returns its id, and whether it is new among those that wait. Raises ValueError for a bad image."""
        key, size = photo_id(content), pictures.upright_size(content)
        thumbnail = pictures.picture(content, pictures.THUMBNAIL_SIDE)
        with self.changing() as connection:
            new = not self.database.rows("SELECT 1 FROM waiting WHERE id = ?", key)
            if new and self.count() >= limits.INBOX:
                raise ModelError(f"the inbox is at its limit of {limits.INBOX:,} photos; learn or remove some")
            write_atomically(self._uploads / key, content)
            if new:
                connection.execute("DELETE FROM photos WHERE id = ?", [key])
                connection.execute("INSERT INTO photos (id, name, width, height) VALUES (?,?,?,?)", [key, name, *size])
            connection.execute(
                "UPDATE photos SET uploaded = 1, error = NULL, discarded = 0, label = coalesce(?, label) WHERE id = ?",
                [label, key],
            )
            connection.execute("REPLACE INTO thumbnails VALUES (?, ?)", [key, thumbnail])
        return key, new

    def original(self, key: str) -> Original:
        """Raises KeyError if there is no such photo."""
        query = (
            "SELECT uploaded, path FROM photos LEFT JOIN files USING (id) WHERE id = ? AND (uploaded OR path NOTNULL)"
        )
        for uploaded, path in self.database.rows(query, key):
            return Original(key, str(self._uploads / key) if uploaded else os.fsdecode(path))
        raise KeyError(key)

    def thumbnail(self, key: str) -> bytes:
        for jpeg in self.database.column("SELECT jpeg FROM thumbnails WHERE id = ?", key):
            return jpeg
        jpeg = pictures.picture(self.original(key).read(), pictures.THUMBNAIL_SIDE)
        with self.database.transaction() as connection:
            connection.execute("REPLACE INTO thumbnails SELECT id, ? FROM photos WHERE id = ?", [jpeg, key])
        return jpeg

    def mark_unreadable(self, reasons: dict[str, str]) -> None:
        if reasons:
            with self.changing() as connection:
                connection.executemany(
                    "UPDATE photos SET error = ? WHERE id = ?", zip(reasons.values(), reasons, strict=True)
                )

    def remove(self, keys: Collection[str]) -> int:
        """For good, with all that was made from them. A file of the user's is only hidden."""
        with self.changing() as connection:
            for key in keys:
                connection.execute("REPLACE INTO dismissed SELECT id FROM photos WHERE id = ? AND NOT uploaded", [key])
                connection.execute("REPLACE INTO dismissed SELECT id FROM files WHERE id = ?", [key])
                connection.execute("DELETE FROM photos WHERE id = ?", [key])
                (self._uploads / key).unlink(missing_ok=True)
        return len(keys)

    def discarded(self) -> list[str]:
        return self.database.column("SELECT id FROM waiting WHERE discarded")

    def learned_uploads(self) -> list[str]:
        return self.database.column("SELECT id FROM photos WHERE uploaded AND lesson NOTNULL")
