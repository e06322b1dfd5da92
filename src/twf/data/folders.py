"""The tree of files in a folder or a zip."""

import os
import re
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from twf.data.opening import SUFFIXES
from twf.errors import DataError

MAX_UNPACKED_BYTES = 2**40
MAX_MEMBER_BYTES = 2**31
UTF8_FLAG, UNICODE_PATH_FIELD, WINDOWS = 0x800, 0x7075, 0
CLUTTER = re.compile(
    r"__macosx|__pycache__|@eadir|[$#]recycle(\.bin)?|system volume information|thumbs\.db|desktop\.ini"
    r"|\.[._@].*|\..*(cache|checkpoints|thumb|trash|backup|temporary|snapshot|preview|sync|originals).*"
    r"|\.(git(hub|lab)?|svn|hg|dvc|idea|vscode|v?env|tox|conda|local|config|huggingface|fiftyone|wandb|st(folder|versions)"
    r"|apple\w+|ds_store|spotlight-v100|fseventsd|documentrevisions-v100|dropbox.*|comments|hidden|old|bak|te?mp.*)",
    re.IGNORECASE,
)


class File(NamedTuple):
    name: str  # as it is shown
    handle: Any  # a path, or a member of a zip

    @property
    def leaf(self) -> str:
        return os.path.basename(self.name)  # noqa: PTH119 (Path is several times slower)

    def as_path(self) -> Path | zipfile.Path:
        return self.handle if isinstance(self.handle, zipfile.Path) else Path(self.handle)


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in SUFFIXES


@dataclass
class Folder:
    """A tree of files without its clutter."""

    name: str
    legible: bool = True  # False where a zip does not say how the name is encoded
    images: list[File] = field(default_factory=list)
    others: list[File] = field(default_factory=list)
    folders: dict[str, "Folder"] = field(default_factory=dict)

    def add(self, name: str, handle: Any) -> None:
        (self.images if is_image_name(name) else self.others).append(File(name, handle))

    def walk(self, hidden: bool = True) -> Iterator["Folder"]:
        yield self
        for name, folder in sorted(self.folders.items()):
            if hidden or not name.startswith("."):
                yield from folder.walk(hidden)

    def all_images(self, hidden: bool = True) -> list[File]:
        return [image for folder in self.walk(hidden) for image in sorted(folder.images, key=lambda image: image.name)]

    @cached_property
    def count(self) -> int:
        return len(self.images) + sum(folder.count for folder in self.folders.values())

    @cached_property
    def filled(self) -> dict[str, "Folder"]:
        return {name: folder for name, folder in sorted(self.folders.items()) if folder.count}

    @property
    def nested(self) -> bool:
        """Whether most of its images lie in subfolders."""
        return 2 * len(self.images) < self.count


def left_out(files: list[File], what: str) -> list[str]:
    return [f"left out {len(files)} {what}, such as {files[0].name}"] if files else []


def _is_clutter(name: str, is_folder: bool) -> bool:
    return (name.startswith(".") and not is_folder) or bool(CLUTTER.fullmatch(name))


def scan_directory(path: str | Path, depth: int | None = None, ancestors: frozenset[Path] = frozenset()) -> Folder:
    """With a `depth` this is only a look around, which passes over folders that it may not read."""
    folder, real = Folder(str(path)), Path(path).resolve()
    if real in ancestors or (depth is not None and (depth < 0 or not os.access(path, os.R_OK | os.X_OK))):
        return folder  # the first is a link back up the tree
    with os.scandir(path) as entries:
        for entry in entries:
            if _is_clutter(entry.name, entry.is_dir()):
                continue
            if entry.is_dir():
                below = None if depth is None else depth - 1
                folder.folders[entry.name] = scan_directory(entry.path, below, ancestors | {real})
            else:
                folder.add(entry.path, entry.path)
    return folder


def scan_zip(path: Path) -> Folder:
    """Members are read in place; nothing is unpacked."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, UnicodeError) as error:
        raise DataError(f"{path} is not a readable zip: {error}") from None
    members = archive.infolist()
    sizes = [member.file_size for member in members]
    if sum(sizes) > MAX_UNPACKED_BYTES or max(sizes, default=0) > MAX_MEMBER_BYTES:
        raise DataError(f"{path} unpacks to more than the limit of 1 TiB in all, or 2 GiB a file")
    root, inside = Folder(str(path)), zipfile.Path(archive)
    for member, name in zip(members, _member_names(members), strict=True):
        *parents, leaf = name.split("/")
        parents = [part for part in parents if part not in ("", ".")]
        if _is_clutter(leaf, False) or any(_is_clutter(part, True) for part in parents):
            continue
        folder = root
        for part in parents:
            if part not in folder.folders:
                folder.folders[part] = Folder(f"{folder.name}/{part}", legible="\\" not in part)
            folder = folder.folders[part]
        if leaf:
            folder.add(f"{folder.name}/{leaf}", zipfile.Path(inside.root, member.filename))
    return root


def _member_names(members: list[zipfile.ZipInfo]) -> list[str]:
    """Bytes of an unknown code page are written as escapes, the only backslashes that are left."""
    stated = [_stated_name(member) for member in members]
    raw = [b"" if name else each.filename.encode("cp437") for name, each in zip(stated, members, strict=True)]
    # macOS writes UTF-8 without saying so. But GBK can pass for it: then as two-byte letters, and from Windows.
    text = b"/".join(raw).decode(errors="replace")
    by_chance = max(text, default="") < "\u0800" and any(each.create_system == WINDOWS for each in members)
    encoding = "ascii" if "\ufffd" in text or by_chance else "utf-8"
    return [
        name.replace("\\", "/") or content.replace(b"\\", b"/").decode(encoding, "backslashreplace")
        for name, content in zip(stated, raw, strict=True)
    ]


def _stated_name(member: zipfile.ZipInfo) -> str:
    """The name, where the zip gives it in Unicode."""
    extra = member.extra
    while len(extra) >= 4:  # zipfile does not tell whether it found this field
        kind, length = struct.unpack_from("<HH", extra)
        if kind == UNICODE_PATH_FIELD:
            return extra[9 : 4 + length].decode(errors="replace")
        extra = extra[4 + length :]
    return member.filename if member.flag_bits & UTF8_FLAG else ""
