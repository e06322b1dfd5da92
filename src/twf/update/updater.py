"""One update, from decoded images to the next model."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from twf.data.compression import compressed
from twf.data.images import Images
from twf.data.names import first_few
from twf.engine.checkpoint import Checkpoint
from twf.errors import SettingsError, TrainingError, UpdateRefusedError, first_line
from twf.methods.base import Method
from twf.model.model import Model
from twf.model.state import Event, State
from twf.results import Update
from twf.runtime.device import Runtime
from twf.runtime.progress import Progress
from twf.update.alarms import note_doubts, review
from twf.update.carrying import keep_features
from twf.update.checkup import Checkup
from twf.update.fixing import contradicted_copies
from twf.update.intake import take_in
from twf.update.recipe import Recipe
from twf.update.teaching import Teacher

FEW_IMAGES = 5


@dataclass(frozen=True)
class Updater:
    recipe: Recipe
    runtime: Runtime
    progress: Progress
    checkpoint: Checkpoint
    reviews: bool = True  # look for alarms and suspect labels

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
            teacher = Teacher(self.recipe, self.runtime, self.progress, self.checkpoint)
            after = teacher.fix(model, intake, before) if fix else teacher.teach(old, model, intake, before)
            knowledge.recount()
            emptied = [slot for slot, name in enumerate(state.slots) if name is not None and not state.counts[slot]]
            for name in state.names_of(emptied):
                self.progress.note(f"all images of '{name}' have other labels now, so that class is gone")
            knowledge.drop_classes(emptied)
            knowledge.recount()
            comparison = checkup.compare(before, after, probes)
            keep_features(old.knowledge, knowledge, probes, before, after)
            alarms, suspects = review(old, model, intake.training, probes, before, fix) if self.reviews else ([], [])
            note_doubts(knowledge, images.ids if fix else intake.revoked.ids, suspects)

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
