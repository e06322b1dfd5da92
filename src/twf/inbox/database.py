"""The inbox's records, in a folder beside the model. What is deleted is overwritten."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from twf.errors import ModelError
from twf.runtime.files import writing

FORMAT = 1
SCHEMA = f"""
PRAGMA foreign_keys = ON;
PRAGMA secure_delete = ON;
PRAGMA user_version = {FORMAT};
CREATE TABLE IF NOT EXISTS photos (
    id TEXT PRIMARY KEY, name TEXT, width INT, height INT, error TEXT, uploaded INT DEFAULT 0,
    label TEXT, discarded INT DEFAULT 0,
    lesson TEXT, image TEXT  /* the update that learned it, and its id among the stored images */
);
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, id TEXT);
CREATE INDEX IF NOT EXISTS files_by_id ON files (id);
CREATE TABLE IF NOT EXISTS dismissed (id TEXT PRIMARY KEY);  /* files that are done with, but still in the folder */
CREATE TABLE IF NOT EXISTS thumbnails (id TEXT PRIMARY KEY REFERENCES photos ON DELETE CASCADE, jpeg BLOB);
CREATE TABLE IF NOT EXISTS features (id TEXT PRIMARY KEY REFERENCES photos ON DELETE CASCADE, weights TEXT, row BLOB);
CREATE TABLE IF NOT EXISTS undo (
    id TEXT REFERENCES photos ON DELETE CASCADE, step INT, label TEXT, discarded INT, PRIMARY KEY (id, step)
);
CREATE INDEX IF NOT EXISTS undo_by_step ON undo (step);
CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, value TEXT);
CREATE VIEW IF NOT EXISTS waiting AS
    SELECT rowid AS arrival, * FROM photos WHERE lesson IS NULL AND (uploaded OR id IN (SELECT id FROM files));
"""


class InUseError(ModelError):
    """A server has the inbox."""


class Database:
    def __init__(self, home: Path) -> None:
        self._lock, self._owner = threading.RLock(), filelock.FileLock(home / ".lock", thread_local=False)
        with writing(home):
            home.mkdir(0o700, parents=True, exist_ok=True)
            with contextlib.suppress(filelock.Timeout):
                self._owner.acquire(timeout=0)
        if not self._owner.is_locked:
            raise InUseError(f"another server has the inbox {home}; stop it, or give `read_only=True`")
        try:
            self._connection = sqlite3.connect(home / "inbox.sqlite", check_same_thread=False)
            if self.column("PRAGMA user_version")[0] > FORMAT:
                raise sqlite3.DatabaseError("a later twf wrote it")
            self._connection.executescript(SCHEMA)
        except sqlite3.DatabaseError as error:
            self._owner.release()
            raise ModelError(f"the inbox {home} cannot be opened: {error}") from None

    def rows(self, query: str, *values: Any) -> list[Any]:
        with self._lock:
            return self._connection.execute(query, values).fetchall()

    def column(self, query: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.rows(query, *values)]

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._connection:
            yield self._connection

    def close(self) -> None:
        with self._lock:
            self._connection.close()
        self._owner.release()
