"""Images as rows of features: all that the readout needs to know of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from twf.data.decode import View
from twf.data.images import Decoded, decode_chunks
from twf.data.source import Source
from twf.model.model import Model
from twf.nn.net import Blocks, Net
from twf.nn.passes import batch_size, row_names
from twf.runtime.device import Runtime
from twf.runtime.progress import Progress


@dataclass(frozen=True)
class Embedder:
    net: Net
    names: Sequence[str]  # of the blocks in a row
    view: View
    runtime: Runtime
    progress: Progress

    @classmethod
    def of(cls, model: Model, runtime: Runtime, progress: Progress) -> "Embedder":
        return cls(model.fast_net(runtime.dtype), row_names(model.blocks), View.of(model.settings), runtime, progress)

    def chunks(self, source: Source) -> Iterator[tuple[list[Decoded], Tensor]]:
        """There is a row for each readable image of a chunk."""
        for note in source.notes:
            self.progress.note(note)
        with self.progress.task("Computing features", source.count) as advance:
            for chunk in decode_chunks(source, self.view):
                images = [each.pixels for each in chunk if each.pixels is not None]
                rows, step = [self.rows([])], batch_size(self.view.size, self.runtime.device)
                for start in range(0, len(images), step):
                    rows.append(self.rows(images[start : start + step]))
                    advance(len(rows[-1]))
                advance(len(chunk) - len(images))
                yield chunk, torch.cat(rows)

    def gather(self, source: Source) -> tuple[list[tuple[str, str | None]], np.ndarray]:
        """Each image's name with any reason why it cannot be read, and a row for each readable one."""
        met, rows = [], [self.rows([])]
        for chunk, features in self.chunks(source):
            met += [(sample.name, problem) for sample, _, problem in chunk]
            rows.append(features)
        return met, torch.cat(rows).numpy()

    def rows(self, images: Sequence[np.ndarray]) -> Tensor:
        if not images:
            return torch.empty(0, sum(map(self.net.block_width, self.names)))
        with torch.no_grad(), self.runtime.autocast():
            blocks = self.net.blocks(torch.from_numpy(np.stack(images)).to(self.runtime.device), self.names)
        return torch.cat(list(blocks.values()), 1).cpu()

    def blocks(self, rows: Tensor) -> Blocks:
        return dict(zip(self.names, rows.split([self.net.block_width(name) for name in self.names], 1), strict=True))
