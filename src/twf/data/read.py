"""The one reader: from anything that a user gives to a stream of samples."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from twf.data.folders import Folder, read_classes, scan_directory, scan_zip
from twf.data.manifest import MANIFEST_SUFFIXES, read_manifest
from twf.data.source import Sample, Source, Split, choose_split
from twf.data.tables import read_hub_dataset, read_parquet
from twf.errors import DataError

KINDS = "a folder of class folders, a zip, a CSV or TSV manifest, or Parquet"


def read_labelled(data: Any, split: Split, labels: Any = None) -> Source:
    """Where `data` has splits, `split` says which one to take."""
    if labels is not None:
        return _with_labels(data, labels)
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike):
        return _read_path(Path(data).expanduser(), split)
    if _is_hub_dataset(data):
        return read_hub_dataset(data)
    if isinstance(data, Mapping):
        taken = choose_split(data, split, "the data set")
        source = read_labelled(data[taken], split)
        return Source(source.samples, source.count, [f"using the split '{taken}'"], taken)
    if isinstance(data, tuple) and len(data) == 2 and not isinstance(data[0], tuple):
        return _with_labels(*data)
    if hasattr(data, "shape") or not (isinstance(data, Iterable) or hasattr(data, "__getitem__")):
        raise DataError(f"cannot take labels from {type(data).__name__}; give (images, labels), a Dataset or {KINDS}")
    data = data if hasattr(data, "__len__") else list(data)
    return Source(_pairs(data), len(data))


def read_unlabelled(images: Any) -> Source:
    """One image or many; a folder or a zip stands for every image in it."""
    if _is_hub_dataset(images):
        return read_hub_dataset(images, labelled=False)
    if isinstance(images, str | os.PathLike | bytes | Image.Image) or _is_one_array(images):
        images = [images]
    if not isinstance(images, Iterable) and not hasattr(images, "__getitem__"):
        raise DataError(f"cannot read images from {type(images).__name__}")
    images = images if hasattr(images, "__len__") else list(images)
    if isinstance(images, list | tuple) and any(isinstance(item, str | os.PathLike) for item in images):
        parts = [_expand(item, index) for index, item in enumerate(images)]
        return Source(itertools.chain.from_iterable(part.samples for part in parts), sum(part.count for part in parts))
    samples = (Sample(f"[{index}]", _image_of(item)) for index, item in enumerate(_items(images)))
    return Source(samples, len(images))


def _read_path(path: Path, split: Split) -> Source:
    if not path.exists():
        raise DataError(f"{path} does not exist")
    suffix = path.suffix.lower()
    if path.is_dir():
        folder = scan_directory(path)
        tables = [Path(name) for part in folder.walk() for name in part.others if name.lower().endswith(".parquet")]
        return read_parquet(tables, path, split) if tables and not folder.filled() else read_classes(folder, split)
    if suffix == ".zip":
        return read_classes(scan_zip(path), split)
    if suffix == ".parquet":
        return read_parquet([path], path, split)
    if suffix in MANIFEST_SUFFIXES:
        return read_manifest(path, split)
    raise DataError(f"cannot read labelled images from {path}; give {KINDS}")


def _expand(item: Any, index: int) -> Source:
    if not isinstance(item, str | os.PathLike):
        return Source.of([Sample(f"[{index}]", item)])
    path = Path(item).expanduser()
    folder: Folder
    if path.is_dir():
        folder = scan_directory(path)
    elif path.is_file() and path.suffix.lower() == ".zip":
        folder = scan_zip(path)
    elif path.is_file() and path.suffix.lower() == ".parquet":
        return read_parquet([path], path, "test", labelled=False)
    elif path.is_file() and path.suffix.lower() in (".csv", ".tsv"):
        return read_manifest(path, "test")
    else:
        return Source.of([Sample(str(item), path)])
    if not (images := folder.all_images()):
        raise DataError(f"{path} holds no images")
    return Source.of([Sample(name, file) for name, file in images])


def _is_hub_dataset(data: Any) -> bool:
    return hasattr(data, "features") and hasattr(data, "with_format") and hasattr(data, "__len__")


def _is_one_array(images: Any) -> bool:
    shape: Any = getattr(images, "shape", ())
    return len(shape) == 2 or (len(shape) == 3 and (shape[2] in (1, 3, 4) or shape[0] in (1, 3, 4)))


def _image_of(item: Any) -> Any:
    return item[0] if isinstance(item, tuple) else item


def _items(data: Any) -> Iterable[Any]:
    return data if isinstance(data, Iterable) else (data[index] for index in range(len(data)))


def _name_of(image: Any, index: int) -> str:
    return str(image) if isinstance(image, str | os.PathLike) else f"[{index}]"


def _with_labels(images: Any, labels: Any) -> Source:
    if isinstance(images, str | os.PathLike) or isinstance(labels, str) or not hasattr(labels, "__len__"):
        raise DataError("give a sequence of images and a sequence of labels, one for each")
    if len(images) != len(labels):
        raise DataError(f"there are {len(images)} images but {len(labels)} labels")
    pairs = enumerate(zip(_items(images), labels, strict=True))
    return Source((Sample(_name_of(image, index), image, label) for index, (image, label) in pairs), len(labels))


def _pairs(dataset: Any) -> Iterator[Sample]:
    """A torch Dataset. torchvision's number their classes, and list the names in `classes`."""
    if hasattr(dataset, "datasets"):  # ConcatDataset: each part numbers its own classes
        for part in dataset.datasets:
            yield from _pairs(part)
        return
    for index, item in enumerate(_items(dataset)):
        if not isinstance(item, tuple | list) or len(item) < 2:
            raise DataError(f"item {index} is not an (image, label) pair")
        image, label = item[:2]
        names = _class_names(dataset, index)
        if names is not None and not isinstance(label, str) and 0 <= int(label) < len(names):
            label = names[int(label)]
        yield Sample(_name_of(image, index), image, label)


def _class_names(dataset: Any, index: int) -> Any:
    if hasattr(dataset, "indices") and hasattr(dataset, "dataset"):  # Subset
        return _class_names(dataset.dataset, int(dataset.indices[index]))
    for part in getattr(dataset, "datasets", ()):
        if index < len(part):
            return _class_names(part, index)
        index -= len(part)
    return getattr(dataset, "classes", None)
