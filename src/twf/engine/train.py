"""The epochs of one update."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import nn

from twf.data.images import Images
from twf.engine.checkpoint import Checkpoint
from twf.engine.graph import GraphedStep
from twf.engine.plan import epoch_randomness, plan_epoch, rate_factor
from twf.engine.sources import open_source
from twf.engine.step import Objective, TrainingStep
from twf.errors import TrainingError
from twf.methods.base import Group, Method, Task
from twf.nn.passes import Cache


def captures_graphs(task: Task) -> bool:
    return task.runtime.device.type == "cuda" and task.runtime.ranks.size == 1


def train(method: Method, groups: list[Group], task: Task, data: Images, trunk: Cache, checkpoint: Checkpoint) -> None:
    """Train the weights in `groups` on `data`, and write `task.memory`."""
    objective = Objective(task.net.accelerated(task.runtime.dtype, training=True), method)
    source = open_source(method, task, data, trunk)
    with _training(objective, groups):
        _run_epochs(TrainingStep(objective, groups, source, task.runtime), task, checkpoint)


def _run_epochs(step: TrainingStep, task: Task, checkpoint: Checkpoint) -> None:
    method, source, memory, runtime = step.objective.method, step.source, task.memory, task.runtime
    settings, images = method.settings, len(source.data)
    steps, epochs = settings.steps_per_epoch(images), settings.epochs_for(images)
    runners: dict[bool, Callable[[], None]] = {replay: functools.partial(step, replay) for replay in (False, True)}
    if captures_graphs(task):
        runners = {replay: GraphedStep(run, step.objective.zero_grad) for replay, run in runners.items()}

    first_epoch, held, offered = checkpoint.restore(step) or (0, len(memory), memory.offered)
    if first_epoch:
        task.progress.note(f"resuming after epoch {first_epoch} of {epochs}")
    runtime.release_memory()
    with task.progress.task("Training", steps * (epochs - first_epoch)) as advance:
        for epoch in range(first_epoch, epochs):
            seed, rng = epoch_randomness(settings, task.number, epoch)
            torch.manual_seed(seed + runtime.ranks.rank)
            plan = plan_epoch(images, held, offered, method.feed, settings, rng)
            rows, moves = (torch.from_numpy(table).to(runtime.device) for table in (plan.rows, plan.moves))
            for index in range(steps):
                source.load(plan.rows[index], rows[index], moves[index])
                step.set_rates(rate_factor(epoch * steps + index, epochs * steps, epochs, settings))
                runners[bool(plan.replays[index])]()
                advance(1)
            held, offered = plan.held, plan.offered
            _close_epoch(step, task, epoch, steps)
            if epoch + 1 < epochs and runtime.ranks.leads:
                checkpoint.save(step, (epoch + 1, held, offered))
    runtime.release_memory()
    if step.writes:
        memory.columns = {name: column[:held].cpu() for name, column in source.bank.items()}
        memory.offered = offered


@contextmanager
def _training(objective: Objective, groups: list[Group]) -> Iterator[None]:
    """Meanwhile, only the weights in `groups` get gradients, and a student that has none stays as it is."""
    method, student = objective.method, objective.net.student
    trained = {parameter for group in groups for parameter in group.parameters}
    resting = [each for each in objective.parameters() if each.requires_grad and each not in trained]
    for parameter in resting:
        parameter.requires_grad_(False)
    method.train()
    student.train(any(parameter.requires_grad for parameter in student.parameters()))
    for module in student.modules() if method.settings.norm_statistics == "fixed" else ():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.eval()
    yield
    objective.eval()
    for parameter in resting:
        parameter.requires_grad_(True)


def _close_epoch(step: TrainingStep, task: Task, epoch: int, steps: int) -> None:
    """The one wait for the device in an epoch."""
    ranks, trained = task.runtime.ranks, step.objective.changing()
    means = torch.stack(list(step.totals.values())) / steps
    for tensor in (means, *trained.buffers()):
        if tensor.is_floating_point():
            ranks.average(tensor)
    # Scalars are left out: Gemma's bounds are infinite on purpose.
    sums = [tensor.sum().float() for tensor in trained.state_dict().values() if tensor.ndim]
    if not torch.stack([means.sum(), *sums]).isfinite().all():
        raise TrainingError(f"the loss is not finite in epoch {epoch + 1}; the model is unchanged. Try a lower `lr`")
    task.progress.epoch({"task": task.number, "epoch": epoch, **dict(zip(step.totals, means.tolist(), strict=True))})
    for total in step.totals.values():
        total.zero_()
