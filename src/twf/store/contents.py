"""A state's images and what it noted of them, read without its network or any code of its own."""

from twf.data.images import private_id
from twf.model.knowledge import Knowledge, Parts
from twf.model.state import Part, State
from twf.readouts import Readout
from twf.runtime.progress import Progress
from twf.store.directory import Store
from twf.store.tensors import naming_damage, read_tensors

ERASED_ID = 0  # in the ledger, where the image still counts for its class
KNOWLEDGE: tuple[Part, ...] = ("readout", "training", "images")


def read_contents(store: Store, state: State) -> Knowledge:
    with naming_damage(store):
        return contents_of(state, read_tensors(store, state, KNOWLEDGE))


def contents_of(state: State, parts: Parts) -> Knowledge:
    """Its readout is blank, and only carries the sums."""
    return Knowledge.unpack(state, Readout, {"training": parts["training"], "images": parts["images"]})


def present_ids(state: State) -> dict[int, int]:
    """By the id that an earlier state knows an image by, the id that a rebuild has given it."""
    return {private_id(former): private_id(key) for former, key in state.new_ids.items()}


def without_images(state: State, parts: Parts, progress: Progress) -> Parts:
    """Nothing of any one image is left. `state` is changed to match, and still counts what was learned."""
    knowledge = contents_of(state, parts)
    if pins := len(knowledge.readout.pins.ids):
        progress.note(
            f"the copy lacks the pins of {pins} fixed photo(s), which are their features, so it may answer those "
            "and their like differently"
        )
    readout = {
        name: each.new_empty(0) if name.startswith("readout.pin_") else each for name, each in parts["readout"].items()
    }
    knowledge.drop_stored("label", list(range(len(state.slots))))
    knowledge.ledger[:, 0], knowledge.memory.offered = ERASED_ID, 0
    knowledge.recount()
    return parts | knowledge.tensors() | {"readout": readout}
