"""Images written out as class folders that read back as they were. Names are users' text, so none is trusted."""

import json
import re
from pathlib import Path

from PIL import Image

from twf.data.class_folders import IMAGE_HEAPS, UNSORTED
from twf.data.copies import path_parts, pixels_at
from twf.data.folders import CLUTTER
from twf.data.images import Images, public_id
from twf.data.layout import WRAPPERS
from twf.data.names import name_key
from twf.data.splits import named_as_splits
from twf.errors import DataError
from twf.runtime.files import make_directory, writing
from twf.runtime.progress import Progress

MANIFEST = "metadata.jsonl"
MOST_NAME_BYTES = 200
FORBIDDEN = re.compile(r'[\\/:*?"<>|\x00-\x1f\x7f-\x9f\ud800-\udfff]|^[. ]|[. ]$')
DEVICES = re.compile(r"(con(in\$|out\$)?|prn|aux|nul|(com|lpt)[\d¹²³]) *(\..*)?", re.IGNORECASE)  # to Windows


def write_class_folders(images: Images, out: Path, progress: Progress) -> list[Path]:
    """As PNG. If a class cannot have a folder of its own name, a manifest gives the labels."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise DataError(f"{out} is not empty; give a new folder")
    labels = [images.classes[label] for label in images.labels]
    folders = _folder_names(list(dict.fromkeys(labels)))
    files = [
        out / folders[label] / _file_name(source, key)
        for label, source, key in zip(labels, images.names, images.ids.tolist(), strict=True)
    ]
    with writing(make_directory(out)), progress.task("Writing images", len(files)) as advance:
        if any(label != folder for label, folder in folders.items()):
            rows = zip((file.relative_to(out).as_posix() for file in files), labels, strict=True)
            with (out / MANIFEST).open("x") as manifest:
                manifest.writelines(json.dumps({"file_name": name, "label": label}) + "\n" for name, label in rows)
            progress.note(f"some class names cannot be folder names, so {out / MANIFEST} gives the labels")
        for row, file in enumerate(files):
            make_directory(file.parent)
            with file.open("xb") as stream:
                Image.fromarray(pixels_at(images, row)).save(stream, "PNG", compress_level=1)
            advance(1)
    return files


def _harmless(name: str) -> str:
    return FORBIDDEN.sub("_", name.encode(errors="replace")[:MOST_NAME_BYTES].decode(errors="ignore"))


def _file_name(source: str, key: int) -> str:
    """The id keeps namesakes apart."""
    stem = _harmless("".join(path_parts(source)[-1:]).rsplit(".", 1)[0]).replace(".", "_")
    return f"{stem}{'-' if stem else ''}{public_id(key)}.png"


def _folder_names(classes: list[str]) -> dict[str, str]:
    wanted = {name: _harmless(name) for name in classes}
    splits = len(named_as_splits(wanted.values())) == len(classes) > 1
    misread = {*IMAGE_HEAPS, *UNSORTED, MANIFEST, *(WRAPPERS if len(classes) == 1 else ())}
    taken, folders = {name_key(name) for name in classes}, {}
    spares = (spare for number in range(2 * len(classes)) if (spare := f"class-{number + 1}") not in taken)
    for name, folder in wanted.items():
        clashes = folder != name and name_key(folder) in taken
        if splits or clashes or folder.lower() in misread or CLUTTER.fullmatch(folder) or DEVICES.fullmatch(folder):
            folder = next(spares)
        folders[name] = folder
        taken.add(name_key(folder))
    return folders
