"""What is amiss with an update's own images, as the model saw them before it trained on them."""

import functools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from twf.data.images import Images, private_id, public_id
from twf.data.names import name_key
from twf.model.knowledge import Knowledge
from twf.model.model import Model
from twf.model.predictor import Predictor
from twf.nn.net import Blocks
from twf.nn.passes import Features
from twf.readouts.crosscheck import cross_check
from twf.results import Alarm, Suspect

FEWEST_IMAGES = 5  # of a class, for anything to be said of it
MOST_IMAGES = 4096
# A known class's photos from a new place are often mistaken, but not with its own name all but ruled out.
RULED_OUT = 0.02
# A new class is an old one if most of its photos are taken for that, and the two are hardly apart for their spread.
# Photos from another shoot lie further apart, so there the most must also look familiar.
MOSTLY, HARDLY_APART, SHOOTS_APART = 0.6, 0.1, 0.6
# Where classes overlap, any new one is that near to some old one, so it must also be far nearer to it than to the next.
# Among few classes, chance alone makes it so.
SHARE_OF_NEXT, SHARE_FOR_EACH_CLASS = 1 / 3, 0.04
# Junk is as varied as all classes together, and far more than the usual class.
AS_VARIED, FAR_MORE = 0.9, 1.5


def review(
    old: Model, new: Model, trained: Images, witnesses: Images, before: Features, fix: bool
) -> tuple[list[Alarm], list[Suspect]]:
    """Only under a readout that has computed the features anyway. Whoever makes a fix means the labels in it."""
    knowledge = new.knowledge
    if not knowledge.readout.reads_all:
        return [], []
    stored = knowledge.images().select(slice(len(knowledge.memory), None))
    before(held := stored.select(knowledge.holdout["task"].numpy() == knowledge.state.updates))
    if not before.knows(brought := trained.join(held)).any():
        return [], []
    seen = _Review(new, brought, witnesses.join(stored), before)
    alarms = seen.alarms(old.predictor(before.runtime.dtype)) if old.knowledge.state.classes else []
    return alarms, [] if fix else seen.suspects()


def note_doubts(knowledge: Knowledge, settled: np.ndarray, suspects: list[Suspect]) -> None:
    """Keep those about stored images, but no longer about the `settled` ids, which were relabelled or fixed."""
    first, done = knowledge.state.first_slots(), set(settled.tolist())
    knowledge.doubts = {key: doubt for key, doubt in knowledge.doubts.items() if key not in done} | {
        private_id(each.id): torch.tensor([first[name_key(each.suggestion)], each.score])
        for each in suspects
        if each.id
    }


class _Review:
    """Of the `images` whose features are at hand, beside the stored `witnesses`. Labels are slots of `new`."""

    def __init__(self, new: Model, images: Images, witnesses: Images, features: Features) -> None:
        images = images.select(np.unique(images.ids, return_index=True)[1])
        self.images = images.select(features.knows(images)).select(slice(MOST_IMAGES))
        everything = self.images.join(witnesses.select(features.knows(witnesses) & ~np.isin(witnesses.ids, images.ids)))
        state = new.knowledge.state
        self.classes, self.held = state.classes, set(new.knowledge.stored()[:, 0].tolist())
        self.numbers = {name: number for number, name in enumerate(self.classes)}
        self.labels = torch.tensor([self.numbers.get(state.slots[slot] or "", -1) for slot in everything.labels]).long()
        self.is_new = torch.arange(len(everything)) < len(self.images)
        self.blocks: Blocks = features(everything)
        self.points = functional.normalize(features.pooled(everything))

    def suspects(self) -> list[Suspect]:
        if len(self.images) < FEWEST_IMAGES:
            return []
        verdicts, names, ids = cross_check(self.blocks, self.labels), self.images.names, self.images.ids.tolist()
        return [
            Suspect(
                names[row],
                self.classes[self.labels[row]],
                self.classes[verdicts.rival[row]],
                score=float(verdicts.wrong[row]),
                id=public_id(ids[row]) if ids[row] in self.held else None,
            )
            for row in verdicts.suspects()
            if row < len(self.images)
        ]

    def alarms(self, old: Predictor) -> list[Alarm]:
        numbers, counts = self.labels[self.is_new].unique(return_counts=True)
        if not len(judged := numbers[counts >= FEWEST_IMAGES].tolist()):
            return []
        classes = (self.points[self.labels == number] for number in self.labels.unique())
        spreads = torch.tensor([_spread(points) for points in classes if len(points) > 1])
        # With few classes, one that is varied makes up most of the whole.
        most = max(AS_VARIED * _spread(self.points), FAR_MORE * float(spreads.median())) if len(spreads) > 2 else np.inf
        return [alarm for number in judged if (alarm := self._alarm(number, old, most))]

    def _alarm(self, number: int, old: Predictor, most_spread: float) -> Alarm | None:
        name, rows = self.classes[number], self.is_new & (self.labels == number)
        with torch.no_grad():
            logits, novelty = (each.cpu() for each in old.score({key: self.blocks[key][rows] for key in self.blocks}))
        answers, count, points = logits.argmax(1), len(logits), self.points[rows]
        taken = answers == (favourite := int(answers.mode().values))
        other, share = old.classes[favourite], float(taken.float().mean())
        if _spread(points) > most_spread:
            return Alarm("junk", name, None, 1.0, f"the {count} photos of '{name}' have little in common")
        if name in old.classes:
            wrong = logits.softmax(1)[:, old.classes.index(name)] < RULED_OUT
            if 2 * (wrong & taken).sum() >= count:
                message = f"{int(taken.sum())} of the {count} new photos of '{name}' look like '{other}'"
                return Alarm("mislabelled", name, other, share, f"{message}; are they in the right folder?")
            if 2 * wrong.sum() >= count:
                message = f"{int(wrong.sum())} of the {count} new photos of '{name}' look nothing like the earlier ones"
                return Alarm("junk", name, None, float(wrong.float().mean()), message)
            return None
        familiar = (taken & (novelty <= float(old.readout.max_novelty))).float().mean() >= MOSTLY
        most_apart = SHOOTS_APART if familiar else HARDLY_APART
        if share >= MOSTLY and self._coincide(points, other, most_apart):
            message = f"the new class '{name}' looks like '{other}' under another name"
            return Alarm("duplicate", name, other, share, f"{message}: {int(taken.sum())} of its {count} photos do")
        return None

    @functools.cached_property
    def _stored_classes(self) -> dict[int, Tensor]:
        stored, labels = self.points[~self.is_new], self.labels[~self.is_new]
        numbers, counts = labels.unique(return_counts=True)
        return {number: stored[labels == number] for number in numbers[counts > 1].tolist()}

    def _coincide(self, points: Tensor, other: str, most_apart: float) -> bool:
        rest = dict(self._stored_classes)
        theirs = rest.pop(self.numbers.get(other, -2), None)
        if theirs is None or not rest or (apart := _separation(points, theirs)) > most_apart:
            return False
        share = min(SHARE_OF_NEXT, SHARE_FOR_EACH_CLASS * len(rest))
        return all(apart <= share * _separation(points, each) for each in rest.values())


def _spread(points: Tensor) -> float:
    return float(points.var(0).sum())


def _separation(first: Tensor, second: Tensor) -> float:
    """The squared distance between two means, less what sampling adds, as a share of the spread about them."""
    gap = float((first.mean(0) - second.mean(0)).square().sum()) - sum(
        _spread(each) / len(each) for each in (first, second)
    )
    return 2 * gap / (_spread(first) + _spread(second) + 1e-12)
