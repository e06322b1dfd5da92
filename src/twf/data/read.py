"""The one reader: from anything that a user gives to a stream of samples."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from twf.data.folders import File
from twf.data.frames import frame_images, is_frame, is_series, listed, read_frame
from twf.data.layout import image_tables, read_tree, scan
from twf.data.manifest import MANIFEST_SUFFIXES, read_manifest
from twf.data.opening import is_file
from twf.data.pairs import items_of, name_of, read_pairs, read_with_labels
from twf.data.source import Repeatable, Sample, Source, Split
from twf.data.splits import UnlabelledError, take_split
from twf.data.tables import read_hub_dataset, read_parquet_files
from twf.errors import DataError

KINDS = "a folder of class folders, a zip, a CSV, TSV or JSON Lines manifest, or Parquet"


def read_labelled(data: Any, split: Split, labels: Any = None) -> Source:
    """Where `data` has splits, `split` says which one to take."""
    if is_frame(data) and (labels is None or isinstance(labels, str)):
        return read_frame(data, split, labels)
    if labels is not None:
        return read_with_labels(frame_images(data) if is_frame(data) else listed(data), listed(labels))
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike):
        return _read_path(Path(data).expanduser(), split)
    if _is_hub_dataset(data):
        return read_hub_dataset(data)
    if isinstance(data, Mapping):
        parts = {str(name): part for name, part in data.items()}
        return take_split(parts, split, "the data set", lambda name: read_labelled(parts[name], split))
    if isinstance(data, tuple) and len(data) == 2 and not isinstance(data[0], tuple):
        return read_labelled(data[0], split, () if data[1] is None else data[1])
    if hasattr(data, "shape") or not (isinstance(data, Iterable) or hasattr(data, "__getitem__")):
        raise DataError(f"cannot take labels from {type(data).__name__}; give (images, labels), a Dataset or {KINDS}")
    return read_pairs(data if hasattr(data, "__len__") else list(data))


def read_unlabelled(images: Any) -> Source:
    """One image or many; a folder, a zip or a table stands for every image in it."""
    if isinstance(images, Source):
        return images
    if is_frame(images) or is_series(images):
        return one_for_each(frame_images(images) if is_frame(images) else listed(images))
    if _is_hub_dataset(images):
        return read_hub_dataset(images, labelled=False)
    if isinstance(images, Mapping) and all(map(_is_hub_dataset, images.values())):
        return Source.joined([read_unlabelled(part) for part in images.values()])
    if is_file(images) or isinstance(images, Image.Image) or _is_one_array(images):
        images = [images]
    if not isinstance(images, Iterable) and not hasattr(images, "__getitem__"):
        raise DataError(f"cannot read images from {type(images).__name__}")
    images = images if hasattr(images, "__len__") else list(images)
    if isinstance(images, list | tuple) and any(isinstance(item, str | os.PathLike) for item in images):
        return Source.joined([_expand(item, index) for index, item in enumerate(images)])
    return one_for_each(images)


def one_for_each(images: Any) -> Source:
    """One sample for each item, whatever that is, so that answers line up with rows."""

    def samples() -> Iterator[Sample]:
        for index, item in enumerate(items_of(images)):
            image = item[0] if isinstance(item, tuple) else item
            yield Sample(name_of(image, index), image)

    return Source(Repeatable(samples), len(images))


def _read_path(path: Path, split: Split) -> Source:
    if not path.exists():
        raise DataError(f"{path} does not exist")
    suffix = path.suffix.lower()
    if path.is_dir() or suffix == ".zip":
        return read_tree(scan(path), split)
    if suffix == ".parquet":
        return read_parquet_files([File(str(path), path)])
    if suffix in MANIFEST_SUFFIXES:
        return read_manifest(File(str(path), path), split)
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise DataError(f"{path} is a workbook; save its sheet as CSV UTF-8")
    raise DataError(f"cannot read labelled images from {path}; give {KINDS}")


def _expand(item: Any, index: int) -> Source:
    if not isinstance(item, str | os.PathLike):
        return Source.of([Sample(name_of(item, index), item)])
    path = Path(item).expanduser()
    suffix = path.suffix.lower() if path.is_file() else ""
    if suffix == ".parquet":
        return read_parquet_files([File(str(path), path)], labelled=False)
    if suffix in MANIFEST_SUFFIXES and suffix != ".json":
        with contextlib.suppress(UnlabelledError):  # it lists no images, like a README that a wildcard took in
            return read_manifest(File(str(path), path), "test", labelled=False)
    if not path.is_dir() and suffix != ".zip":
        return Source.of([Sample(str(item), path)])
    folder = scan(path)
    if tables := image_tables(folder):
        return read_parquet_files(tables, labelled=False)
    if not folder.count:
        raise DataError(f"{path} holds no images")
    return Source.of([Sample(*file) for file in folder.all_images()])


def _is_hub_dataset(data: Any) -> bool:
    return hasattr(data, "features") and hasattr(data, "with_format") and hasattr(data, "__len__")


def _is_one_array(images: Any) -> bool:
    shape: Any = getattr(images, "shape", ())
    if len(shape) != 3 or shape[2] in (1, 3, 4):
        return len(shape) in (2, 3)
    if shape[0] in (3, 4) and not hasattr(images, "detach"):  # only tensors put channels first by custom
        raise DataError(
            f"an array of shape {tuple(shape)} may be {shape[0]} grey images or one in colour; "
            "give list(array) for several, or [array] for one"
        )
    return shape[0] in (1, 3, 4)
