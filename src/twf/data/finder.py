"""Finding the files that a manifest means: by path, by id, or by a path from a labelling tool or another machine."""

import os
import posixpath
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from twf.data.folders import File, Folder, scan_directory, scan_zip
from twf.data.splits import role_of
from twf.errors import DataError

SEARCH_DEPTH = 3
PROBES = 200
IN_ZIP = re.compile(r"(.+\.zip)[/\\](.+)", re.IGNORECASE)
ELSEWHERE = re.compile(r"/|[a-z]\w*:/", re.IGNORECASE)  # an absolute path, a drive or a URL
UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)")  # Label Studio puts it before the file's name


class Finder:
    def __init__(self, manifest: File, home: Folder | None) -> None:
        self.manifest, self._home = manifest, home
        self.beside = str(Path(manifest.name).parent) if home is None else home.name
        self._own_prefix = f"{Path(self.beside).resolve().name}/"  # paths written from one folder up
        self.on_disk = isinstance(manifest.as_path(), Path)
        self._zips: dict[str, dict[str, File]] = {}

    def knows(self, cell: str) -> bool:
        return bool(self._ending_in(cell))

    def find(self, cells: list[str], split: str | None) -> list[File]:
        """A file that is not found keeps its path, and is reported with the other unreadable ones."""
        paths = [cell.replace("\\", "/") for cell in cells]
        found = [self._exact(path) for path in paths]
        # Where paths mostly lead to files, a namesake in another folder does not stand in for a missing one.
        search = 2 * sum(file is not None for file in found) <= len(found)
        role = role_of(split or self.manifest.leaf)
        meant: dict[str, str] = {}
        files = []
        for path, file in zip(paths, found, strict=True):
            if file is None and (file := self._search(path, role, search)):
                other = meant.setdefault(file.name, path)
                if other != path:
                    raise DataError(f"{self.manifest.name}: {other} and {path} both lead to {file.name}; mend them")
            files.append(file or File(self._joined(path), self._joined(path)))
        return files

    def rebased(self, cells: list[str]) -> list[str]:
        """Paths as twf printed them, from a working directory that it did not record, as paths from the manifest."""
        if not self.on_disk:
            return cells
        here = Path(self.beside).resolve()
        relative = [cell.replace("\\", "/") for cell in cells if not Path(cell).is_absolute()]
        sample = relative[:: len(relative) // PROBES + 1]
        hits = {
            base: frozenset(os.path.realpath(base / path) for path in sample if self._exact(str(base / path)))
            for base in (here, Path.cwd(), *here.parents)
        }
        best = max(hits, key=lambda base: len(hits[base]))
        if rivals := [base for base, found in hits.items() if len(found) == len(hits[best]) and found != hits[best]]:
            raise DataError(
                f"{self.manifest.name}: its paths lead to different images from {best} and from {rivals[0]}; "
                "make them absolute"
            )
        paths = (best / cell for cell in cells)
        return [str(path.relative_to(here) if path.is_relative_to(here) else path) for path in paths]

    def _joined(self, path: str) -> str:
        """Spelled as a scan of the folder would spell it."""
        return os.path.join(self.beside, Path(path)) if self._home else str(Path(self.beside, path))  # noqa: PTH118

    def _exact(self, path: str) -> File | None:
        if not self.on_disk:
            return next((file for folder, file in self._ending_in(path) if not folder), None)
        name = self._joined(path)
        return File(name, name) if os.path.isfile(name) else self._zipped(name)  # noqa: PTH113 (Path's can raise)

    def _zipped(self, name: str) -> File | None:
        """A path may go on inside a zip, as those that twf prints do."""
        if not (match := IN_ZIP.fullmatch(name)) or not os.path.isfile(match[1]):  # noqa: PTH113
            return None
        if (archive := str(Path(match[1]))) not in self._zips:
            self._zips[archive] = {file.name: file for file in scan_zip(Path(archive)).all_images()}
        return self._zips[archive].get(f"{archive}/{Path(match[2]).as_posix()}")

    def _search(self, path: str, role: str | None, below: bool) -> File | None:
        tails = [path]
        if ELSEWHERE.match(path) or path.startswith(self._own_prefix):
            parts = unquote(path.replace("?d=", "").partition("?")[0]).split("/")
            tails = ["/".join(parts[start:]) for start in range(len(parts))]
            tails.append(UPLOAD_PREFIX.sub("", f"/{parts[-1]}")[1:])
        for tail in tails:
            found = self._ending_in(tail)
            files = [file for folder, file in found if not folder]
            if not files and below:
                files = [file for folder, file in found if role is None or role_of(folder) in (role, None)]
            if len(files) > 1:
                raise DataError(
                    f"{self.manifest.name}: {path} could be {files[0].name} or {files[1].name}; give the whole path"
                )
            if files:
                return files[0]
        return None

    def _ending_in(self, path: str) -> list[tuple[str, File]]:
        return self._index.get(_key(posixpath.normpath(path)), [])

    @cached_property
    def _index(self) -> dict[str, list[tuple[str, File]]]:
        """Each image under every ending of its path, with and without its suffix, and the folder before that."""
        home = self._home or scan_directory(self.beside, SEARCH_DEPTH)
        index = defaultdict(list)
        for file in home.all_images():
            parts = file.name[len(home.name) :].replace(os.sep, "/").strip("/").split("/")
            for start in range(len(parts)):
                entry, tail = ("/".join(parts[:start]), file), "/".join(parts[start:])
                index[tail].append(entry)
                index[_key(tail.rpartition(".")[0])].append(entry)
        return index


def _key(path: str) -> str:
    """Spreadsheets drop the leading zeros of an id."""
    return path.lstrip("0") or "0" if path.isdigit() else path
