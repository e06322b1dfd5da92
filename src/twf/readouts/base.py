"""What a readout is: the way from named blocks of features to class scores and a novelty score."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from twf.data.images import Images
from twf.errors import SettingsError
from twf.nn.net import Blocks
from twf.readouts.pins import Pins
from twf.settings import Options


@dataclass(frozen=True)
class Lesson:
    """What an update gives its readout. Labels are slots."""

    features: Callable[[Images], Blocks]  # the readout's blocks, after training
    before: Callable[[Images], Blocks]  # the same before training
    moved: bool  # whether the two differ
    fresh: Images  # never counted so far
    revoked: Images  # counted under a label that turned out wrong
    old_memory: Images
    new_memory: Images
    classes: int
    witnesses: Images  # a bounded, balanced part of `old_memory`
    head: Mapping[str, Tensor]  # the `weight` and `bias` of the network's, not to be changed
    seed: int  # of this update, the same in all processes
    typical: bool = True  # false in a fix, whose images were picked for being answered wrongly


class Readout(nn.Module):
    """Buffers serve prediction, and `sums` only further learning. Both are saved, and may grow."""

    class Config(Options):
        """The readout's own settings."""

    blocks: Sequence[str] = ("student.features",)
    fixed: ClassVar[tuple[str, ...]] = ()  # settings of `Config` that the first update fixes
    needs_stored_images: ClassVar[bool] = False  # of every class
    reads_all: ClassVar[bool] = False  # asks for the features of all new images, and of the witnesses
    takes_pins: ClassVar[bool] = False
    max_novelty: Tensor

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        self.sums: dict[str, Tensor] = {}
        self.register_buffer("max_novelty", torch.tensor(0.5))

    def learn(self, lesson: Lesson) -> None:
        """Runs on the CPU, after the network has trained."""

    def logits(self, blocks: Blocks) -> Tensor:
        """One for each slot."""
        raise NotImplementedError

    def forward(self, blocks: Blocks, known: Tensor) -> tuple[Tensor, Tensor]:
        """Logits, and novelty among the `known` slots."""
        logits = self.logits(blocks)
        return logits, 1 - logits[:, known].softmax(1).amax(1)

    @property
    def pins(self) -> Pins:
        return Pins.among(self.sums)

    def pin(self, pins: Pins) -> None:
        """Hold exactly these. `learn` may drop them, so this follows it."""
        self.sums = pins.into(self.sums)

    def taken_by_pins(self, blocks: Blocks) -> Tensor:
        """For each image and each pin, whether the pin is nearer than any class is without its pins."""
        raise NotImplementedError

    def erase(self, slots: list[int]) -> None:
        """Leave nothing from which these classes could be recovered."""
        raise SettingsError(f"the readout {type(self).__name__} cannot drop a class, since it defines no erase()")
