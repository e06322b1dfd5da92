"""One update, from decoded images to the next model."""

import copy
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from twf.data.compression import compressed
from twf.data.images import Images
from twf.data.memory import uniform_choice, with_pinned
from twf.data.names import first_few
from twf.engine.checkpoint import Checkpoint
from twf.engine.train import train
from twf.errors import SettingsError, TrainingError, UpdateRefusedError, first_line
from twf.methods.base import Method, Task, trainable
from twf.model.model import Model
from twf.model.state import Event, State
from twf.nn.passes import Cache, Features
from twf.readouts import Lesson
from twf.results import Update
from twf.runtime.device import Runtime
from twf.runtime.progress import Progress
from twf.update.alarms import review
from twf.update.carrying import keep_features
from twf.update.checkup import Checkup
from twf.update.fixing import contradicted_copies, overruled, refreshed, with_fixed
from twf.update.intake import Intake, take_in
from twf.update.recipe import Recipe

FEW_IMAGES = 5


@dataclass(frozen=True)
class Updater:
    recipe: Recipe
    runtime: Runtime
    progress: Progress
    checkpoint: Checkpoint

    def run(
        self, old: Model, images: Images, validation: Images | None, max_drop: float | None
    ) -> tuple[Model, Update]:
        """`old` stays as it is, whatever happens."""
        started, settings, model = time.perf_counter(), self.recipe.settings, old.fork()
        knowledge, state = model.knowledge, model.knowledge.state
        state.settings, knowledge.readout.config = self.recipe.values, self.recipe.readout_config
        first_new, fix = len(state.slots), bool(state.updates) and self.recipe.fixes(len(images))
        if settings.stored_quality:  # or the marks of compression would tell old classes from new ones
            images = compressed(images, settings.stored_quality, knowledge.images())
        with _reporting_exhaustion():
            trains = self.recipe.method.loss is not Method.loss and not fix
            before = old.features(self.runtime, self.progress, trains)
            if fix and len(copies := contradicted_copies(knowledge, images, before)):
                self.progress.note(f"relabelling {len(copies)} stored copy(ies) too: {first_few(list(copies.names))}")
                images = images.join(copies)
        if not settings.memory:
            knowledge.holdout.keep(np.arange(0))
        holdout = settings.holdout if settings.memory and validation is None else 0
        intake = take_in(knowledge, images, holdout, state.updates, fix, self.progress)
        checkup = Checkup(old, model, validation, self.runtime, self.progress)
        if max_drop is not None and first_new and not checkup.covers_old_classes:
            raise SettingsError("`max_drop` needs images of the old classes, and none are held back; give `validation`")
        self._check(
            state, np.bincount(knowledge.ledger[:, 1], minlength=len(state.slots)), np.unique(intake.training.labels)
        )

        with _reporting_exhaustion():
            probes = knowledge.witnesses()
            after = self._fix(model, intake, before) if fix else self._teach(old, model, intake, before)
            knowledge.recount()
            emptied = [slot for slot, name in enumerate(state.slots) if name is not None and not state.counts[slot]]
            for name in state.names_of(emptied):
                self.progress.note(f"all images of '{name}' have other labels now, so that class is gone")
            knowledge.drop_classes(emptied)
            knowledge.recount()
            comparison = checkup.compare(before, after, probes)
            keep_features(old.knowledge, knowledge, probes, before, after)
            alarms, suspects = review(old, model, intake.training, probes, before, fix)

        state.updates += 1
        new_slots, seconds = list(range(first_new, len(state.slots))), round(time.perf_counter() - started, 2)
        trained = len(intake.training)
        changes: dict[str, Any] = {"old": comparison.old, "new": comparison.new}
        state.history.append(Event(action="learn", slots=new_slots, images=trained, seconds=seconds, **changes))
        update = Update(
            number=state.updates,
            new_classes=state.names_of(new_slots),
            images=trained,
            repeated=trained - len(intake.fresh),
            relabelled=intake.relabelled,
            held_back=intake.held_back,
            skipped=images.skipped,
            seconds=seconds,
            measured_on="held-back" if validation is None else "validation",
            **changes,
            regressions=comparison.regressions,
            alarms=alarms,
            suspects=suspects,
            trained=not fix,
        )
        if max_drop is not None and (objection := comparison.objection(alarms, max_drop)):
            raise UpdateRefusedError(f"update refused: {objection}; the model is unchanged", update)
        return model, update

    def _check(self, state: State, counts: np.ndarray, current: np.ndarray) -> None:
        settings, ranks, classes = self.recipe.settings, self.runtime.ranks, len(state.classes)
        scarce = self.recipe.method.feed.memory in ("reservoir", "chosen") and settings.memory < classes
        if scarce and self.recipe.readout.needs_stored_images:
            raise SettingsError(f"{settings.method} needs a stored image of each class: `memory={classes}` or more")
        if settings.batch_size % ranks.size or settings.batch_size < 2 * ranks.size:
            raise SettingsError(f"the batch size must be a multiple of the {ranks.size} processes, at least 2 for each")
        if scarce and settings.memory:
            lack = f"the memory of {settings.memory} images cannot hold one of each of the {classes} classes"
            self.progress.note(f"{lack}, so some are never replayed; raise `memory`")
        if few := state.names_of(current[counts[current] < FEW_IMAGES].tolist()):
            self.progress.note(f"too few images (under {FEW_IMAGES}) to learn these classes well: {first_few(few)}")

    def _open(self, model: Model) -> None:
        """Seed the update, and bring the memory down to its capacity."""
        settings, kind, knowledge = self.recipe.settings, self.recipe.method.feed.memory, model.knowledge
        rng = np.random.default_rng([settings.seed, knowledge.state.updates, 0])
        torch.manual_seed(int(rng.integers(2**62)))
        if kind != "all":
            knowledge.memory.shrink(settings.memory, kind == "chosen", rng, knowledge.readout.pins.ids)

    def _fix(self, model: Model, intake: Intake, features: Features) -> Features:
        settings, kind, data = self.recipe.settings, self.recipe.method.feed.memory, intake.training
        knowledge, state = model.knowledge, model.knowledge.state
        memory, readout, pins = knowledge.memory, knowledge.readout, knowledge.readout.pins
        old_memory, witnesses = memory.images(), knowledge.witnesses()
        self._open(model)
        model.net.open_task(state.slots, np.unique(data.labels), settings.reserve_classes)
        stored = (old_memory, memory.images(), len(state.slots), witnesses)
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

    def _teach(self, old: Model, model: Model, intake: Intake, before: Features) -> Features:
        settings, feed, dtype = self.recipe.settings, self.recipe.method.feed, self.runtime.dtype
        net, knowledge, data = model.net, model.knowledge, intake.training
        memory, slots, number = knowledge.memory, knowledge.state.slots, knowledge.state.updates
        readout, pins = knowledge.readout, knowledge.readout.pins
        old_memory, witnesses, restarts = memory.images(), knowledge.witnesses(), feed.restarts and len(data) > 0
        self._open(model)
        if restarts and net.sibling is not None:
            net.student, net.adaptations = copy.deepcopy(net.sibling).requires_grad_(True), []
            net.head.clear()
            before = before.of(net.accelerated(dtype))
        net.open_task(slots, np.unique(data.labels), settings.reserve_classes)

        method, moved = self.recipe.restored_method(model), False
        if len(data):
            memory.widen(method.columns(net))
            returning = bool(data.labels.min() < len(old.knowledge.state.slots))
            shown = knowledge.witnesses()
            task = Task(number, net, data, memory, shown, returning, before.pooled, self.runtime, self.progress)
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
        stored = (old_memory, memory.images(), len(slots), witnesses)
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


def _equal(first: nn.Module, second: nn.Module) -> bool:
    these, those = first.state_dict(), second.state_dict()
    return these.keys() == those.keys() and all(torch.equal(these[name], those[name]) for name in these)


@contextmanager
def _reporting_exhaustion() -> Iterator[None]:
    try:
        yield
    except torch.linalg.LinAlgError as error:
        raise TrainingError("the features are not finite; the model is unchanged. Try a lower `lr`") from error
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not any(sign in str(error) for sign in ("out of memory", "allocate")):
            raise
        advice = "the model is unchanged. Try a smaller `batch_size`"
        raise TrainingError(f"out of memory ({first_line(error)[:80]}); {advice}") from error
