"""The model directory: files named by their content, and one index that is replaced atomically."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock
from pydantic import ValidationError

from twf.errors import ModelError
from twf.model.state import FILE_PATTERN, FORMAT, PARTS, Part, State
from twf.runtime.files import PARTIAL_SUFFIX, StrPath, make_directory, write_atomically, writing
from twf.store.migration import migrated_state

KEPT_STATES = 4
INDEX = "model.json"
LOCK = ".lock"
FORGETTING = ".forgetting"
RESUME = "resume.safetensors"
DESKTOP_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


class Store:
    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).expanduser()
        self.resume_file, self.forgetting = self.path / RESUME, self.path / FORGETTING

    def states(self) -> list[State]:
        """The kept states, oldest first; none in a new directory. Refuses one that holds anything else."""
        if not self.path.exists():
            return []
        if not self.path.is_dir():
            raise ModelError(f"{self.path} is a file, not a model directory")
        names = {entry.name for entry in self.path.iterdir() if not _is_partial(entry.name)}
        if INDEX in names:
            return self._read_index()
        if foreign := sorted(names - DESKTOP_CLUTTER - {LOCK, RESUME}):
            raise ModelError(f"{self.path} is not a twf model: it holds {foreign[0]} but no {INDEX}")
        return []

    def kept(self) -> list[State]:
        if states := self.states():
            return states
        raise ModelError(f"there is no model at {self.path}; create one with `twf learn`")

    def refuse_unless_empty(self) -> None:
        """What a killed writer left before its first commit does not count, unless it can be resumed."""
        names = {entry.name for entry in self.path.iterdir()} if self.path.is_dir() else set()
        foreign = [name for name in names - DESKTOP_CLUTTER - {LOCK, INDEX} if not _is_own(name)]
        if foreign or self.states():
            raise ModelError(f"{self.path} is not empty; give a new directory")

    def _read_index(self) -> list[State]:
        path = self.path / INDEX
        try:
            index = json.loads(self._read(INDEX))
            if not isinstance(index, dict) or index.get("product") != "twf":
                raise ModelError(f"{self.path} is not a twf model: its {INDEX} belongs to something else")
            if index["format"] not in (1, FORMAT):
                raise ModelError(f"{path} has format {index['format']}, and this twf reads {FORMAT}; upgrade twf")
            states = [
                State.model_validate(migrated_state(state) if index["format"] == 1 else state)
                for state in index["states"]
            ]
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
            raise ModelError(f"{path} is damaged: {reason}") from None
        if not all(state.files.keys() == set(PARTS) and state.classes for state in states):
            raise ModelError(f"{path} is damaged: a state is incomplete")
        return states

    def _read(self, name: str) -> bytes:
        path = self.path / name
        if path.is_symlink() or (path.exists() and not path.is_file()):
            raise ModelError(f"{path} is a link or a special file; a model holds only plain files")
        try:
            return path.read_bytes()
        except FileNotFoundError:
            raise ModelError(f"{path} is missing") from None

    def read_part(self, state: State, part: Part) -> bytes:
        name = state.files[part]
        content = self._read(name)
        if _file_name(part, content) != name:
            raise ModelError(f"{self.path / name} is damaged: its content does not match its checksum")
        return content

    def is_whole(self, state: State) -> bool:
        with contextlib.suppress(ModelError):
            return all(self.read_part(state, part) for part in PARTS if part != "frozen")
        return False

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """One writer at a time. The system releases the lock of a process that dies."""
        self.states()
        created, lock = not self.path.exists(), None
        if (self.path / LOCK).is_symlink():
            raise ModelError(f"{self.path / LOCK} is a link; a model holds only plain files")
        try:
            with writing(self.path), contextlib.suppress(filelock.Timeout):
                place = make_directory(self.path).resolve() / LOCK
                lock = filelock.FileLock(place, timeout=0, is_singleton=True).acquire()
            if lock is None:
                raise ModelError(f"another process is changing {self.path}; try again when it has finished")
            with lock:
                yield
        finally:
            if created and lock and {entry.name for entry in self.path.iterdir()} <= {LOCK}:
                with contextlib.suppress(OSError):
                    (self.path / LOCK).unlink(missing_ok=True)
                    self.path.rmdir()

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """Hold the lock for a change, and leave nothing of one that fails."""
        with self.locked(), writing(self.path):
            try:
                yield
            except OSError:
                self.sweep()
                raise

    def write_part(self, part: Part, content: bytes) -> str:
        """Hold the lock. The part counts once a committed state names it."""
        if not (self.path / INDEX).exists():
            self._write_index([])  # claims the directory, so that a crash leaves no unexplained files
        path = self.path / _file_name(part, content)
        if path.is_symlink() or not path.exists() or path.read_bytes() != content:
            write_atomically(path, content)
        return path.name

    def commit(self, states: list[State]) -> None:
        """Hold the lock. Switch to `states`, then drop what they do not need."""
        states = states[-KEPT_STATES:]
        if states[0].rebuilds == states[-1].rebuilds:  # none is left that knows the images by their former ids
            states = [state.model_copy(update={"new_ids": {}}) for state in states]
        self._write_index(states)
        self.resume_file.unlink(missing_ok=True)
        self.sweep()

    def sweep(self, states: list[State] | None = None) -> None:
        """Hold the lock. Delete the files that the kept states, or `states`, do not need."""
        needed = {name for state in states or self.states() for name in state.files.values()}
        names = {entry.name for entry in self.path.iterdir()} - needed
        for name in [name for name in names if _is_own(name)]:
            with contextlib.suppress(PermissionError):  # Windows, while it is being read; the next sweep takes it
                (self.path / name).unlink()

    def size(self, names: Iterable[str]) -> int:
        return sum((self.path / name).stat().st_size for name in names if (self.path / name).exists())

    def whole_size(self) -> int:
        """Of every file in the directory. Links are not followed."""
        total = 0
        for folder, _, names in os.walk(self.path):
            for name in names:
                with contextlib.suppress(FileNotFoundError):  # a writer has swept it meanwhile
                    total += Path(folder, name).lstat().st_size
        return total

    def _write_index(self, states: list[State]) -> None:
        index = {"product": "twf", "format": FORMAT, "states": [state.model_dump(mode="json") for state in states]}
        write_atomically(self.path / INDEX, json.dumps(index, ensure_ascii=False))


def _file_name(part: Part, content: bytes) -> str:
    return f"{part}-{hashlib.sha256(content).hexdigest()[:32]}.safetensors"


def _is_own(name: str) -> bool:
    return bool(re.match(FILE_PATTERN, name)) or _is_partial(name)


def _is_partial(name: str) -> bool:
    return re.fullmatch(rf"\.[0-9a-f]{{32}}{re.escape(PARTIAL_SUFFIX)}", name) is not None
