"""Changing a model by the images that it has taken in: training and refitting, or a fix."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from twf.data.memory import uniform_choice, with_pinned
from twf.engine.checkpoint import Checkpoint
from twf.engine.train import train
from twf.errors import TrainingError
from twf.methods.base import Method, Task, trainable
from twf.model.model import Model
from twf.nn.passes import Cache, Features
from twf.readouts import Lesson
from twf.runtime.device import Runtime
from twf.runtime.progress import Progress
from twf.update.fixing import overruled, refreshed, with_fixed
from twf.update.intake import Intake
from twf.update.recipe import Recipe


@dataclass(frozen=True)
class Teacher:
    """`teach` and `fix` give the features of the model as they leave it."""

    recipe: Recipe
    runtime: Runtime
    progress: Progress
    checkpoint: Checkpoint

    def _open(self, model: Model) -> int:
        """Seed the update, and bring the memory down to its capacity. Returns the seed."""
        settings, kind, knowledge = self.recipe.settings, self.recipe.method.feed.memory, model.knowledge
        rng = np.random.default_rng([settings.seed, knowledge.state.updates, 0])
        torch.manual_seed(seed := int(rng.integers(2**62)))
        if kind != "all":
            knowledge.memory.shrink(settings.memory, kind == "chosen", rng, knowledge.readout.pins.ids)
        return seed

    def fix(self, model: Model, intake: Intake, features: Features) -> Features:
        settings, kind, data = self.recipe.settings, self.recipe.method.feed.memory, intake.training
        knowledge, state = model.knowledge, model.knowledge.state
        memory, readout, pins = knowledge.memory, knowledge.readout, knowledge.readout.pins
        old_memory, witnesses = memory.images(), knowledge.witnesses()
        seed = self._open(model)
        model.net.open_task(state.slots, np.unique(data.labels), settings.reserve_classes)
        stored = (old_memory, memory.images(), len(state.slots), witnesses, _head(model), seed)
        readout.learn(Lesson(features, features, False, intake.fresh, intake.revoked, *stored, typical=False))
        readout.pin(pins)
        # The copies of a stored image are relabelled by now. For the other pins, only their features can tell.
        pins = pins.select(np.isin(pins.ids, old_memory.ids) | ~overruled(knowledge, data, features))
        readout.pin(with_fixed(pins, data, features))

        candidates = memory.images().join(unstored := memory.lacking(data))
        capacity = len(candidates) if kind == "all" else settings.memory
        chosen = uniform_choice(candidates, settings.seed, 0 if kind == "none" else capacity)
        memory.admit(unstored, state.updates, np.sort(with_pinned(chosen, candidates, readout.pins.ids, capacity)))
        return features

    def teach(self, old: Model, model: Model, intake: Intake, before: Features) -> Features:
        settings, feed, dtype = self.recipe.settings, self.recipe.method.feed, self.runtime.dtype
        net, knowledge, data = model.net, model.knowledge, intake.training
        memory, slots, number = knowledge.memory, knowledge.state.slots, knowledge.state.updates
        readout, pins = knowledge.readout, knowledge.readout.pins
        old_memory, witnesses, restarts = memory.images(), knowledge.witnesses(), feed.restarts and len(data) > 0
        seed = self._open(model)
        if restarts and net.sibling is not None:
            net.student, net.adaptations = copy.deepcopy(net.sibling).requires_grad_(True), []
            net.head.clear()
            before = before.of(net.accelerated(dtype))
        net.open_task(slots, np.unique(data.labels), settings.reserve_classes)

        method, moved = self.recipe.restored_method(model), False
        if len(data):
            memory.widen(method.columns(net))
            shown, known = knowledge.witnesses(), len(old.knowledge.state.slots)
            returning = bool(data.labels.min() < known)
            task = Task(number, net, data, memory, shown, returning, before.pooled, self.runtime, self.progress, known)
            moved = self._train(method, task, before.trunk, pins.ids)
        knowledge.method_state = {name: value.cpu() for name, value in method.state_dict().items()}
        knowledge.state.adaptations = net.adaptations

        alike = not (moved or restarts or before.reads_head) and _equal(old.net.student, net.student)
        fresh, revoked, after = intake.fresh, intake.revoked, before if alike else before.of(model.fast_net(dtype))
        if readout.reads_all:  # these first, since a huge update leaves no room to keep them
            # Replayed images are most of the way through already, and so shed the errors of being carried along.
            cheap = (memory["task"].numpy() == number) | after.trunk.holds(memory.images())
            after(knowledge.witnesses())
            after(memory.images().select(cheap).join(knowledge.holdout.images()))
        if restarts:
            readout.sums, fresh, revoked = {}, memory.images(), revoked.select(slice(0))
        stored = (old_memory, memory.images(), len(slots), witnesses, _head(model), seed)
        readout.learn(Lesson(after, before if moved else after, moved, fresh, revoked, *stored))
        if len(pins.ids):
            readout.pin(pins if alike else refreshed(pins, memory.images(), after))
            held = knowledge.holdout.images().select(knowledge.holdout["task"].numpy() == number)
            readout.pin(readout.pins.select(~overruled(knowledge, intake.fresh.join(held), after)))
        return after

    def _train(self, method: Method, task: Task, trunk: Cache, pinned: Tensor) -> bool:
        """Returns whether the student has moved."""
        feed, memory, data, net = method.feed, task.memory, task.data, task.net
        method.begin(task)
        groups = [group._replace(parameters=found) for group in method.trained(net) if (found := trainable(group))]
        candidates, capacity = memory.images().join(unstored := memory.lacking(data)), method.settings.memory
        if groups:
            train(method, groups, task, candidates if feed.mixes else data, trunk, self.checkpoint)
        if feed.memory == "all":
            memory.add(unstored, task.number)
        elif feed.memory == "chosen":
            chosen = method.choose(task, candidates, capacity)
            memory.admit(unstored, task.number, with_pinned(chosen, candidates, pinned, capacity))
        method.finish(task)
        if groups and not task.over(net, data.select(slice(8))).isfinite().all():  # huge weights are finite too
            raise TrainingError("the network's outputs are not finite; the model is unchanged. Try a lower `lr`")
        return not set(net.student.parameters()).isdisjoint(each for group in groups for each in group.parameters)


def _head(model: Model) -> dict[str, Tensor]:
    return {name: value.cpu() for name, value in model.net.head.state_dict().items()}


def _equal(first: nn.Module, second: nn.Module) -> bool:
    if first is second:
        return True
    these, those = first.state_dict(), second.state_dict()
    return these.keys() == those.keys() and all(torch.equal(these[name], those[name]) for name in these)
