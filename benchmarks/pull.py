"""How hard TwF's distillation pulls on the student, beside its other losses.

    python benchmarks/pull.py STEPS OPTIONS_OF_TWF_BENCH

Runs `twf bench`, and every STEPS steps prints the length of the distance's gradient as a share of the other terms'.
Measuring leaves the run as it would have been. A GPU replays its steps from a graph, so give `--device cpu`.
"""

import itertools
import runpy
import sys
from typing import Any

import torch
from torch.nn.utils import parameters_to_vector

from twf.methods.base import Step
from twf.methods.twf.method import TwF
from twf.nn.net import Net


def measure_every(period: int) -> None:
    loss, steps = TwF.loss, itertools.count(1)

    def measured(method: TwF, net: Net, *batches: Any) -> Step:
        if (step := next(steps)) % period == 0:
            buffers = {buffer: buffer.clone() for module in (net, method) for buffer in module.buffers()}
            with torch.random.fork_rng():
                terms, _, gates, _ = loss(method, net, *batches)
            weights = list(net.student.parameters())
            rest = sum(term for name, term in terms.items() if name in ("new", "logits", "labels"))
            pull, others = (
                parameters_to_vector(
                    each.contiguous() for each in torch.autograd.grad(term, weights, retain_graph=True)
                )
                for term in (terms["distance"], rest)
            )
            for buffer, before in buffers.items():
                buffer.data.copy_(before)
            opened = " ".join(f"{share.item():.0%}" for share in gates.values())
            share = pull.norm() / others.norm()
            print(f"task {method.task + 1}, step {step}: {share:.1e} of {others.norm():.2f}; open {opened}", flush=True)
        return loss(method, net, *batches)

    TwF.loss = measured


if __name__ == "__main__":
    measure_every(int(sys.argv[1]))
    sys.argv[1] = "bench"
    runpy.run_module("twf", run_name="__main__")
