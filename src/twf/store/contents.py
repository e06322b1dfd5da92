"""A state's images and what it noted of them, read without its network or any code of its own."""

from twf.model.knowledge import Knowledge, Parts
from twf.model.state import Part, State
from twf.readouts import Readout
from twf.store.directory import Store
from twf.store.tensors import naming_damage, read_tensors

KNOWLEDGE: tuple[Part, ...] = ("readout", "training", "images")


def read_contents(store: Store, state: State) -> Knowledge:
    with naming_damage(store):
        return contents_of(state, read_tensors(store, state, KNOWLEDGE))


def contents_of(state: State, parts: Parts) -> Knowledge:
    """Its readout is blank, and only carries the sums."""
    return Knowledge.unpack(state, Readout, {"training": parts["training"], "images": parts["images"]})
