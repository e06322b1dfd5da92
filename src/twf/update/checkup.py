"""What an update did to old and new classes, measured on images that it never trained on."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import torch

from twf.data.images import Images
from twf.data.names import first_few, name_key
from twf.errors import DataError
from twf.model.model import Model
from twf.nn.passes import Features
from twf.results import Alarm, Change, Regression
from twf.runtime.device import Runtime
from twf.runtime.progress import Progress
from twf.update.evidence import Outcomes

MOST_REGRESSIONS = 5
CHUNK = 1024


class Checkup:
    """Make it once `new` has its classes and holdout; call `compare` once it has trained."""

    def __init__(self, old: Model, new: Model, validation: Images | None, runtime: Runtime, progress: Progress) -> None:
        self.old, self.new, self.runtime = old, new, runtime
        state = new.knowledge.state
        if validation is None:
            images = new.knowledge.holdout.images()
            names = [state.slots[slot] for slot in images.labels]
        else:
            known = {name_key(name): name for name in state.classes}
            present = [validation.classes[label] for label in np.unique(validation.labels)]
            if strangers := [name for name in present if name_key(name) not in known]:
                if len(strangers) == len(present):
                    raise DataError(f"the model knows none of the validation classes: {first_few(strangers)}")
                progress.note(f"left out the validation classes that are not learned yet: {first_few(strangers)}")
            trained = np.isin(validation.ids, new.knowledge.ledger[:, 0].numpy())
            if trained.any():
                progress.note(f"left out {trained.sum()} validation image(s) that were also trained on")
            images = validation.select(~trained)
            names = [known.get(name_key(images.classes[label])) for label in images.labels]
        named = np.array([name is not None for name in names], bool)
        self.images, self.truth = images.select(named), np.array(names, object)[named]
        self.old_classes = set(old.knowledge.state.classes)
        self.is_old = np.array([name in self.old_classes for name in self.truth], bool)

    @property
    def covers_old_classes(self) -> bool:
        return bool(self.is_old.any())

    def _answers(self, model: Model, features: Features, images: Images) -> np.ndarray:
        if not len(images):
            return np.empty(0, object)
        predictor = model.predictor(self.runtime.dtype)
        chunks = (images.select(slice(start, start + CHUNK)) for start in range(0, len(images), CHUNK))
        best = torch.cat([predictor.score(features(chunk))[0].argmax(1).cpu() for chunk in chunks])
        return np.array(predictor.classes, object)[best.numpy()]

    def compare(self, before: Features, after: Features, witnesses: Images) -> "Comparison":
        """Stored `witnesses` were trained on, and would flatter the totals. One that is lost is evidence, though."""
        slots = self.new.knowledge.state.slots
        named = np.array([slots[slot] in self.old_classes for slot in witnesses.labels], bool)
        witnesses = witnesses.select(named & before.knows(witnesses) & after.knows(witnesses))
        images = self.images.join(witnesses)
        truth = np.array([*self.truth, *(slots[slot] for slot in witnesses.labels)], object)
        measured, is_old = np.arange(len(images)) < len(self.images), np.append(self.is_old, [True] * len(witnesses))
        answers, was_right, is_old = self._answers(self.new, after, images), np.zeros(len(images), bool), is_old > 0
        was_right[is_old] = self._answers(self.old, before, images.select(is_old)) == truth[is_old]
        outcomes = Outcomes(was_right, answers == truth)

        regressions = []
        for name in dict.fromkeys(truth[was_right & ~outcomes.is_right]):
            for rows in (measured & (truth == name), truth == name):
                if outcomes.among(rows).single_out_a_class(len(self.old_classes)):
                    ((rival, _),) = Counter(answers[rows & ~outcomes.is_right]).most_common(1)
                    regressions.append(Regression(**vars(outcomes.among(rows).change()), name=name, mistaken_for=rival))
                    break
        regressions.sort(key=lambda each: (each.after - each.before, each.name))
        old, new = (outcomes.among(measured & rows) for rows in (is_old, ~is_old))
        old_change, new_change = old.change() if len(old.is_right) else None, new.gain() if len(new.is_right) else None
        return Comparison(old_change, new_change, regressions[:MOST_REGRESSIONS], old.show_a_loss())


@dataclass(frozen=True)
class Comparison:
    old: Change | None
    new: Change | None
    regressions: list[Regression]
    shows_loss: bool  # of the old classes together

    def objection(self, alarms: list[Alarm], max_drop: float) -> str | None:
        """Why an update that may cost this many points is refused."""
        losers = {f"'{each.name}'": each for each in self.regressions}
        for who, change in {"the old classes": self.old if self.shows_loss else None, **losers}.items():
            if change and (drop := round(100 * (change.before - change.after), 9)) > max_drop:
                return f"{who} would lose {drop:.1f} points, more than {max_drop:g}"
        return next((alarm.message for alarm in alarms if 100 * alarm.share > max_drop), None)
