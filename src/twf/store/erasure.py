"""Removing classes and stored images from every kept state of a model."""

import shutil
from collections.abc import Callable, Collection

import torch

from twf.data.images import public_id
from twf.errors import ModelError
from twf.model.knowledge import Knowledge, Parts, erased_head
from twf.model.state import PARTS, Event, State
from twf.readouts import Readout
from twf.store.contents import ERASED_ID, KNOWLEDGE, present_ids
from twf.store.directory import INDEX, Store
from twf.store.lineage import Lineage
from twf.store.tensors import naming_damage, read_tensors, write_tensors


class Erasure:
    """Hold the lock. `kept` is what each sound state knows, oldest first."""

    def __init__(self, store: Store, readout_of: Callable[[State], type[Readout]]) -> None:
        *earlier, latest = store.kept()
        states = [*filter(store.is_whole, earlier), latest]  # a damaged one must not stand in the way
        self.store, self.some_damaged = store, len(states) <= len(earlier)
        with naming_damage(store):
            self.parts = [read_tensors(store, state, KNOWLEDGE) for state in states]
            pairs = zip(states, self.parts, strict=True)
            self.kept = [Knowledge.unpack(state, readout_of(state), parts) for state, parts in pairs]

    def erase(self, lineage: Lineage, classes: Collection[int], ids: Collection[int]) -> int:
        """Returns how many stored images left the current state."""
        if not (classes or ids or self.some_damaged):
            return 0
        latest, slots = self.kept[-1], [lineage.slots(knowledge.state, classes) for knowledge in self.kept]
        present = present_ids(latest.state)
        # An image goes with the last class that it had, also from the states in which it had another.
        doomed: set[int] = set()
        for knowledge, own in zip(self.kept, map(set, slots), strict=True):
            met = [
                (present.get(key, key), slot)
                for key, slot in torch.cat([knowledge.ledger, knowledge.stored()]).tolist()
            ]
            doomed = doomed - {key for key, _ in met} | {key for key, slot in met if slot in own}
        doomed |= {present.get(key, key) for key in ids}
        doomed |= {former for former, key in present.items() if key in doomed}

        held = len(latest.stored())
        for knowledge, parts, emptied in zip(self.kept, self.parts, slots, strict=True):
            _erase_from(knowledge, parts, emptied, list(doomed))
        removed = held - len(latest.stored())
        latest.state.history.append(Event(action="forget", images=removed))
        changed = zip((knowledge.state for knowledge in self.kept), self.parts, strict=True)
        _replace(self.store, [(state, parts) for state, parts in changed if state.classes])
        return removed


def _erase_from(knowledge: Knowledge, parts: Parts, slots: list[int], ids: list[int]) -> None:
    state, gone = knowledge.state, set(map(public_id, ids))
    knowledge.drop_classes(slots)
    knowledge.drop_stored("id", ids)
    knowledge.ledger[torch.isin(knowledge.ledger[:, 0], torch.tensor(ids, dtype=torch.int64)), 0] = ERASED_ID
    knowledge.recount()
    state.new_ids = {former: key for former, key in state.new_ids.items() if former not in gone}
    head = erased_head(parts["readout"], state.slots)
    parts |= knowledge.tensors()
    parts["readout"] |= head


def _replace(store: Store, changed: list[tuple[State, Parts]]) -> None:
    """All at once. On a full disk the earlier states wait in memory, so that only they are at risk from a crash."""
    *earlier, (latest, parts) = changed
    free = shutil.disk_usage(store.path).free - 2 * store.size([INDEX])
    cramped = free < sum(store.size([state.files[part] for part in tensors]) for state, tensors in changed)
    if cramped:
        spare = store.size({name for state in store.kept() for name in state.files.values()} - {*latest.files.values()})
        if (lacking := store.size([latest.files[part] for part in parts]) - free - spare) > 0:
            raise ModelError(f"the disk of {store.path} is full; free {lacking / 1e6 + 1:.0f} MB and forget again")
    store.forgetting.touch()
    if cramped:
        for state, tensors in earlier:
            tensors |= read_tensors(store, state, PARTS) | tensors
        store.sweep([latest])
        store.commit([write_tensors(store, latest, parts)])
    store.commit([write_tensors(store, state, tensors) for state, tensors in changed])
    store.forgetting.unlink()
