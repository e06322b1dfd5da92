"""Keeping the inbox in step with a folder of the user's. Links in it are never followed."""

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from twf.data.folders import CLUTTER, is_image_name
from twf.inbox import limits, pictures
from twf.inbox.photos import Inbox, photo_id, read_within_limit

PAUSE_SECONDS = 1.0
FILES_AT_ONCE = 200

Found = tuple[bytes, str, str, str, int, int, str | None]  # path, stamp, id, name, width, height, error


class Folder:
    def __init__(self, inbox: Inbox, path: Path | None) -> None:
        self._inbox, self._path = inbox, path
        self.problem: str | None = None

    def scan(self, stopping: threading.Event) -> float:
        """Returns how long to pause, so that a large folder takes a small share of the time."""
        started, database = time.monotonic(), self._inbox.database
        there, known = dict(self._walk()), dict(database.rows("SELECT path, stamp FROM files"))
        pause = max(PAUSE_SECONDS, 20 * (time.monotonic() - started))
        gone = [path for path, stamp in known.items() if there.get(path) != stamp]
        fresh, room = sorted(path for path, stamp in there.items() if known.get(path) != stamp), 0
        if gone:
            self._drop(gone)
        while fresh and not stopping.is_set() and (room := min(FILES_AT_ONCE, limits.INBOX - self._inbox.count())) > 0:
            self._add([found for path in fresh[:room] for found in self._read(path, there[path])])
            del fresh[:room]
        self.problem = f"the inbox is full, so {len(fresh):,} more files in its folder wait" if fresh else None
        if self._path and not os.access(self._path, os.R_OK):
            self.problem = "the inbox's folder cannot be read"
        return pause

    def _walk(self) -> Iterator[tuple[bytes, str]]:
        folders = [str(self._path)] if self._path else []
        while folders:
            with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.name.startswith(".") or CLUTTER.fullmatch(entry.name):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    elif entry.is_file(follow_symlinks=False) and is_image_name(entry.name):
                        with contextlib.suppress(FileNotFoundError):
                            facts = entry.stat(follow_symlinks=False)
                            yield os.fsencode(entry.path), f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"

    def _read(self, path: bytes, stamp: str) -> Iterator[Found]:
        assert self._path is not None
        file = Path(os.fsdecode(path))
        name = os.fsencode(file.relative_to(self._path).as_posix()).decode(errors="replace")
        key, size, error = photo_id(path + stamp.encode()), (0, 0), None
        try:
            if len(content := read_within_limit(file)) > limits.BYTES:
                raise ValueError(f"larger than the limit of {limits.BYTES / 2**20:g} MiB")
            key, size = photo_id(content), pictures.upright_size(content)
        except FileNotFoundError:
            return
        except (OSError, ValueError) as problem:
            error = getattr(problem, "strerror", None) or str(problem)
        yield path, stamp, key, name, *size, error

    def _add(self, found: list[Found]) -> None:
        with self._inbox.changing() as connection:
            connection.executemany("REPLACE INTO files VALUES (?,?,?)", [row[:3] for row in found])
            connection.executemany(
                "INSERT INTO photos (id, name, width, height, error) SELECT ?,?,?,?,? WHERE ? NOT IN dismissed "
                "ON CONFLICT (id) DO UPDATE SET error = excluded.error, name = iif(uploaded, name, excluded.name)",
                [(*row[2:], row[2]) for row in found],
            )

    def _drop(self, paths: list[bytes]) -> None:
        """A decision outlasts its file, which may only have moved. No picture of it does."""
        absent = "SELECT id FROM photos WHERE NOT uploaded AND id NOT IN (SELECT id FROM files)"
        with self._inbox.changing() as connection:
            connection.executemany("DELETE FROM files WHERE path = ?", zip(paths))
            connection.execute(f"DELETE FROM photos WHERE label IS NULL AND NOT discarded AND id IN ({absent})")
            for table in ("thumbnails", "features"):
                connection.execute(f"DELETE FROM {table} WHERE id IN ({absent})")
