"""A frozen network's features on disk, by the ids of the pixels that gave them."""

import contextlib
import hashlib
import time
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from twf.bench.provenance import code_digest
from twf.bench.shelf import Shelf
from twf.data.images import Images
from twf.model.model import Model
from twf.nn.colours import COLOURS
from twf.nn.net import Net
from twf.nn.passes import Features
from twf.runtime.device import Runtime
from twf.runtime.progress import SILENT, Progress
from twf.store.tensors import pack

CODE = ("nn/*.py", "runtime/device.py", "bench/feature_cache.py")
SHARD = 512  # images in a file, and so the most that an interruption loses
# They come from one pass, so all are kept, for whichever method comes next.
BLOCKS = ("student.features", "student.previous", "student.patches", "student.spread", "student.sidedness", COLOURS)

Shard = dict[str, Tensor]  # blocks by name, with each image's `id` and the `seconds` that it took


class FeatureCache:
    """`features` knows every image that was given to `fetch`."""

    def __init__(self, model: Model, backbone: Any, runtime: Runtime, progress: Progress) -> None:
        """`backbone` is its name, or the user's code for it."""
        self.model, self.runtime, self.progress, net = model, runtime, progress, model.net
        self.features = Features(net, model.blocks, runtime, SILENT, reused=False)
        # Nothing trains, so the sibling's blocks are the student's.
        self.wanted = [n.replace("sibling.", "student.") for n in self.features.own_names + self.features.fixed_names]
        self.seconds: dict[int, float] = {}
        network = [model.settings.backbone, _weights_digest(net), net.inner_size, len(net.tap_shapes) > 1]
        arithmetic = [runtime.precision, runtime.device.type, version("torch"), version("timm")]
        self.shelf = Shelf("features", [*network, *arithmetic, code_digest(backbone, within=CODE)], progress)

    def fetch(self, images: Images) -> float:
        """Returns the seconds that their features took to compute, be it now or earlier."""
        images = images.select(np.unique(images.ids, return_index=True)[1])
        if len(unknown := self._unknown(images)):
            for shard in self._stored(unknown.ids):
                self._recall(shard)
            if found := len(unknown) - len(unknown := self._unknown(unknown)):
                self.progress.note(f"the features of {found:,} image(s) come from the cache")
        if len(unknown):
            for shard in self._computed(unknown):
                self.shelf.add(pack(shard))
                self._recall(shard)
        return sum(self.seconds[key] for key in images.ids.tolist())

    def _unknown(self, images: Images) -> Images:
        return images.select(~self.features.knows(images))

    def _recall(self, shard: Shard) -> None:
        ids = shard["id"].tolist()
        self.features.recall(dict(zip(ids, torch.cat([shard[name] for name in self.wanted], 1), strict=True)))
        self.seconds |= zip(ids, shard["seconds"].tolist(), strict=True)

    def _stored(self, ids: np.ndarray) -> Iterator[Shard]:
        sought = set(ids.tolist())
        for file in self.shelf.files():
            # One that cannot even be glanced at is read too, which finds the damage.
            with contextlib.suppress(safetensors.SafetensorError, OSError), safetensors.safe_open(file, "pt") as glance:
                if sought.isdisjoint(glance.get_tensor("id").tolist()) or set(self.wanted) - set(glance.keys()):
                    continue
            if content := self.shelf.read(file):
                yield safetensors.torch.load(content)

    def _computed(self, images: Images) -> Iterator[Shard]:
        net = self.model.net.accelerated(self.runtime.dtype)
        names: Sequence[str] = [name for name in dict.fromkeys([*BLOCKS, *self.wanted]) if net.block_width(name)]
        with self.progress.task("Computing features, once", len(images)) as advance:
            for start in range(0, len(images), SHARD):
                part = images.select(slice(start, start + SHARD))
                pixels = Images.of(part.pixels().numpy(), part.labels, part.ids)
                began = time.perf_counter()
                blocks = Features(net, names, self.runtime, SILENT, reused=False)(pixels)
                seconds = torch.full((len(part),), (time.perf_counter() - began) / len(part))
                yield {name: each.clone() for name, each in blocks.items()} | {
                    "id": torch.from_numpy(part.ids),
                    "seconds": seconds,
                }
                advance(len(part))


def _weights_digest(net: Net) -> str:
    """By value and not by name, which depends on where the trunk ends."""
    digest = hashlib.sha256()
    for tensor in (net.mean, net.std, *net.trunk.state_dict().values(), *net.student.state_dict().values()):
        digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
