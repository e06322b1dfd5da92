"""A model's description: everything about it that is not a tensor. Reading it does not import torch."""

import hashlib
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, Field, model_validator

from twf.data.names import name_key
from twf.results import Change

FORMAT = 2
Part = Literal["frozen", "student", "readout", "training", "images"]
PARTS: tuple[Part, ...] = get_args(Part)
FILE_PATTERN = rf"^({'|'.join(PARTS)})-[0-9a-f]{{32}}\.safetensors$"
ImageId = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]


class Event(BaseModel):
    """A line of the history. Classes are given by slot, so that a forgotten name leaves no trace here."""

    action: Literal["learn", "rename", "merge", "forget", "rebuild"]
    time: datetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    slots: list[int] = []
    images: int = 0
    seconds: float = 0
    old: Change | None = None
    new: Change | None = None


class State(BaseModel):
    """Each class keeps its slot until a rebuild. A forgotten class leaves None there; merged classes share a name."""

    format: int = Field(default=FORMAT, ge=1, le=FORMAT)  # of its files; those of an earlier one are migrated as read
    settings: dict[str, Any]
    weights: str | None = None  # SHA-256 of the file that the backbone started from
    licences: dict[str, str] | None = None  # of the pretrained networks, by name; format 1 did not record them
    adaptations: list[dict[str, Any]] = []  # the arguments of each `Net.adapt`
    slots: list[str | None] = []
    counts: list[int] = []  # images learned, by slot
    retired: list[Annotated[int, Field(ge=0)]] = []  # the `serials` that rebuilds have left without a slot
    new_ids: dict[ImageId, ImageId] = {}  # of the originals that took the place of earlier states' stored images
    updates: int = Field(default=0, ge=0)
    offered: int = Field(default=0, ge=0)
    stored: int = 0
    held_back: int = 0
    history: list[Event] = []
    files: dict[Part, Annotated[str, Field(pattern=FILE_PATTERN)]] = {}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        mentioned = [slot for event in self.history for slot in event.slots]
        if len(self.slots) != len(self.counts) or not all(0 <= slot < len(self.slots) for slot in mentioned):
            raise ValueError("its classes do not add up")
        if not self.settings.keys() >= {"method", "backbone", "image_size", "memory", "readout"}:
            raise ValueError("its settings are incomplete")
        return self

    @property
    def classes(self) -> list[str]:
        return list(dict.fromkeys(name for name in self.slots if name is not None))

    @property
    def serials(self) -> list[int]:
        """By slot, a number that means the same class in every kept state."""
        return sorted(set(range(len(self.slots) + len(self.retired))) - set(self.retired))[: len(self.slots)]

    @property
    def rebuilds(self) -> int:
        return sum(event.action == "rebuild" for event in self.history)

    @property
    def identity(self) -> str:
        return hashlib.sha256(self.model_dump_json(include={"settings", "slots", "files"}).encode()).hexdigest()

    def first_slots(self) -> dict[str, int]:
        """By `name_key`: the slot that a class's new images go to."""
        return {name_key(name): slot for slot, name in reversed(list(enumerate(self.slots))) if name is not None}

    def slots_of(self, name: str) -> list[int]:
        return [slot for slot, each in enumerate(self.slots) if each is not None and name_key(each) == name_key(name)]

    def names_of(self, slots: list[int]) -> list[str]:
        return list(dict.fromkeys(name for slot in slots if (name := self.slots[slot]) is not None))


def licences_of(state: State) -> dict[str, str]:
    """Only a state that has none recorded imports timm to ask. A file of weights names no licence."""
    if state.licences is not None or state.weights or not state.settings.get("pretrained"):
        return state.licences or {}
    from twf.nn.backbones import licence

    return {name: found for name in [state.settings["backbone"]] if (found := licence(name))}
