"""Where a step's batches come from: augmented pixels, or the frozen trunk's cached output."""

import numpy as np
import torch
from torch import Tensor

from twf.data.augment import move_images, move_width
from twf.data.images import Images
from twf.engine.plan import drawn_rows
from twf.methods.base import Batch, Method, Task
from twf.nn.passes import Cache, batch_size

RESIDENT_SHARE = 0.25  # of a GPU's free memory

Columns = dict[str, Tensor]


def stays_on_device(data: Images, device: torch.device) -> bool:
    return device.type == "cuda" and len(data) * data.size**2 * 3 < RESIDENT_SHARE * torch.cuda.mem_get_info()[0]


class Source:
    """`load` puts a step's choices in place, and `batches` reads them without waiting for the device."""

    def __init__(self, method: Method, task: Task, data: Images) -> None:
        settings, feed, device = method.settings, method.feed, task.runtime.device
        self.data, self.stored, self.own = data, task.memory.images(), task.runtime.ranks.share(settings.batch_size)
        self.bank = _open_bank(method, task, len(data) * settings.epochs_for(len(data)))
        self.labels, self.ids = (torch.from_numpy(column).to(device) for column in (data.labels, data.ids))
        self.task = torch.full((settings.batch_size,), task.number, device=device)
        self.rows = torch.zeros(2 + feed.draws, settings.batch_size, dtype=torch.int64, device=device)
        self.moves = torch.zeros(1 + feed.draws, feed.views, settings.batch_size, move_width(settings), device=device)

    def load(self, planned: np.ndarray, rows: Tensor, moves: Tensor) -> None:
        """`planned` is `rows` on the host."""
        self.rows.copy_(rows)
        self.moves.copy_(moves)

    def batches(self, replay: bool) -> tuple[Columns, Batch, tuple[Batch, ...]]:
        """The new images of all ranks, and this rank's new and replayed batches."""
        fresh = self.fresh()
        parts = [{name: column[self.own] for name, column in fresh.items()}]
        parts += [self.replayed(draw) for draw in range(len(self.rows) - 2) if replay]
        new, *old = (
            Batch(self.inputs(draw, part, moves), part["label"], part["task"], moves, part)
            for draw, (part, moves) in enumerate(zip(parts, self.moves[:, :, self.own].flatten(1, 2), strict=False))
        )
        return fresh, new, tuple(old)

    def fresh(self) -> Columns:
        return {"label": self.labels[self.rows[0]], "id": self.ids[self.rows[0]], "task": self.task}

    def replayed(self, draw: int) -> Columns:
        return {name: column[self.rows[2 + draw, self.own]] for name, column in self.bank.items()}

    def inputs(self, draw: int, part: Columns, moves: Tensor) -> Tensor:
        """`draw` is 0 for the new images."""
        raise NotImplementedError

    def write(self, columns: Columns) -> None:
        for name, column in columns.items():
            self.bank[name][self.rows[1]] = column  # row −1 is a spare

    def restore_pixels(self) -> None:
        """Give the rows that were written before an interruption their images again."""
        _, rows, origins = np.intersect1d(ids := self.bank["id"].cpu().numpy(), self.data.ids, return_indices=True)
        written = np.flatnonzero(np.isin(ids, self.data.ids))
        pixels = self.data.pixels(origins[np.searchsorted(ids[rows], ids[written])])
        self.bank["pixels"][torch.from_numpy(written)] = pixels.to(self.task.device)


class PixelSource(Source):
    def __init__(self, method: Method, task: Task, data: Images) -> None:
        super().__init__(method, task, data)
        device, blank = task.runtime.device, np.zeros(method.settings.batch_size, int)
        self.resident = stays_on_device(data, device)
        self.pixels = data.pixels(slice(None) if self.resident else blank).to(device)
        draws, compressed = method.feed.draws * bool(len(self.stored)), task.memory.jpegs is not None
        if draws and not compressed and "pixels" not in self.bank:
            self.bank["pixels"] = task.memory["pixels"].to(device)
        self.decoded = [self.stored.pixels(blank[self.own]).to(device) for _ in range(draws * compressed)]

    def load(self, planned: np.ndarray, rows: Tensor, moves: Tensor) -> None:
        super().load(planned, rows, moves)
        if not self.resident:
            self.pixels.copy_(self.data.pixels(planned[0]))
        for pixels, drawn in zip(self.decoded, planned[2:], strict=False):
            pixels.copy_(self.stored.pixels(drawn[self.own]))

    def fresh(self) -> Columns:
        return {"pixels": self.pixels[self.rows[0]] if self.resident else self.pixels, **super().fresh()}

    def replayed(self, draw: int) -> Columns:
        return super().replayed(draw) | ({"pixels": self.decoded[draw]} if self.decoded else {})

    def inputs(self, draw: int, part: Columns, moves: Tensor) -> Tensor:
        return move_images(part["pixels"].repeat(self.moves.shape[1], 1, 1, 1), moves)


class TrunkSource(Source):
    def __init__(self, method: Method, task: Task, data: Images, trunk: Cache) -> None:
        super().__init__(method, task, data)
        settings, feed, self.trunk = method.settings, method.feed, trunk
        # Filled for all epochs in one fixed order, so that a resumed update rounds as an unbroken one does.
        drawn = self.stored.select(drawn_rows(len(data), len(self.stored), task.number, feed, settings))
        trunk.fill(data.join(drawn), batch_size(data.size, task.runtime.device))
        first = trunk(data.select(np.zeros(settings.batch_size, int)[self.own]))
        self.outputs = [first.clone() for _ in range(1 + feed.draws * bool(len(self.stored)))]

    def load(self, planned: np.ndarray, rows: Tensor, moves: Tensor) -> None:
        super().load(planned, rows, moves)
        for draw, output in enumerate(self.outputs):
            images = self.stored.select(planned[1 + draw]) if draw else self.data.select(planned[0])
            output.copy_(self.trunk(images.select(self.own)))

    def inputs(self, draw: int, part: Columns, moves: Tensor) -> Tensor:
        return self.outputs[draw]


def open_source(method: Method, task: Task, data: Images, trunk: Cache) -> Source:
    """A reservoir changes on the device, where the cache cannot follow it."""
    settings, feed = method.settings, method.feed
    varies = settings.augments or feed.views > 1 or feed.memory == "reservoir"
    return PixelSource(method, task, data) if feed.pixels or varies else TrunkSource(method, task, data, trunk)


def _open_bank(method: Method, task: Task, offers: int) -> Columns:
    """The memory on the device. A reservoir has its pixels, room to grow, and a spare row for writes turned down."""
    memory, device = task.memory, task.runtime.device
    if method.feed.memory != "reservoir":
        return {name: column.to(device) for name, column in memory.columns.items() if name != "pixels"}
    room = min(method.settings.memory - len(memory), offers) + 1
    return {
        name: torch.cat([column, column.new_zeros(room, *column.shape[1:])]).to(device)
        for name, column in memory.columns.items()
    }
