"""A small real stream, shipped in the package, on which fine-tuning forgets and twf-plus does not."""

import tempfile
from importlib import resources
from typing import Any

import numpy as np

from twf.bench.suite import benchmark

CREDIT = "Images: a sample of Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), © Zalando SE, MIT licence."


def sample() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The first 100 training and 50 test images of each class, with their class names."""
    with (resources.files(__name__) / "fashion-mnist.npz").open("rb") as file, np.load(file) as arrays:
        return {split: (arrays[f"{split}_images"], arrays[f"{split}_labels"]) for split in ("train", "test")}


def run_demo(**options: Any) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as out:
        methods = ["finetune", "twf-plus"]
        return benchmark(sample(), out, methods, tasks=5, backbone="resnet18.tv_in1k", image_size=64, **options)
