"""What a method is: it returns losses, and the engine does the rest."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from torch import Tensor, nn

from twf.data.images import Images
from twf.data.memory import Memory, uniform_choice
from twf.nn.net import Net
from twf.nn.passes import over
from twf.runtime.device import Runtime
from twf.runtime.progress import Progress
from twf.settings import Options, Settings

NOTHING: Mapping[str, Tensor] = MappingProxyType({})


@dataclass(frozen=True)
class Feed:
    """What a method needs from the engine."""

    # A reservoir is written during training; the others after it. "all" ignores the capacity.
    memory: Literal["none", "reservoir", "chosen", "all"] = "none"
    draws: int = 0  # batches from memory in each step
    views: int = 1  # augmented copies of each image
    mixes: bool = False  # train on the new images and the memory as one set
    sibling: bool = False
    pixels: bool = True  # if false, batches that need no augmenting may come as the trunk's cached output
    restarts: bool = False  # each update starts from the pretrained weights


class Batch(NamedTuple):
    x: Tensor  # augmented pixels, (views·n)×H×W×3
    y: Tensor
    task: Tensor
    moves: Tensor
    kept: Mapping[str, Tensor]  # the rows' memory columns


class Step(NamedTuple):
    terms: Mapping[str, Tensor]  # named and weighted; the engine sums them
    remember: Mapping[str, Tensor] = NOTHING  # columns for the new images, should the reservoir take them
    watch: Mapping[str, Tensor] = NOTHING  # logged, not trained on
    pace: Tensor | None = None  # a factor on the backbone's rate in this step


class Group(NamedTuple):
    """Weights that train at one rate."""

    parameters: Iterable[nn.Parameter]
    lr: float
    plain_sgd: bool = False  # whatever the optimiser, and without momentum or decay
    clipped: bool = False  # counts towards `clip`, as the student's weights always do


def trainable(group: Group) -> list[nn.Parameter]:
    """Without the weights that `trained_stages` has frozen."""
    return [parameter for parameter in group.parameters if parameter.requires_grad]


@dataclass(frozen=True)
class Task:
    """One update, as a method sees it before and after training."""

    number: int
    net: Net
    data: Images
    memory: Memory
    witnesses: Images  # a bounded, balanced part of the memory, whose `features` are known already
    returning: bool  # some of its classes were known before
    features: Callable[[Images], Tensor]  # pooled, before training, computed once for all who ask
    runtime: Runtime
    progress: Progress
    first_new: int  # the slots from here on are of classes that were not known

    def frozen_net(self) -> Net:
        """A fast copy of the net as it is now."""
        return self.net.accelerated(self.runtime.dtype)

    def over(self, function: Callable[[Tensor], Tensor], images: Images) -> Tensor:
        return over(function, images, self.runtime)


class Method(nn.Module):
    """Parameters and buffers are saved with the model. One that starts empty may take any shape later."""

    class Config(Options):
        """The method's own settings."""

    feed: ClassVar[Feed] = Feed()
    fixed: ClassVar[tuple[str, ...]] = ()  # settings of `Config` that the first update fixes

    def __init__(self, settings: Settings, config: Any, net: Net) -> None:
        super().__init__()
        self.settings, self.config = settings, config

    @classmethod
    def needs_sibling(cls, config: Any) -> bool:
        return cls.feed.sibling

    @classmethod
    def leaves_network(cls, config: Any) -> bool:
        """Whether it never changes the network or looks at a pixel, so that a benchmark may use cached features."""
        return all(getattr(cls, hook) is getattr(Method, hook) for hook in ("begin", "loss", "finish"))

    def columns(self, net: Net) -> dict[str, Tensor]:
        """A blank for each further memory column."""
        return {}

    def trained(self, net: Net) -> list[Group]:
        """All that trains; asked after `begin`. With no group, there are no steps."""
        head = [*net.head.parameters(), *self.parameters()]
        return [Group(net.student.parameters(), self.settings.lr), Group(head, self.settings.head_lr)]

    def begin(self, task: Task) -> None:
        """Prepare for training, and add any modules to the net."""

    def loss(self, net: Net, new: Batch, old: tuple[Batch, ...]) -> Step:
        """`old` is empty while the memory is. To run in a CUDA graph: fixed shapes, and no tensor read on the host."""
        raise NotImplementedError

    def choose(self, task: Task, candidates: Images, capacity: int) -> np.ndarray:
        """The rows that a "chosen" memory keeps."""
        return uniform_choice(candidates, self.settings.seed, capacity)

    def finish(self, task: Task) -> None:
        """Consolidate after training, once the memory is written."""

    def findings(self, net: Net, images: Images, task: int, last_epoch: Mapping[str, float]) -> dict[str, Any]:
        """Further entries for a benchmark's result, from a few images of the last task."""
        return {"open_gates": [], "gate_pictures": []}
