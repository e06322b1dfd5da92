"""Class folders and split folders, on disk or in a zip."""

import os
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from twf.data.decode import SUFFIXES
from twf.data.names import clean_name, name_key
from twf.data.source import ALL_SPLIT_NAMES, Sample, Source, Split, choose_split
from twf.errors import DataError

MAX_UNPACKED_BYTES = 2**40
MAX_MEMBER_BYTES = 2**31
CLUTTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}


@dataclass
class Folder:
    """A tree of files without its clutter. Each file is its shown name and whatever opens it."""

    name: str
    images: list[tuple[str, Any]] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    folders: dict[str, "Folder"] = field(default_factory=dict)

    def add(self, name: str, file: Any) -> None:
        if name[name.rfind(".") :].lower() in SUFFIXES:
            self.images.append((name, file))
        else:
            self.others.append(name)

    def walk(self) -> Iterable["Folder"]:
        yield self
        for _, folder in sorted(self.folders.items()):
            yield from folder.walk()

    def all_images(self) -> list[tuple[str, Any]]:
        return [image for folder in self.walk() for image in sorted(folder.images, key=lambda image: image[0])]

    def filled(self) -> dict[str, "Folder"]:
        return {name: sub for name, sub in self.folders.items() if any(part.images for part in sub.walk())}


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in CLUTTER


def scan_directory(path: str | Path, ancestors: frozenset[Path] = frozenset()) -> Folder:
    folder, real = Folder(str(path)), Path(path).resolve()
    if real not in ancestors:  # a link back up the tree
        with os.scandir(path) as entries:
            for entry in entries:
                if _is_clutter(entry.name):
                    continue
                if entry.is_dir():
                    folder.folders[entry.name] = scan_directory(entry.path, ancestors | {real})
                else:
                    folder.add(entry.path, entry.path)
    return folder


def scan_zip(path: Path) -> Folder:
    """Members are read in place; nothing is unpacked."""
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise DataError(f"{path} is not a readable zip: {error}") from None
    members = archive.infolist()
    sizes = [member.file_size for member in members]
    if sum(sizes) > MAX_UNPACKED_BYTES or max(sizes, default=0) > MAX_MEMBER_BYTES:
        raise DataError(f"{path} unpacks to more than the limit of 1 TiB in all, or 2 GiB a file")
    root, inside = Folder(str(path)), zipfile.Path(archive)
    for member in members:
        *parents, leaf = _member_name(member).split("/")
        if any(map(_is_clutter, [*(part for part in parents if part != "."), leaf])):
            continue
        folder = root
        for part in parents:
            if part not in ("", "."):
                folder = folder.folders.setdefault(part, Folder(f"{folder.name}/{part}"))
        if leaf:
            folder.add(f"{folder.name}/{leaf}", inside / member.filename)
    while len(root.folders) == 1 and not root.images and not _split_folders(root):
        (wrapper,) = root.folders.values()  # zipping a folder stores that folder too
        if wrapper.images and len(wrapper.filled()) < 2:
            break
        root = wrapper
    return root


def _member_name(member: zipfile.ZipInfo) -> str:
    name = member.filename.replace("\\", "/")
    if member.flag_bits & 0x800:
        return name
    try:  # macOS writes UTF-8 without setting the flag, which zipfile then reads as code page 437
        return name.encode("cp437").decode()
    except UnicodeError:
        return name


def _split_folders(root: Folder) -> dict[str, Folder]:
    """The splits under `root`, if it has any. A class may be called `train` too: one holds images, among others."""
    filled = root.filled()
    splits = {name: folder for name, folder in filled.items() if name.lower() in ALL_SPLIT_NAMES}
    nested = [folder for folder in splits.values() if not folder.images]
    only_splits = len(splits) == len(filled)
    return splits if (only_splits and (len(splits) > 1 or nested)) or (nested and len(splits) > 1) else {}


def read_classes(root: Folder, split: Split) -> Source:
    notes, taken = [], None
    filled = root.filled()
    if len(filled) == 1 and not root.images and len(_split_folders(only := next(iter(filled.values())))) > 1:
        root = only
    if splits := _split_folders(root):
        # A test folder without classes has no labels, as in Tiny ImageNet.
        labelled = [name for name, folder in splits.items() if folder.filled()]
        taken = choose_split(labelled or splits, split, root.name)
        root = splits[taken]
        notes.append(f"using the split {root.name}")
    filled = root.filled()
    if not filled:
        found = "holds images but no class folders" if root.images else "holds no images"
        raise DataError(f"{root.name} {found}; it needs a subfolder for each class")
    _refuse_twins(filled, root.name)
    if empty := sorted(root.folders.keys() - filled.keys()):
        notes.append(f"no images in the class folder(s): {', '.join(empty)}")
    if root.images:
        notes.append(f"left out {len(root.images)} image(s) outside any class folder, such as {root.images[0][0]}")
    if others := [name for folder in filled.values() for part in folder.walk() for name in part.others]:
        notes.append(f"left out {len(others)} file(s) that are not images, such as {others[0]}")
    samples = [Sample(name, file, label) for label in sorted(filled) for name, file in filled[label].all_images()]
    return Source.of(samples, notes, taken)


def _refuse_twins(names: Iterable[str], where: str) -> None:
    """Folders `A` and `a` side by side may be two letters or one slip."""
    spellings = defaultdict(set)
    for name in map(clean_name, names):
        spellings[name_key(name)].add(name)
    for twins in spellings.values():
        if len(twins) > 1:
            listing = " and ".join(map(repr, sorted(twins)))
            raise DataError(f"the folders {listing} in {where} differ only in letter case; merge them or rename one")
