"""Sorting an update's images: which class each belongs to, which were met before, and which are held back."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from twf.data.images import Images, labelled_ids
from twf.data.memory import rank_within_class
from twf.data.names import name_key
from twf.errors import DataError
from twf.model.knowledge import Knowledge
from twf.model.state import State
from twf.runtime.progress import Progress
from twf.settings import MAX_CLASSES

HOLDOUT_ONE_IN = 10


@dataclass(frozen=True)
class Intake:
    """Labels are slots."""

    training: Images
    fresh: Images  # the part of `training` that is not counted yet, each image once
    revoked: Images  # images that came again under another label, with the label that they lose
    relabelled: int
    held_back: int


def take_in(knowledge: Knowledge, images: Images, holdout: int, task: int, fix: bool, progress: Progress) -> Intake:
    """Updates `knowledge`: its classes, ledger and holdout, and the labels of stored images and pins."""
    state = knowledge.state
    images = replace(images, labels=_assign_slots(state, images, progress)[images.labels], classes=())
    first = state.first_slots()
    canonical = np.array([slot if name is None else first[name_key(name)] for slot, name in enumerate(state.slots)])
    pairs = labelled_ids(images.ids, images.labels)
    knowledge.sources |= dict(zip(images.ids.tolist(), images.names, strict=True))

    def contradicted(ids: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return np.isin(ids, images.ids) & ~np.isin(labelled_ids(ids, canonical[slots]), pairs)

    by_id = np.argsort(images.ids, kind="stable")

    def rows_of(ids: np.ndarray) -> np.ndarray:
        return by_id[np.searchsorted(images.ids[by_id], ids)]

    ids, slots = knowledge.ledger.numpy().T
    wrong = contradicted(ids, slots)
    revoked, relabelled = replace(images.select(rows_of(ids[wrong])), labels=slots[wrong]), set(ids[wrong])
    for stored in (knowledge.memory, knowledge.holdout):
        stored_ids = stored["id"].numpy()
        changed = np.flatnonzero(contradicted(stored_ids, stored["label"].numpy()))
        stored.relabel(changed, images.labels[rows_of(stored_ids[changed])])
        relabelled |= set(stored_ids[changed])
    pins = knowledge.readout.pins
    pinned = pins.slots.numpy().copy()
    changed = np.flatnonzero(contradicted(pins.ids.numpy(), pinned))
    pinned[changed] = images.labels[rows_of(pins.ids.numpy()[changed])]
    knowledge.readout.pin(pins._replace(slots=torch.from_numpy(pinned)))
    if fix:  # a pinned image would flatter the check
        knowledge.holdout.keep(~np.isin(knowledge.holdout["id"].numpy(), images.ids))

    fresh = np.zeros(len(images), bool)
    fresh[np.unique(pairs, return_index=True)[1]] = True
    fresh &= ~np.isin(pairs, labelled_ids(ids, canonical[slots]))
    unmet = fresh & ~np.isin(images.ids, np.concatenate([ids, knowledge.holdout["id"].numpy()]))
    held = _hold_back(knowledge, images.select(unmet), slots[~wrong], 0 if fix else holdout, task)
    trained = ~np.isin(images.ids, knowledge.holdout["id"].numpy())
    if starved := set(images.labels) - set(images.labels[trained]) - set(slots[~wrong]):
        released = np.isin(images.ids, images.ids[np.isin(images.labels, list(starved))])  # a class has only these
        knowledge.drop_stored("id", images.ids[released & ~trained].tolist())
        trained |= released
    fresh &= trained
    learned = np.concatenate([knowledge.ledger.numpy()[~wrong], np.stack([images.ids, images.labels], 1)[fresh]])
    knowledge.ledger = torch.from_numpy(learned)
    return Intake(images.select(trained), images.select(fresh), revoked, len(relabelled), held)


def _assign_slots(state: State, images: Images, progress: Progress) -> np.ndarray:
    """The slot for each of `images.classes`; new classes go last."""
    first, slots = state.first_slots(), np.zeros(len(images.classes), np.int64)
    for label in np.unique(images.labels):
        name = images.classes[label]
        slots[label] = first.setdefault(name_key(name), len(state.slots))
        if slots[label] == len(state.slots):
            state.slots.append(name)
        elif state.slots[slots[label]] != name:
            progress.note(f"'{name}' is taken as the known class '{state.slots[slots[label]]}'")
    if len(state.slots) > MAX_CLASSES:
        raise DataError(f"the model would have more than the limit of {MAX_CLASSES:,} classes")
    return slots


def _hold_back(knowledge: Knowledge, unmet: Images, learned: np.ndarray, most: int, task: int) -> int:
    held, coming, trained = (
        np.bincount(labels, minlength=len(knowledge.state.slots))
        for labels in (knowledge.holdout["label"].numpy(), unmet.labels, learned)
    )
    room = np.minimum(most, (held + coming + trained) // HOLDOUT_ONE_IN) - held
    chosen = rank_within_class(unmet.labels, unmet.ids) < room[unmet.labels]
    knowledge.holdout.add(unmet.select(chosen), task)
    return int(chosen.sum())
