"""Small data and a small network that make a whole update take a fraction of a second."""

import json
import os
import re
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load
from timm.models import VisionTransformer
from torch import nn

import twf

FIXTURES = Path(__file__).parent / "fixtures"
TINY = {"backbone": "test_resnet", "pretrained": False, "image_size": 32, "epochs": 2, "batch_size": 8, "memory": 40}
TINY |= {"device": "cpu"}
TINY_FLAGS = ["--backbone", "test_resnet", "--set", "pretrained=false", "--image-size", "32", "--batch-size", "8"]
TINY_FLAGS += ["--device", "cpu"]
VIT = {"backbone": "test_vit", "trained_stages": 2, "precision": "float32"}  # this one has a frozen trunk
NEED_A_VIT = ("l2p", "dualprompt", "coda-prompt", "inflora")
NEED_TWO_CLASSES = ("slca", *NEED_A_VIT)
TRAIN_NOTHING = ("frozen", "simplecil", "fecam")
SUITED = {method: {"backbone": "test_vit"} for method in NEED_A_VIT}
SUITED["ranpac"] = {"backbone": "test_vit", "projections": 300}


class Speck(nn.Sequential):
    """A backbone of the released fixtures, which fix its shape."""

    taps = ("0", "2")

    def __init__(self):
        super().__init__(nn.Conv2d(3, 8, 2, 2), nn.ReLU(), nn.Conv2d(8, 8, 4))


def mote():
    """The plain ViT of the fixture `format-2`."""
    return VisionTransformer(32, 8, num_classes=0, embed_dim=16, depth=6, num_heads=2, mlp_ratio=1)


class Listener(twf.Progress):
    """Keeps what it hears, and presses Ctrl-C after the epoch `stop_at`."""

    def __init__(self, stop_at=None):
        self.stop_at, self.notes, self.epochs, self.last = stop_at, [], [], None

    def note(self, message):
        self.notes.append(message)

    def epoch(self, record):
        self.epochs.append(record["epoch"])
        self.last = record
        if record["epoch"] == self.stop_at:
            raise KeyboardInterrupt


def pictures(name, count, seed=0, size=32):
    """Noisy copies of a pattern that belongs to `name`."""
    key = zlib.crc32(str(name).encode())
    colours = np.random.default_rng(key)
    pattern = (
        (colours.integers(0, 160, 3) + colours.integers(0, 96, (4, 4, 3))).repeat(size // 4, 0).repeat(size // 4, 1)
    )
    noise = np.random.default_rng([key, seed]).normal(0, 12, (count, size, size, 3))
    return (pattern + noise).clip(0, 255).astype(np.uint8)


def labelled(names, count=12, seed=0):
    counts = names if isinstance(names, dict) else dict.fromkeys(names, count)
    images = np.concatenate([pictures(name, number, seed) for name, number in counts.items()])
    return images, [name for name, number in counts.items() for _ in range(number)]


def write_classes(root, names, count=12, seed=0):
    for index, (image, name) in enumerate(zip(*labelled(names, count, seed), strict=True)):
        (root / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / name / f"{index:03}.png")
    return root


def write_splits(root, names, train=10, test=4):
    write_classes(root / "train", names, train)
    write_classes(root / "test", names, test, seed=1)
    return root


def learner(method="twf-plus", **options):
    return twf.Learner(method, **TINY | SUITED.get(method, {}) | options)


def taught(*tasks, method="twf-plus", count=12, **options):
    student = learner(method, **options)
    for task in tasks:
        student.learn(labelled(task, count))
    return student


def tensors(student):
    parts = student.model.tensors()
    return {f"{part}/{name}": value.clone() for part, values in parts.items() for name, value in values.items()}


def differences(first, second):
    """The names of the tensors that two learners, or two results of `tensors`, do not share exactly."""
    first, second = (each if isinstance(each, dict) else tensors(each) for each in (first, second))
    shared = first.keys() & second.keys()
    return sorted(
        first.keys() ^ second.keys() | {name for name in shared if not torch.equal(first[name], second[name])}
    )


def files_of(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir() if file.name != ".lock"}


def edit_index(model, change):
    index = json.loads((model / "model.json").read_bytes())
    change(index)
    (model / "model.json").write_text(json.dumps(index))


def parts_on_disk(directory, part):
    return [load(file.read_bytes()) for file in directory.glob(f"{part}*")]


def held_in(directory, images):
    """The positions of the `images` whose pixels are anywhere in a directory's files."""
    content = b"".join(files_of(directory).values())
    return [index for index, image in enumerate(images) if image.tobytes() in content]


def labels_of(student, names):
    return [each.label for each in student.predict(labelled(names, 1, seed=1)[0])]


def write_examples(directory):
    """Save the files that the manual's page on extending tells its reader to; return the page."""
    page = (Path(__file__).parents[1] / "docs/extending.md").read_text(encoding="utf-8")
    for name, code in re.findall(r"`(\w+\.py)`:\n\n```python\n(.*?)```", page, re.DOTALL):
        (directory / name).write_text(code, encoding="utf-8")
    return page


def python(*arguments, check=True, env=None, **options):
    homes = [Path(__file__).parent, Path(twf.__file__).parents[1]]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, homes)), **(env or {})}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=900, check=False, **options)
    assert not check or done.returncode == 0, done.stderr[-3000:]
    return done
