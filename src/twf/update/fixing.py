"""A fix: a few photos are answered rightly at once, without training. Their pins have to last through later updates."""

from dataclasses import replace

import numpy as np
import torch

from twf.data.images import Images
from twf.data.likeness import are_copies
from twf.data.names import name_key
from twf.model.knowledge import Knowledge
from twf.nn.passes import Features
from twf.readouts.pins import Pins
from twf.settings import MOST_PINS

SHORTLIST = 8  # stored images that are compared with each photo, pixel by pixel
CHUNK = 4096


def contradicted_copies(knowledge: Knowledge, images: Images, features: Features) -> Images:
    """Stored copies of `images` that are in another class, with the labels of `images`."""
    stored = knowledge.images()
    at_hand = features.knows(stored) | np.isin(stored.ids, list(knowledge.carried))
    stored = stored.select(at_hand & ~np.isin(stored.ids, images.ids))
    distances = torch.cdist(features.joined(images), knowledge.estimated(stored, features))
    nearest, rows = distances.topk(min(SHORTLIST, len(stored)), largest=False)
    pixels, labels = images.pixels().numpy(), {}
    for pair in nearest.flatten().argsort().tolist():
        photo, row = pair // rows.shape[1], int(rows.flatten()[pair])
        if row not in labels and are_copies(pixels[photo], stored.pixels(slice(row, row + 1))[0].numpy()):
            labels[row] = images.labels[photo]
    names = [name and name_key(name) for name in knowledge.state.slots]
    wrong = [row for row, label in labels.items() if names[stored.labels[row]] != name_key(images.classes[label])]
    return replace(stored.select(np.array(wrong, int)), labels=np.array([labels[row] for row in wrong], np.int64))


def with_fixed(pins: Pins, images: Images, features: Features) -> Pins:
    fixed = Pins(torch.from_numpy(images.ids), torch.from_numpy(images.labels), features.joined(images))
    return pins.join(fixed).select(slice(-MOST_PINS, None))


def refreshed(pins: Pins, stored: Images, features: Features) -> Pins:
    """For a network that has moved. A pin cannot follow it without its image."""
    pins = pins.select(np.isin(pins.ids, stored.ids))
    rows = {key: row for row, key in enumerate(stored.ids.tolist())}
    images = stored.select(np.array([rows[key] for key in pins.ids.tolist()], int))
    return pins._replace(features=features.joined(images))


def overruled(knowledge: Knowledge, newer: Images, features: Features) -> np.ndarray:
    """For each pin, whether it would take one of the `newer` images away from its class. The later word counts."""
    readout, names = knowledge.readout, np.array(knowledge.state.slots, object)
    pinned = names[readout.pins.slots.numpy()]
    found = np.zeros(len(pinned), bool)
    for start in range(0, len(newer) if len(pinned) else 0, CHUNK):
        chunk = newer.select(slice(start, start + CHUNK))
        found |= (readout.taken_by_pins(features(chunk)).numpy() & (names[chunk.labels, None] != pinned)).any(0)
    return found
