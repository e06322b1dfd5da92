"""A small real stream, shipped in the package, on which fine-tuning forgets and twf-plus does not."""

import contextlib
import tempfile
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from twf.bench.suite import benchmark
from twf.workspace import Workspace

CREDIT = "Images: a sample of Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), © Zalando SE, MIT licence."
NETWORK: dict[str, Any] = {"backbone": "resnet18.tv_in1k", "image_size": 64}
UNKNOWN = ("bag", "sneaker", "trouser")  # to the playground's model
FIRST_CLASSES = 4
PHOTOS_OF_A_CLASS = 24


def sample() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The first 100 training and 50 test images of each class, with their class names."""
    with (resources.files(__name__) / "fashion-mnist.npz").open("rb") as file, np.load(file) as arrays:
        return {split: (arrays[f"{split}_images"], arrays[f"{split}_labels"]) for split in ("train", "test")}


def run_demo(**options: Any) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as out:
        methods = ["finetune", "twf-plus"]
        return benchmark(sample(), out, methods, tasks=5, **NETWORK, **options)


@contextlib.contextmanager
def playground(**options: Any) -> Iterator[tuple[Path, Path]]:
    """A temporary model that knows seven classes, and a folder of unlabelled photos of all ten."""
    (images, labels), (photos, answers) = sample().values()
    classes = np.unique(labels)
    unknown = [name for name in classes if name.lower() in UNKNOWN]
    known = [name for name in classes if name not in unknown]
    with tempfile.TemporaryDirectory() as home:
        model, inbox = Path(home, "wardrobe"), Path(home, "photos")
        for names in (known[:FIRST_CLASSES], known[FIRST_CLASSES:]):
            chosen = np.isin(labels, names)
            Workspace(model).update((images[chosen], labels[chosen]), **NETWORK | options)
        inbox.mkdir()
        rows = np.concatenate([np.flatnonzero(answers == name)[:PHOTOS_OF_A_CLASS] for name in classes])
        for number, row in enumerate(np.sort(rows), 1):
            Image.fromarray(photos[row]).save(inbox / f"photo-{number:03}.png")
        yield model, inbox
