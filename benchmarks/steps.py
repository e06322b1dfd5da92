"""Time one training step of each method, beside the yardstick and beside Avalanche where that is installed.

    python benchmarks/steps.py [--method twf,er] [--precision float32] [--device cuda]

A step is everything, in a task after the first, with a full memory: `cifar-resnet18`, 32 new images and 32 for each
draw from memory. Each row is measured in a process of its own, between two yardsticks.
"""

import argparse
import importlib.util
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from peak import peak_bytes
from yardstick import plain_resnet, yardstick

import twf

METHODS = "twf,twf-plus,derpp,er,er-ace,finetune,joint,oewc,lwf,icarl,co2l"
BATCH, MEMORY, WARM_UP = 32, 500, 4


class TimedError(Exception):
    """The steps are timed; the rest of the update is of no interest."""


class Stopwatch(twf.Progress):
    def __init__(self, steps: int, device: torch.device) -> None:
        self.steps, self.device, self.marks = steps, device, []

    def mark(self, amount: int = 1) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        self.marks.append(time.perf_counter())
        if len(self.marks) > WARM_UP + self.steps:
            raise TimedError

    @contextmanager
    def task(self, description: str, total: int) -> Iterator[Callable[[int], None]]:
        yield self.mark if description == "Training" else lambda amount: None

    def time(self, work: Callable[[], object]) -> float:
        try:
            while True:
                work()
        except TimedError:
            return statistics.median(np.diff(self.marks[WARM_UP:]))


def noise(count: int, first_class: int) -> tuple[np.ndarray, np.ndarray]:
    images = np.random.default_rng(first_class).integers(0, 256, (count, 32, 32, 3), np.uint8)
    return images, first_class + np.arange(count) % 2


def time_ours(method: str, steps: int, device: str, precision: str) -> tuple[float, float, float]:
    """Seconds a step, seconds for its network passes alone, and peak bytes."""
    options = {"device": device, "precision": precision, "holdout": 0, "flip": True}
    options["compile"] = "always" if device == "cpu" else "auto"  # as in a long run
    learner = twf.Learner(method, "cifar-resnet18", memory=MEMORY, batch_size=BATCH, epochs=1, **options)
    feed, runtime = learner.recipe().method.feed, learner.runtime
    learner.learn(noise(MEMORY if feed.memory != "none" else BATCH, 0))
    learner.configure(epochs=steps)
    learner.progress = watch = Stopwatch(steps, runtime.device)
    seconds = watch.time(lambda: learner.learn(noise(BATCH * 8, 2)))
    peak = peak_bytes()

    net = learner.model.net.accelerated(runtime.dtype, training=True)
    frozen = (
        learner.model.net.accelerated(runtime.dtype) if method in ("twf", "twf-plus", "lwf", "icarl", "co2l") else None
    )
    pixels = torch.from_numpy(noise(BATCH * feed.views * (1 + feed.draws), 0)[0]).to(runtime.device)
    net.student.train()
    watch = Stopwatch(steps // 2, runtime.device)

    def passes() -> None:
        with runtime.autocast():
            loss = net(pixels).sum() + (0 if frozen is None else frozen(pixels).sum())
        loss.backward()
        net.zero_grad()
        watch.mark()

    return seconds, watch.time(passes), peak


def time_avalanche(method: str, steps: int, device: str) -> float | None:
    """Avalanche's own strategy, in its default float32, on tensors that need no decoding or augmentation."""
    from avalanche.benchmarks import nc_benchmark
    from avalanche.core import SupervisedPlugin
    from avalanche.training import supervised
    from avalanche.training.plugins import EvaluationPlugin

    strategies = {
        "finetune": (supervised.Naive, {}),
        "er": (supervised.Replay, {"mem_size": MEMORY}),
        "er-ace": (supervised.ER_ACE, {"mem_size": MEMORY, "batch_size_mem": BATCH}),
        "derpp": (supervised.DER, {"mem_size": MEMORY, "batch_size_mem": BATCH}),
        "lwf": (supervised.LwF, {"alpha": 1, "temperature": 2}),
        "oewc": (supervised.EWC, {"ewc_lambda": 10, "mode": "online", "decay_factor": 1.0}),
    }
    if method not in strategies:
        return None
    kind, options = strategies[method]
    watch = Stopwatch(steps, torch.device(device))

    class Timer(SupervisedPlugin):
        def after_training_iteration(self, strategy: Any, *args: Any, **kwargs: Any) -> None:
            if strategy.experience.current_experience:
                watch.mark()

    counts = (3 * BATCH, BATCH * (steps + WARM_UP + 1))
    labels = torch.cat([2 * task + torch.arange(count) % 2 for task, count in enumerate(counts)])
    data = torch.utils.data.TensorDataset(torch.randn(len(labels), 3, 32, 32), labels)
    data.targets = labels.tolist()
    net = plain_resnet()
    strategy = kind(
        model=net,
        optimizer=torch.optim.SGD(net.parameters(), lr=0.01),
        criterion=torch.nn.CrossEntropyLoss(),
        train_mb_size=BATCH,
        device=device,
        plugins=[Timer()],
        evaluator=EvaluationPlugin(loggers=[]),
        **options,
    )
    stream = nc_benchmark(data, data, 2, task_labels=False, shuffle=False).train_stream
    return watch.time(lambda: strategy.train(stream))


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--method", default=METHODS)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=12)
    args = parser.parse_args()
    has_peer = importlib.util.find_spec("avalanche") is not None
    print("| Method | ms a step | Yardsticks | Over its network passes | Peak GB | Avalanche, yardsticks |")
    print("|---|---:|---:|---:|---:|---:|")
    units = [yardstick(args.device)]
    for method in args.method.split(","):
        seconds, passes, peak = apart(time_ours, method, args.steps, args.device, args.precision)
        peer = apart(time_avalanche, method, args.steps // 2, args.device) if has_peer else None
        units.append(yardstick(args.device, steps=4, warm_up=1))
        unit = statistics.fmean(units[-2:])
        cells = [f"{1000 * seconds:.1f}", f"{seconds / unit:.2f}", f"{seconds / passes - 1:+.0%}", f"{peak / 1e9:.2f}"]
        print(f"| `{method}` | {' | '.join(cells)} | {f'{peer / unit:.2f}' if peer else '–'} |", flush=True)
    print(f"\nYardstick: {1000 * min(units):.1f} to {1000 * max(units):.1f} ms")


if __name__ == "__main__":
    main()
