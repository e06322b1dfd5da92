"""What an update did to old and new classes, measured on images that it never trained on."""

from collections import Counter

import numpy as np
import torch

from twf.data.images import Images
from twf.data.names import first_few, name_key
from twf.errors import DataError
from twf.model.model import Model
from twf.nn.passes import Features
from twf.results import Change, Regression
from twf.runtime.device import Runtime
from twf.runtime.progress import Progress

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
        old_classes = set(old.knowledge.state.classes)
        self.is_old = np.array([name in old_classes for name in self.truth], bool)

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

    def compare(self, before: Features, after: Features) -> tuple[Change | None, Change | None, list[Regression]]:
        """The old classes, the new ones, and the old ones that lost most."""
        answers, was_right = self._answers(self.new, after, self.images), np.zeros(len(self.images), bool)
        old_answers = self._answers(self.old, before, self.images.select(self.is_old))
        was_right[self.is_old] = old_answers == self.truth[self.is_old]
        is_right = answers == self.truth

        def change(rows: np.ndarray) -> Change:
            return Change(float(was_right[rows].mean()), float(is_right[rows].mean()), int(rows.sum()))

        counts, gains = Counter(self.truth), Counter(self.truth[is_right])
        gains.subtract(self.truth[was_right])
        regressions = []
        for _, name in sorted((gain / counts[name], name) for name, gain in gains.items() if gain < 0)[
            :MOST_REGRESSIONS
        ]:
            lost = change(rows := self.truth == name)
            ((rival, _),) = Counter(answers[rows & ~is_right]).most_common(1)
            regressions.append(Regression(lost.before, lost.after, lost.images, name=name, mistaken_for=rival))
        old, new = (change(rows) if rows.any() else None for rows in (self.is_old, ~self.is_old))
        return old, new, regressions
