"""From format 1 to format 2. A state's description is migrated as the index is read, and its tensors as they are."""

import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twf.model.knowledge import Parts
    from twf.model.state import State

# Settings that the first releases of format 1 lacked, with the values that give their behaviour.
LATER_SETTINGS = {"derpp": {"fewest_logits": 1}, "twf": {"fewest_logits": 1}}
LATER_SETTINGS["twf-plus"] = {"fewest_logits": 1, "full_rate_loss": 0}


def migrated_state(state: dict[str, Any]) -> dict[str, Any]:
    settings = {**LATER_SETTINGS.get(state["settings"]["method"], {}), **state["settings"]}
    settings |= {"framing": "centre", "decoding": "quick", "pixel_range": [0.0, 65535.0], "stored_quality": 0}
    settings["fix_images"] = 0
    if settings["readout"] != "gaussian":
        del settings["shrinkage"], settings["drift_ridge"]
    elif settings["method"] == "frozen":
        settings["blocks"] = ["student.previous", "student.features", "student.sidedness"]
    else:
        pooled = [f"{whose}.{what}" for whose in ("student", "sibling") for what in ("previous", "features")]
        settings["blocks"] = [*pooled, "sibling.sidedness"]
    return {**state, "format": 1, "settings": settings}


def migrate_tensors(parts: "Parts", state: "State") -> None:
    """`parts` must hold the student, which had the head."""
    import torch

    from twf.model.knowledge import erased_head
    from twf.readouts.statistics import Discriminant

    if any(name.startswith("student.model.") for name in parts["student"]):  # tapped by hooks, so it trained whole
        state.settings["trained_stages"] = 0
    # The head and the centre still held forgotten classes.
    readout, known = parts["readout"], torch.tensor([name is not None for name in state.slots])
    head = erased_head(parts["student"], state.slots)
    parts["student"] = {name: value for name, value in parts["student"].items() if name not in head}
    if readout.pop("centre", None) is not None:
        readout["means"] = Discriminant(readout["whiten"], readout["means"]).centred_on(known).means
    parts["readout"] = {f"readout.{name}": value for name, value in readout.items()} | head
    if "training" in parts:
        parts["training"] = {re.sub(r"^sums\.", "readout.", name): part for name, part in parts["training"].items()}
        parts["images"]["sources"] = torch.tensor(list(b"[]"), dtype=torch.uint8)
