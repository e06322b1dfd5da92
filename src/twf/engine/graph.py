"""Running the whole training step as one CUDA graph."""

from collections.abc import Callable

import torch

WARM_UP_STEPS = 3


class GraphedStep:
    """Takes a few real steps, so that kernels are compiled and optimiser state exists, then captures and replays.

    `step` must read its inputs from tensors that stay in place, and must not wait for the device.
    """

    def __init__(self, step: Callable[[], None]) -> None:
        self.step = step
        self.calls = 0
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> None:
        self.calls += 1
        if self.calls <= WARM_UP_STEPS:
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                self.step()
            torch.cuda.current_stream().wait_stream(side)
            return
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.step()  # recorded, not run
        self.graph.replay()
