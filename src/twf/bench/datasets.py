"""The scenarios' data sets: from their official files, Parquet or class folders, or else downloaded."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np

from twf.data.folders import scan_directory
from twf.data.read import read_labelled
from twf.data.source import Sample, Source, Split
from twf.errors import DataError, first_line, require


class _ArraysOnly(pickle.Unpickler):
    """CIFAR comes pickled. Its files need nothing but arrays, so nothing else is allowed."""

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("numpy") and name in ("_reconstruct", "ndarray", "dtype"):
            return {"_reconstruct": np.empty(0).__reduce__()[0], "ndarray": np.ndarray, "dtype": np.dtype}[name]
        if (module, name) == ("_codecs", "encode"):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it refers to {module}.{name}")


def _unpickle(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return _ArraysOnly(file, encoding="latin1").load()


def _arrays(where: Path, images: np.ndarray, labels: Sequence[int], names: Sequence[str]) -> Source:
    pairs = enumerate(zip(images, labels, strict=True))
    samples = [Sample(f"{where}[{index}]", image, names[label]) for index, (image, label) in pairs]
    return Source(samples, len(samples), label_order=names)


def _cifar(folder: Path, files: list[str], meta: str, prefix: str) -> Source:
    batches = [_unpickle(folder / file) for file in files]
    images = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    labels = [label for batch in batches for label in batch[f"{prefix}labels"]]
    return _arrays(folder, images, labels, _unpickle(folder / meta)[f"{prefix}label_names"])


def _cifar10(folder: Path, split: Split) -> Source:
    files = [f"data_batch_{number}" for number in range(1, 6)] if split == "train" else ["test_batch"]
    return _cifar(folder, files, "batches.meta", "")


def _cifar100(folder: Path, split: Split) -> Source:
    return _cifar(folder, [split], "meta", "fine_")


def _svhn(folder: Path, split: Split) -> Source:
    path = folder / f"{split}_32x32.mat"
    content = require("scipy.io", "research").loadmat(path)
    return _arrays(path, content["X"].transpose(3, 0, 1, 2), content["y"].ravel() % 10, list("0123456789"))  # 10 is 0


def _table(path: Path) -> dict[str, str]:
    rows = (line.split() for line in path.read_text(encoding="utf-8").splitlines())
    return {row[0]: row[1] for row in rows if row}


def _tiny_imagenet(folder: Path, split: Split) -> Source:
    if split == "train":
        classes = sorted(scan_directory(folder / "train").folders.items())
        return Source.of([Sample(name, file, label) for label, part in classes for name, file in part.all_images()])
    labels = _table(folder / "val" / "val_annotations.txt")  # test/ has no labels
    return Source.of([Sample(name, folder / "val" / "images" / name, label) for name, label in labels.items()])


def _cub(folder: Path, split: Split) -> Source:
    files, labels, trains = (
        _table(folder / f"{name}.txt") for name in ("images", "image_class_labels", "train_test_split")
    )
    names = {int(labels[image]): file.partition("/")[0] for image, file in files.items()}
    samples = [
        Sample(file, folder / "images" / file, names[int(labels[image])])
        for image, file in files.items()
        if (trains[image] == "1") == (split == "train")
    ]
    return Source(samples, len(samples), label_order=[names[number] for number in sorted(names)])


@dataclass(frozen=True)
class DataSet:
    name: str
    folder: str  # what the official archive unpacks to
    marker: str  # a file that only the official layout has
    read_official: Callable[[Path, Split], Source]
    hub_id: str
    hub_files: tuple[str, ...] = ("*.parquet",)

    def read(self, root: Path, split: Split) -> Source:
        own = root / self.name
        for folder in (own / self.folder, own, root / self.folder):
            if (folder / self.marker).is_file():
                try:
                    return self.read_official(folder, split)
                except (OSError, pickle.UnpicklingError, EOFError, KeyError, IndexError, ValueError) as error:
                    raise DataError(f"cannot read {self.name} in {folder}: {first_line(error)}") from error
        if not own.is_dir() or not any(own.iterdir()):
            self._download(own)
        return read_labelled(own, split)

    def _download(self, to: Path) -> None:
        staging = to.with_name(f".{to.name}.download")  # so that half a download is never taken for the data
        try:
            huggingface_hub.snapshot_download(
                self.hub_id, repo_type="dataset", local_dir=staging, allow_patterns=list(self.hub_files)
            )
            if to.exists():
                to.rmdir()
            staging.rename(to)
        except Exception as error:
            raise DataError(
                f"{self.name} is not in {to.parent}, and downloading {self.hub_id} failed ({first_line(error)[:100]}). "
                f"Put its official files ({Path(self.folder, self.marker)} and the rest), its Parquet files, "
                f"or train/ and test/ class folders in {to}"
            ) from error


@dataclass(frozen=True)
class ReadySplit:
    """Papers share one archive of it, with a split that is not the official one."""

    name: str

    def read(self, root: Path, split: Split) -> Source:
        if not (root / self.name).is_dir():
            raise DataError(
                f"{self.name} is not in {root}. Put its train/ and test/ class folders in {root / self.name}; the "
                "README of LAMDA-CL/RevisitingCIL links the archive that papers use"
            )
        return read_labelled(root / self.name, split)


READY_SPLIT = {name: ReadySplit(name) for name in ("imagenet-r", "cub")}
DATA_SETS = {
    each.name: each
    for each in (
        DataSet("cifar10", "cifar-10-batches-py", "batches.meta", _cifar10, "uoft-cs/cifar10"),
        DataSet("cifar100", "cifar-100-python", "meta", _cifar100, "uoft-cs/cifar100"),
        DataSet(
            "svhn",
            ".",
            "train_32x32.mat",
            _svhn,
            "ufldl-stanford/svhn",
            ("cropped_digits/train*", "cropped_digits/test*"),
        ),
        DataSet(
            "tiny-imagenet", "tiny-imagenet-200", "val/val_annotations.txt", _tiny_imagenet, "zh-plus/tiny-imagenet"
        ),
        DataSet("cub200", "CUB_200_2011", "train_test_split.txt", _cub, "bentrevett/caltech-ucsd-birds-200-2011"),
    )
}
