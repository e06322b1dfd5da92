"""The processes that torchrun started, and the few things that they do together."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

from twf.runtime.gpu import gpu_works


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This rank's consecutive part of `count` items."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def collect[T](self, part: list[T]) -> list[T]:
        """Join every rank's list, in rank order."""
        if self.size == 1:
            return part
        parts: list[list[T]] = [[] for _ in range(self.size)]
        dist.all_gather_object(parts, part)
        return [item for each in parts for item in each]

    def gather(self, part: Tensor) -> Tensor:
        """Join every rank's tensor, all of one shape, in rank order."""
        if self.size == 1:
            return part
        parts = [torch.empty_like(part) for _ in range(self.size)]
        dist.all_gather(parts, part.contiguous())
        return torch.cat(parts)

    def average(self, tensor: Tensor) -> None:
        if self.size > 1:
            dist.all_reduce(tensor)
            tensor /= self.size

    def wait(self) -> None:
        self.collect([])


ALONE = Ranks()


@contextmanager
def joined(device: str = "auto", patience: timedelta = timedelta(minutes=30)) -> Iterator[Ranks]:
    """Join the other processes if torchrun started several. A rank gives up on a silent one after `patience`."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ALONE
        return
    on_gpu = device.lower() != "cpu" and torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        on_gpu = gpu_works()
    dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=patience)
    yield Ranks(dist.get_rank(), dist.get_world_size())
    dist.barrier()  # no rank leaves while the leader still saves
    gc.collect()  # DDP's wrappers hold the group, whose threads abort the process if they outlive the interpreter
    dist.destroy_process_group()
