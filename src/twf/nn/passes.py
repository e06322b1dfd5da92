"""Running a network over many images without gradients, and no more often than needed."""

import copy
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from twf.data.images import Images
from twf.nn.colours import COLOURS
from twf.nn.net import Blocks, Net
from twf.runtime.device import Runtime
from twf.runtime.progress import SILENT, Progress

CACHE_BYTES = 2**30


def batch_size(image_size: int, device: torch.device) -> int:
    """A CPU is fastest while activations fit its cache; a GPU wants all the work it can get."""
    pixels, most = (2**19, 128) if device.type == "cpu" else (2**23, 512)
    return int(np.clip(pixels // image_size**2, 4, most))


def in_batches(
    function: Callable[[Images], Tensor], images: Images, runtime: Runtime, progress: Progress = SILENT
) -> Tensor:
    """Ranks share the work, and each gets all results, on the CPU."""
    ranks, parts = runtime.ranks, []
    stride = batch_size(images.size, runtime.device) * ranks.size
    with (progress if len(images) > 4 * stride else SILENT).task("Computing features", len(images)) as advance:
        for start in range(0, len(images), stride):
            rows = np.arange(start, min(start + stride, len(images)))
            even = np.resize(rows, -(-len(rows) // ranks.size) * ranks.size)
            with torch.no_grad(), runtime.autocast():
                part = function(images.select(even[ranks.share(len(even))]))
            parts.append(ranks.gather(part)[: len(rows)].cpu())
            advance(len(rows))
    return torch.cat(parts)


def over(function: Callable[[Tensor], Tensor], images: Images, runtime: Runtime) -> Tensor:
    return in_batches(lambda batch: function(batch.pixels().to(runtime.device)), images, runtime)


def row_names(names: Sequence[str]) -> list[str]:
    """The blocks in an image's row of features. Logits change their number, so the pooled features stand in."""
    return list(dict.fromkeys(name.replace(".logits", ".features") for name in names))


class Cache:
    """A tensor for each image, computed once while there is room to keep it."""

    def __init__(self, compute: Callable[[Images], Tensor], room: int = CACHE_BYTES) -> None:
        self.compute, self.room = compute, room
        self.kept: dict[int, Tensor] = {}

    def holds(self, images: Images) -> np.ndarray:
        return np.array([key in self.kept for key in images.ids.tolist()], bool)

    def fill(self, images: Images, step: int) -> None:
        """Compute what is missing, in order and `step` at a time, until there is no room."""
        missing = images.select(~self.holds(images))
        for start in range(0, len(missing), step):
            if self.room > 0:
                self(missing.select(slice(start, start + step)))

    def __call__(self, images: Images) -> Tensor:
        missing, fresh = images.select(~self.holds(images)), {}
        if len(missing):
            computed = self.compute(missing)
            fresh = dict(zip(missing.ids.tolist(), computed, strict=True))
            self.room -= computed.nbytes
            self.kept |= fresh if self.room >= 0 else {}
            if len(missing) == len(images):
                return computed
        return torch.stack([fresh[key] if key in fresh else self.kept[key] for key in images.ids.tolist()])


class Features:
    """Named blocks of a fast net's features, for any images. Nothing is computed twice while there is room."""

    def __init__(self, net: Net, names: Sequence[str], runtime: Runtime, progress: Progress, reused: bool) -> None:
        """Unless `reused`, or without a trunk, keeping the trunk's output would save nothing."""
        self.net, self.names, self.runtime, self.progress = net, names, runtime, progress
        self.fixed_names = [name for name in names if not name.startswith("student.")]
        self.own_names = list(dict.fromkeys(["student.features", *(n for n in names if n not in self.fixed_names)]))
        self.reads_head = "student.logits" in names
        self.joined_names = row_names(names)
        stem = torch.no_grad()(runtime.autocast()(lambda images: net.stem(images.pixels().to(runtime.device))))
        self.trunk = Cache(stem, CACHE_BYTES if reused and len(net.trunk) else 0)
        self.fixed, self.own = _blocks(self, self.fixed_names), _blocks(self, self.own_names)

    def of(self, net: Net) -> "Features":
        """Those of the same net at another time, sharing what its frozen parts have computed."""
        other = copy.copy(self)
        other.net = net
        other.own = _blocks(other, self.own_names)
        return other

    def knows(self, images: Images) -> np.ndarray:
        """Which of them would cost nothing."""
        return self.own.holds(images) & (self.fixed.holds(images) | (not self.fixed_names))

    def computed(self, ids: list[int]) -> dict[int, Tensor]:
        """All that is known of these images, for a later `recall`."""
        caches = [self.own, self.fixed] if self.fixed_names else [self.own]
        known = (key for key in ids if all(key in cache.kept for cache in caches))
        return {key: torch.cat([cache.kept[key] for cache in caches]) for key in known}

    def recall(self, computed: dict[int, Tensor]) -> None:
        width = sum(map(self.net.block_width, self.own_names))
        for key, row in computed.items():
            self.own.kept[key], self.fixed.kept[key] = row[:width], row[width:]

    def _split(self, cache: Cache, names: list[str], images: Images) -> Blocks:
        widths = [self.net.block_width(name) for name in names]
        joined = cache(images) if names and len(images) else torch.empty(0, sum(widths))
        return dict(zip(names, joined.split(widths, 1), strict=True))

    def pooled(self, images: Images) -> Tensor:
        return self._split(self.own, self.own_names, images)["student.features"]

    def __call__(self, images: Images) -> Blocks:
        blocks = self._split(self.own, self.own_names, images) | self._split(self.fixed, self.fixed_names, images)
        return {name: blocks[name] for name in self.names}

    def joined(self, images: Images) -> Tensor:
        """One row for each image."""
        blocks = self(images) | {"student.features": self.pooled(images)}
        return torch.cat([blocks[name] for name in self.joined_names], 1)


def _blocks(features: Features, names: list[str]) -> Cache:
    net, trunk, runtime, progress = features.net, features.trunk, features.runtime, features.progress  # no cycle

    def joined(batch: Images) -> Tensor:
        outputs = net.outputs(trunk(batch), names) if set(names) - {COLOURS} else {}
        pixels = batch.pixels(slice(None if COLOURS in names else 0)).to(runtime.device)
        return torch.cat(list(net.blocks_of(outputs, names, pixels).values()), 1)

    return Cache(lambda images: in_batches(joined, images, runtime, progress), CACHE_BYTES // 4)
