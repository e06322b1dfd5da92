"""Following a class through the kept states, across renames, merges and rebuilds."""

import difflib
from collections import defaultdict
from collections.abc import Collection

from twf.data.names import clean_name
from twf.errors import SettingsError
from twf.model.state import State


class Lineage:
    """A class is known by the lowest of the serials that have been merged into it."""

    def __init__(self, states: list[State]) -> None:
        self.states, self._merged = states, dict[int, int]()
        for state in states:
            namesakes = defaultdict(set)
            for name, each in zip(state.slots, self._by_slot(state), strict=True):
                namesakes[name].add(each)
            joined = {each: min(group) for name, group in namesakes.items() if name is not None for each in group}
            self._merged = {serial: joined.get(each, each) for serial, each in self._merged.items()} | joined

    def _by_slot(self, state: State) -> list[int]:
        return [self._merged.get(serial, serial) for serial in state.serials]

    def slots(self, state: State, classes: Collection[int]) -> list[int]:
        return [slot for slot, each in enumerate(self._by_slot(state)) if each in classes]

    def find(self, name: str, must: bool = True) -> set[int]:
        """The classes that have had this name in any state, unless they go on under another."""
        latest, name = self.states[-1], clean_name(name)
        ever = {each for state in self.states for each in self._called(state, name)}
        living = {each: now for each, now in zip(self._by_slot(latest), latest.slots, strict=True) if now is not None}
        found = self._called(latest, name) | (ever - living.keys())
        if ever and not found:
            raise SettingsError(f"the model has no class '{name}'; it is called '{living[min(ever)]}' now")
        if must and not found:
            close = difflib.get_close_matches(name, latest.classes, 1)
            raise SettingsError(f"the model has no class '{name}'" + (f"; did you mean '{close[0]}'?" if close else ""))
        return found

    def _called(self, state: State, name: str) -> set[int]:
        by_slot = self._by_slot(state)
        return {by_slot[slot] for slot in state.slots_of(name)}


def find_slots(state: State, name: str) -> list[int]:
    """Of a class that must exist."""
    lineage = Lineage([state])
    return lineage.slots(state, lineage.find(name))
