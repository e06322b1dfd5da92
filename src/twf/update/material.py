"""What a rebuild learns from: the stored images, their originals in their place, and any more."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from twf.data.copies import CopyFinder, path_parts, pixels_at
from twf.data.decode import View, decode
from twf.data.images import Images, collect, decode_chunks, fingerprint
from twf.data.names import first_few, name_key
from twf.data.read import read_labelled
from twf.data.source import Source
from twf.errors import DataError
from twf.model.knowledge import Knowledge
from twf.runtime.progress import Progress
from twf.settings import Settings

MANY_MORE = 1.5
MOST_NAMED = 50


@dataclass(frozen=True)
class _Resized:
    images: Images
    size: int

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        resized = [decode(pixels_at(self.images, row), View(self.size)) for row in rows]
        return np.array(resized, np.uint8).reshape(len(rows), self.size, self.size, 3)


def gather_material(
    known: Knowledge, data: Sequence[Any], view: View, skip_bad: bool, progress: Progress
) -> tuple[Images, dict[int, int]]:
    """The images, with the model's classes first; and by their ids so far, the ids of the images met in `data`."""
    state, stored = known.state, known.images()
    numbers = {name: number for number, name in enumerate(state.classes)}
    class_of = np.array([numbers.get(name or "", -1) for name in state.slots], np.int64)
    stored = replace(stored, labels=class_of[stored.labels], classes=state.classes)
    stored = stored.select(np.unique(stored.ids + stored.labels, return_index=True)[1])
    given, new_ids = stored.select(slice(0)), {}
    if data:
        source = Source.joined([read_labelled(each, "train") for each in data])
        given = collect(source, view, skip_bad, progress)
        old_view = View.of(Settings.among(state.settings))
        former = (
            _ids_under(source, old_view._replace(pixel_range=given.pixel_range), progress)
            if old_view != view
            else given.ids.tolist()
        )
        labels = defaultdict(list)
        for key, slot in torch.cat([known.stored(), known.ledger]).tolist():
            labels[key].append(int(class_of[slot]))
        met = [[key] if key in labels else [] for key in former]
        _match_copies(stored.select(~np.isin(stored.ids, former)), given, met)
        new_ids = {key: new for keys, new in zip(met, given.ids.tolist(), strict=True) for key in keys}
        given = _under_known_labels(given, [labels[keys[0]] if keys else [] for keys in met], state.classes, progress)
        if (unmet := [not keys for keys in met]).count(True) and any(each.action == "forget" for each in state.history):
            progress.note(
                f"{sum(unmet):,} image(s) are new to the model, such as {given.names[unmet][0]}. It keeps no trace of "
                "what it has forgotten, so take that out of the data, or it is learned again"
            )
        replaced = np.isin(stored.ids, list(new_ids))
        progress.note(f"{replaced.sum():,} of the {len(stored):,} stored image(s) give way to their originals")
        stored = stored.select(~replaced)
    _review(known, stored, given, view.size, progress)
    if stored.size != view.size:
        stored = replace(stored, store=_Resized(stored, view.size), size=view.size, rows=np.arange(len(stored)))
    return (given.join(stored) if data else stored), new_ids


def _ids_under(source: Source, view: View, progress: Progress) -> list[int]:
    ids = []
    with progress.task("Finding the images that the model has met", source.count) as advance:
        for chunk in decode_chunks(source, view):
            ids += [fingerprint(each.pixels) for each in chunk if each.pixels is not None]
            advance(len(chunk))
    return ids


def _match_copies(stored: Images, given: Images, met: list[list[int]]) -> None:
    """A stored image may have come from a smaller or recompressed file, or have been resized by an earlier rebuild."""
    unmet = np.flatnonzero([not keys for keys in met])
    finder = CopyFinder(given.select(unmet if len(stored) else slice(0)))
    for position in range(len(stored) if len(unmet) else 0):
        label, file = name_key(stored.classes[stored.labels[position]]), path_parts(stored.names[position])[-1:]
        for row in (unmet[copy] for copy in finder.copies_of(pixels_at(stored, position))):
            # Likeness alone must not overrule a label: a faint flaw may be all that tells two classes apart.
            if label == name_key(given.classes[given.labels[row]]) or file == path_parts(given.names[row])[-1:]:
                met[row].append(int(stored.ids[position]))
                break


def _under_known_labels(given: Images, had: list[list[int]], known: list[str], progress: Progress) -> Images:
    """The model's labels have been through its renames, merges and fixes, which old folders know nothing of."""
    classes, numbers, targets = list(known), {name_key(name): number for number, name in enumerate(known)}, []
    votes: dict[int, Counter[int]] = defaultdict(Counter)
    for label, own in zip(given.labels.tolist(), had, strict=True):
        votes[label][own[0] if own else -1] += 1
    for label, name in enumerate(given.classes):
        number = numbers.get(name_key(name), likeliest := votes[label].most_common(1)[0][0])
        if number < 0:
            number = len(classes)
            classes.append(name)
        elif name_key(name) not in numbers:
            progress.note(f"'{name}' is taken as '{known[likeliest]}', where the model has its images")
        targets.append(number)
    offered = np.array(targets)[given.labels]
    labels = np.array([own[0] if own and label not in own else label for label, own in zip(offered, had, strict=True)])
    if len(overruled := given.names[labels != offered]):
        progress.note(
            f"{len(overruled):,} image(s) keep the model's label instead of the data's: {first_few(overruled)}. "
            "To change it, learn them before the rebuild"
        )
    if added := classes[len(known) :]:
        progress.note(f"new class(es): {first_few(added)}")
    return replace(given, labels=labels, classes=classes)


def _review(known: Knowledge, stored: Images, given: Images, size: int, progress: Progress) -> None:
    shown = {*stored.labels.tolist(), *given.labels.tolist()}
    if lacking := [name for number, name in enumerate(known.state.classes) if number not in shown]:
        raise DataError(
            f"there is no image of {first_few(lacking, MOST_NAMED)} to rebuild from; give data that has some, or "
            "forget what you can do without. The model is unchanged"
        )
    if len(stored) and stored.size != size:
        change, loss = ("enlarged", "adds no detail") if size > stored.size else ("reduced", "loses detail for good")
        progress.note(
            f"{len(stored):,} stored image(s) are {change} from {stored.size} to {size} px, which {loss}; "
            "give their originals if you have them"
        )
    learned, left = sum(known.state.counts), len(stored) + len(given)
    if learned > MANY_MORE * left:
        progress.note(
            f"the model has learned from {learned:,} images and is rebuilt from only {left:,}, so it may get worse; "
            "give the data that it learned if you have it"
        )
