"""Wrong labels, near-duplicates, images that fit no class, and classes that look like one."""

import os
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from twf.curate.duplicates import duplicate_groups
from twf.data.check import labelled_splits
from twf.data.images import CHUNK, ClassList, public_id
from twf.data.likeness import signatures
from twf.data.names import name_key
from twf.data.source import Source
from twf.errors import DataError
from twf.learner import Learner
from twf.model.knowledge import Knowledge
from twf.nn.net import Blocks
from twf.readouts.crosscheck import Verdicts, cross_check
from twf.readouts.neighbours import main_block
from twf.results import Suspect
from twf.workspace import Workspace

STRAY = 3.5  # deviations above the usual distance to the nearest class
STRAY_AMBIGUITY = 0.7  # an odd photo that is still much nearer to one class than to others must be twice as odd
TWIN_CONFUSION = 1 / 3  # a half is what two names for one class give
TWIN_IMAGES = 5


@dataclass(frozen=True)
class Duplicates:
    paths: list[str]
    labels: list[str]
    splits: list[str]


@dataclass(frozen=True)
class Stray:
    path: str
    label: str
    score: float  # deviations above the usual distance to the nearest class
    id: str | None = None  # of a stored image


@dataclass(frozen=True)
class Twins:
    first: str
    second: str
    confusion: float  # the share of their images that look more like the other


@dataclass(frozen=True)
class Audit:
    """Each list has its worst first."""

    images: int
    suspects: list[Suspect]
    duplicates: list[Duplicates]
    strays: list[Stray]
    twins: list[Twins]
    unreadable: dict[str, str]  # the reason, by path


@dataclass
class Subjects:
    """What an audit knows of its images, besides their features."""

    paths: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)
    ids: list[str | None] = field(default_factory=list)
    signatures: list[np.ndarray] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)


def audit(data: Any, labels: Any = None, **arguments: Any) -> Audit:
    """Look over labelled images, in all their splits, or the stored images of a model or a learner.

    `arguments` are `Learner`'s. Images are seen by the pretrained backbone, and a model's by the model.
    """
    if isinstance(data, str | os.PathLike) and (Path(data).expanduser() / "model.json").is_file():
        data = Workspace(data).open(**arguments)
    if isinstance(data, Learner):
        return _with_doubts(findings(*_stored(data)), data.model.knowledge)
    return findings(*_seen(Learner(**arguments), labelled_splits(data, [], labels)))


def _seen(learner: Learner, splits: dict[str, Source]) -> tuple[Subjects, Blocks]:
    subjects, rows, embedder, spellings = Subjects(), [], learner.embedder(), dict[str, str]()
    for split, source in splits.items():
        classes = ClassList()
        for chunk, features in embedder.chunks(source):
            rows.append(features)
            for sample, pixels, problem in chunk:
                name = classes.names[classes.number(sample)]
                if pixels is None:
                    subjects.unreadable[sample.name] = str(problem)
                    continue
                subjects.paths.append(sample.name)
                subjects.labels.append(spellings.setdefault(name_key(name), name))
                subjects.splits.append(split)
                subjects.ids.append(None)
                subjects.signatures.append(signatures(pixels[None]))
    if not subjects.paths:
        raise DataError("there are no readable images")
    return subjects, embedder.blocks(torch.cat(rows))


def _stored(learner: Learner) -> tuple[Subjects, Blocks]:
    (images, features), knowledge = learner.stored(), learner.model.knowledge
    if not len(images):
        raise DataError("this model stores no images; audit its data instead")
    held = set(knowledge.holdout["id"].tolist())
    subjects = Subjects(
        paths=[name or public_id(key) for name, key in zip(images.names, images.ids.tolist(), strict=True)],
        labels=[str(knowledge.state.slots[slot]) for slot in images.labels],
        splits=["held back" if key in held else "stored" for key in images.ids.tolist()],
        ids=[public_id(key) for key in images.ids.tolist()],
        signatures=[signatures(images.pixels(slice(at, at + CHUNK)).numpy()) for at in range(0, len(images), CHUNK)],
    )
    return subjects, learner.embedder().blocks(features)


def _with_doubts(found: Audit, knowledge: Knowledge) -> Audit:
    """Add the labels that looked wrong before the model trained on them."""
    suspects, slots = {each.id: each for each in found.suspects}, knowledge.state.slots
    for key, slot in knowledge.stored().tolist():
        if key in knowledge.doubts:
            (rival, score), name = knowledge.doubts[key].tolist(), public_id(key)
            if (suggestion := slots[int(rival)]) and suggestion != slots[slot]:
                source = knowledge.sources.get(key) or name
                suspects.setdefault(name, Suspect(source, str(slots[slot]), suggestion, score, name))
    return replace(found, suspects=sorted(suspects.values(), key=lambda each: -each.score))


def findings(subjects: Subjects, blocks: Blocks) -> Audit:
    paths, labels, ids = subjects.paths, subjects.labels, subjects.ids
    numbers = {name: number for number, name in enumerate(dict.fromkeys(labels))}
    names, given = list(numbers), torch.tensor([numbers[label] for label in labels])
    verdicts = cross_check(blocks, given)
    groups = [
        Duplicates(*([column[row] for row in rows] for column in (paths, labels, subjects.splits)))
        for rows in duplicate_groups(np.concatenate(subjects.signatures), main_block(blocks), verdicts.neighbours)
    ]
    groups.sort(key=lambda group: (len(set(group.labels)) == 1, len(set(group.splits)) == 1, -len(group.paths)))
    return Audit(
        images=len(paths),
        suspects=[
            Suspect(paths[row], labels[row], names[verdicts.rival[row]], float(verdicts.wrong[row]), ids[row])
            for row in verdicts.suspects()
        ],
        duplicates=groups,
        strays=[Stray(paths[row], labels[row], score, ids[row]) for row, score in _strays(verdicts)],
        twins=_twins(verdicts, given, names),
        unreadable=subjects.unreadable,
    )


def _strays(verdicts: Verdicts) -> list[tuple[int, float]]:
    gap = (distance := verdicts.distance.clamp(min=1e-6).log()) - distance.median()
    scores, rows = (gap / (1.4826 * gap.abs().median()).clamp(min=0.05)).sort(descending=True, stable=True)
    stray = scores > torch.where(verdicts.ambiguity[rows] > STRAY_AMBIGUITY, STRAY, 2 * STRAY)
    return list(zip(rows[stray].tolist(), scores[stray].tolist(), strict=True))


def _twins(verdicts: Verdicts, labels: torch.Tensor, names: list[str]) -> list[Twins]:
    counts = labels.bincount().tolist()
    taken = Counter(zip(*(each[verdicts.prefers_rival].tolist() for each in (labels, verdicts.rival)), strict=True))
    twins = [
        Twins(names[first], names[second], (count / counts[first] + taken[second, first] / counts[second]) / 2)
        for (first, second), count in taken.items()
        if first < second and taken[second, first] and count + taken[second, first] >= TWIN_IMAGES
    ]
    return sorted((each for each in twins if each.confusion >= TWIN_CONFUSION), key=lambda each: -each.confusion)
