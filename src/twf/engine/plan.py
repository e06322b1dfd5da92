"""Every random choice of an epoch, made ahead on the host, so that a step never waits for the device."""

import math
from typing import NamedTuple

import numpy as np

from twf.data.augment import draw_moves
from twf.data.memory import reservoir_slots
from twf.methods.base import Feed
from twf.settings import Settings


class Plan(NamedTuple):
    rows: np.ndarray  # step × (new, slot, draws...) × batch; slot −1 writes nothing
    moves: np.ndarray  # step × (new, draws...) × view × batch × move
    replays: np.ndarray  # step: whether the memory holds anything by then
    held: int  # the memory's rows after the epoch
    offered: int


def plan_epoch(images: int, held: int, offered: int, feed: Feed, settings: Settings, rng: np.random.Generator) -> Plan:
    """The last batch is filled up from the epoch's first images, so all batches have one shape."""
    steps, batch = settings.steps_per_epoch(images), settings.batch_size
    new = np.resize(rng.permutation(images), (steps, batch))
    slots: np.ndarray = np.full(steps * batch, -1)
    if feed.memory == "reservoir":
        slots[:images] = reservoir_slots(images, held, offered, settings.memory, rng)
        offered += images
    slots = slots.reshape(steps, batch)
    draws = np.zeros((steps, feed.draws, batch), np.int64)
    replays = np.zeros(steps, bool)
    for step, written in enumerate(slots):
        replays[step] = held > 0 and feed.draws > 0
        for draw in range(feed.draws if held else 0):
            draws[step, draw] = np.resize(rng.choice(held, min(held, batch), replace=False), batch)
        held = max(held, int(written.max()) + 1)
        written[np.triu(written[:, None] == written, 1).any(1)] = -1  # of two offers for one row, the later wins
    moves = draw_moves(rng, (steps, 1 + feed.draws, feed.views, batch), settings)
    return Plan(np.concatenate([new[:, None], slots[:, None], draws], 1), moves, replays, held, offered)


def epoch_randomness(settings: Settings, update: int, epoch: int) -> tuple[int, np.random.Generator]:
    """A seed for torch, and the generator for the epoch's plan."""
    rng = np.random.default_rng([settings.seed, update, 1 + epoch])
    return int(rng.integers(2**62)), rng


def drawn_rows(images: int, held: int, update: int, feed: Feed, settings: Settings) -> np.ndarray:
    """The rows that a whole update will replay, from a memory that does not change meanwhile."""
    drawn = np.zeros(held, bool)
    for epoch in range(settings.epochs_for(images) if feed.draws else 0):
        if not drawn.all():
            _, rng = epoch_randomness(settings, update, epoch)
            drawn[plan_epoch(images, held, 0, feed, settings, rng).rows[:, 2:]] = True
    return np.flatnonzero(drawn)


def rate_factor(step: int, steps: int, epochs: int, settings: Settings) -> float:
    """The share of the full learning rate. Schedules restart with each update."""
    return min(1, (step + 1) / max(1, settings.warm_up * steps)) * _scheduled(step, steps, epochs, settings)


def _scheduled(step: int, steps: int, epochs: int, settings: Settings) -> float:
    done, epoch = step / steps, step * epochs // steps
    if settings.schedule == "decay":
        return min(1, 2 * (1 - done))
    if settings.schedule == "steps":
        return settings.milestone_factor ** sum(done >= milestone for milestone in settings.milestones)
    if settings.schedule == "cosine":
        return min(1, 10 * (step + 1) / steps) * (1 + math.cos(math.pi * done)) / 2
    if settings.schedule == "epoch-cosine":
        return (1 + math.cos(math.pi * epoch / epochs)) / 2
    if settings.schedule == "slow-cosine":
        return math.cos(0.495 * math.pi * epoch / max(1, epochs - 1))
    return 1
