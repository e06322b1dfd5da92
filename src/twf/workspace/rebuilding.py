"""Training a model anew, as one first update, and making that its next state."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from twf.data.decode import View
from twf.data.images import public_id
from twf.errors import SettingsError
from twf.learner import Learner
from twf.methods import METHODS
from twf.methods.defaults import COARSE, image_size_for
from twf.model.state import State
from twf.nn.backbones import backbone_name
from twf.results import Update
from twf.runtime.plugins import trusted
from twf.settings import DEFAULT_BACKBONE, Settings
from twf.store.contents import present_ids, read_contents
from twf.store.directory import KEPT_STATES, Store
from twf.store.tensors import write_tensors
from twf.update.material import gather_material

# These say what the user's images are like, how many may be kept and what time may go, whatever the network.
KEPT_SETTINGS = ["memory", "holdout", "stored_quality", "flip", "seed", "effort"]
KEPT_SETTINGS += ["framing", "interpolation", "decoding", "pixel_range"]


def rebuild(store: Store, data: Sequence[Any], skip_bad: bool, arguments: dict[str, Any]) -> Update:
    """Hold the lock."""
    states = store.kept()
    old, given = states[-1], {key: value for key, value in arguments.items() if value is not None}
    learner = Learner(**_inherited(old, given) | given)
    recipe = learner.recipe()
    if all(recipe.values[key] == old.settings[key] for key in ("method", "backbone")):
        changed = [key for key, value in recipe.values.items() if value != old.settings.get(key, value)]
        if reset := [f"{key} (was {old.settings[key]})" for key in changed if key not in given]:
            learner.progress.note(f"back at their defaults: {', '.join(reset)}")

    known = read_contents(store, old.model_copy(deep=True))
    images, new_ids = gather_material(known, data, View.of(recipe.settings), skip_bad, learner.progress)
    update = learner.learn(images, resume_file=store.resume_file)

    state = learner.model.knowledge.state
    _continue(old, state)
    new_ids |= {former: new_ids.get(key, key) for former, key in present_ids(old).items()}
    held = _held_ids(store, states[1 - KEPT_STATES :]) if new_ids else set()
    state.new_ids = {
        public_id(former): public_id(key) for former, key in new_ids.items() if former in held and former != key
    }
    with store.changing():
        store.commit([*states, write_tensors(store, state, learner.model.tensors())])
    return replace(update, new_classes=state.classes[len(old.classes) :])


def _inherited(old: State, given: dict[str, Any]) -> dict[str, Any]:
    """All else takes the defaults of the method and backbone."""
    stored = Settings.among(old.settings).model_dump()
    kept = {key: stored[key] for key in KEPT_SETTINGS}
    kept |= {role: trusted(role, stored[role], given.get(role)) for role in ("method", "backbone")}
    if METHODS.find(kept["method"]).feed.memory == "reservoir":  # which holds only exact pixels
        del kept["stored_quality"]
    if backbone_name(kept["backbone"]) == stored["backbone"]:
        kept |= {"image_size": stored["image_size"], "pretrained": stored["pretrained"] or "weights" in given}
        kept |= {key: stored[key] for key in ("pixel_mean", "pixel_std")}
        effort = Settings.among({**stored, "effort": given.get("effort", stored["effort"])}).effort
        if effort != stored["effort"] and stored["backbone"] == DEFAULT_BACKBONE:
            kept["image_size"] = image_size_for(DEFAULT_BACKBONE, effort, lambda: stored["image_size"] <= COARSE)
    if old.weights and not given.keys() & {"weights", "backbone"}:
        raise SettingsError("this model started from a file; give `weights` again, or a `backbone` to do without")
    return kept


def _continue(old: State, new: State) -> None:
    """`new` has one slot for each of `old`'s classes, in their order."""
    slots, firsts = {name: slot for slot, name in enumerate(old.classes)}, set(old.first_slots().values())
    history = [
        event.model_copy(update={"slots": [slots[name] for name in old.names_of(event.slots)]}) for event in old.history
    ]
    added = list(range(len(slots), len(new.slots)))
    new.history = [*history, new.history[-1].model_copy(update={"action": "rebuild", "slots": added})]
    new.retired = sorted([*old.retired, *(serial for slot, serial in enumerate(old.serials) if slot not in firsts)])


def _held_ids(store: Store, states: list[State]) -> set[int]:
    sound = (state.model_copy(deep=True) for state in states if store.is_whole(state))
    return {key for state in sound for key in read_contents(store, state).stored()[:, 0].tolist()}
