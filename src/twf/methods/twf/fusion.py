"""Element-wise passes that torch.compile fuses when a run is long enough to repay the compilation."""

import contextvars
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.fx.experimental import _config as shape_config

# Tap activations in an update, above which fusing saves a CPU more time than compiling takes from a warm cache.
# Only the update itself decides, since fused sums round differently and a restart must change nothing.
BREAK_EVEN = 4e8

_enabled = contextvars.ContextVar("fusing", default=False)


def should_fuse(setting: str, activations: int, device: torch.device) -> bool:
    """For a GPU, compiling can take minutes."""
    return setting == "always" or (setting == "auto" and device.type == "cpu" and activations > BREAK_EVEN)


@contextmanager
def fusing(enabled: bool) -> Iterator[None]:
    token = _enabled.set(enabled)
    try:
        yield
    finally:
        _enabled.reset(token)


class Fused[**P, R]:
    """A pure tensor function with a compiled twin. Shapes are dynamic: one compilation serves all taps and tasks."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.eager = function
        self._broken = False

    @functools.cached_property
    def _compiled(self) -> Callable[..., R]:
        options: dict[str, Any] = {"realize_reads_threshold": 64, "realize_opcount_threshold": 256}
        return torch.compile(self.eager, dynamic=True, options={**options, "realize_acc_reads_threshold": 64})

    def pick(self) -> Callable[P, R]:
        """The form to call now. A backward pass runs on another thread, so its forward pass picks for it."""
        return self._try_compiled if _enabled.get() and not self._broken else self.eager

    def _try_compiled(self, *args: P.args, **kwargs: P.kwargs) -> R:
        try:
            # Sizes that are equal by chance must not be tied.
            with shape_config.patch(use_duck_shape=False):  # type: ignore[attr-defined]
                return self._compiled(*args, **kwargs)
        except torch._dynamo.exc.TorchDynamoException:  # no C++ compiler, or no Triton
            self._broken = True
            return self.eager(*args, **kwargs)
