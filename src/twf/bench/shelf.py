"""A folder of the cache. Its files are named by their content, so a damaged one is never taken for what it was."""

import contextlib
import hashlib
import json
from pathlib import Path
from typing import Any

from twf.data.images import cache_directory
from twf.errors import WriteError
from twf.runtime.files import write_atomically
from twf.runtime.progress import Progress


class Shelf:
    """For whatever `key` describes. Where the cache cannot be written, that is noted, and the work goes on."""

    def __init__(self, kind: str, key: Any, progress: Progress) -> None:
        self.name, self.progress = Path(kind, _checksum(json.dumps(key).encode())), progress
        self.refused = False

    def files(self) -> list[Path]:
        with contextlib.suppress(OSError, WriteError):
            return sorted((cache_directory() / self.name).glob("[0-9a-f]*"))
        return []

    def read(self, file: Path) -> bytes | None:
        with contextlib.suppress(OSError):
            if _checksum(content := file.read_bytes()) == file.name:
                return content
            self.progress.note(f"{file} is damaged, and is made again")
            file.unlink()
        return None

    def add(self, content: bytes) -> None:
        try:
            write_atomically(cache_directory() / self.name / _checksum(content), content)
        except WriteError as error:
            if not self.refused:
                self.progress.note(f"{error}, so this work is not kept; set TWF_CACHE to another folder")
            self.refused = True


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
