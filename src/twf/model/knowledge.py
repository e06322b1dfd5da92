"""All of a model but its network: the parts that name classes and hold images."""

import copy
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from twf.data.images import Images
from twf.data.memory import Memory
from twf.model.state import Part, State
from twf.nn.passes import Features
from twf.nn.state import prefixed, restore, section
from twf.readouts import Readout

Parts = dict[Part, dict[str, Tensor]]


def erased_head(head: Mapping[str, Tensor], slots: list[str | None]) -> dict[str, Tensor]:
    """The head among these tensors, without the forgotten classes. A fitted head's row is close to its class's mean."""
    head = {name: head[name] for name in ("head.weight", "head.bias")}
    gone, kept = ([slot for slot, name in enumerate(slots) if (name is None) == lost] for lost in (True, False))
    weight = head["head.weight"]
    # Its rows also add up to nothing, which would give the missing one away. A common shift changes no probability.
    telling = weight[gone + kept].sum(0).norm() < weight[gone].sum(0).norm() / 2
    for rows in head.values():
        rows[gone] = 0
        rows[kept] -= rows[kept].mean(0) if telling else 0
    return head


def _as_columns(rows: dict[int, Tensor]) -> dict[str, Tensor]:
    return {"id": torch.tensor(list(rows)), "values": torch.stack(list(rows.values()))} if rows else {}


def _by_id(columns: Mapping[str, Tensor]) -> dict[int, Tensor]:
    return dict(zip(columns["id"].tolist(), columns["values"], strict=True)) if columns else {}


@dataclass
class Knowledge:
    state: State
    readout: Readout
    memory: Memory
    holdout: Memory
    ledger: Tensor = field(default_factory=lambda: torch.empty(0, 2, dtype=torch.int64))  # (id, slot) of each image
    sources: dict[int, str] = field(default_factory=dict)  # by id, the name that each stored image came under
    features: dict[int, Tensor] = field(default_factory=dict)  # by id, as the present network gives them
    carried: dict[int, Tensor] = field(default_factory=dict)  # by id, estimates of `Features.joined` for the others
    # By id: a label's likelier slot, and the chance that it is wrong. Training hides a wrong label from later audits.
    doubts: dict[int, Tensor] = field(default_factory=dict)
    method_state: Mapping[str, Tensor] = field(default_factory=dict)

    @classmethod
    def unpack(cls, state: State, kind: type[Readout], parts: Parts) -> "Knowledge":
        """With no parts, the result is blank; with the readout alone, it can only predict."""
        size, compressed = state.settings["image_size"], bool(state.settings.get("stored_quality"))
        memory, holdout = (Memory.empty(size, compressed) for _ in range(2))
        knowledge = cls(state, kind(kind.Config.among(state.settings)), memory, holdout)
        if "readout" in parts:
            restore(knowledge.readout, section(parts["readout"], "readout"))
        if "training" in parts:
            training, images = parts["training"], parts["images"]
            knowledge.readout.sums, knowledge.method_state = section(training, "readout"), section(training, "method")
            knowledge.ledger, knowledge.holdout = training["ledger"], Memory.unpack(section(images, "holdout"), size)
            knowledge.memory = Memory.unpack(section(images, "memory"), size, state.offered)
            knowledge.sources = dict(json.loads(images["sources"].numpy().tobytes()))
            knowledge.features, knowledge.carried = (_by_id(section(images, name)) for name in ("features", "carried"))
            knowledge.doubts = _by_id(section(images, "doubts"))
        return knowledge

    def tensors(self) -> Parts:
        sources = torch.frombuffer(bytearray(json.dumps(list(self.sources.items())).encode()), dtype=torch.uint8)
        columns = prefixed(memory=self.memory.tensors(), holdout=self.holdout.tensors())
        columns |= prefixed(features=_as_columns(self.features), carried=_as_columns(self.carried))
        columns |= prefixed(doubts=_as_columns(self.doubts))
        return {
            "readout": prefixed(readout=self.readout.state_dict()),
            "training": {"ledger": self.ledger, **prefixed(readout=self.readout.sums, method=self.method_state)},
            "images": {"sources": sources, **columns},
        }

    def fork(self) -> "Knowledge":
        """It shares the tensors that updates only ever replace."""
        memory, holdout = self.memory.fork(), self.holdout.fork()
        state, readout = self.state.model_copy(deep=True), copy.deepcopy(self.readout)
        return replace(self, state=state, readout=readout, memory=memory, holdout=holdout, sources=dict(self.sources))

    def stored(self) -> Tensor:
        """The id and slot of each image that is held."""
        return torch.cat([torch.stack([rows["id"], rows["label"]], 1) for rows in (self.memory, self.holdout)])

    def images(self) -> Images:
        """The memory and then the holdout, with their source names. Labels are slots."""
        images = self.memory.images().join(self.holdout.images())
        return replace(images, names=np.array([self.sources.get(key, "") for key in images.ids.tolist()], object))

    def witnesses(self) -> Images:
        """The stored images that show an update what it does to the old classes."""
        return self.memory.witnesses(self.state.settings["seed"], self.readout.pins.ids)

    def estimated(self, stored: Images, features: Features) -> Tensor:
        """`features.joined(stored)`, but with the carried rows where there are any."""
        carried = np.isin(stored.ids, list(self.carried))
        exact = features.joined(stored.select(~carried))
        rows = exact.new_empty(len(stored), exact.shape[1])
        rows[torch.from_numpy(~carried)] = exact
        if carried.any():
            halved = torch.stack([self.carried[key] for key in stored.ids[carried].tolist()])
            rows[torch.from_numpy(carried)] = halved.float()
        return rows

    def recount(self) -> None:
        """Bring the description up to date."""
        state = self.state
        state.counts = torch.bincount(self.ledger[:, 1], minlength=len(state.slots)).tolist()
        state.offered, state.stored, state.held_back = self.memory.offered, len(self.memory), len(self.holdout)
        held = self.stored()[:, 0].tolist()
        self.sources = {key: self.sources[key] for key in held if key in self.sources}
        self.features = {key: self.features[key].clone() for key in held if key in self.features}
        self.carried = {key: self.carried[key] for key in held if key in self.carried}
        self.doubts = {key: self.doubts[key] for key in held if key in self.doubts}

    def drop_stored(self, column: str, values: list[int]) -> None:
        """Remove stored images by `id` or by `label`, and their pins."""
        doomed, pins = torch.tensor(values, dtype=torch.int64), self.readout.pins
        for rows in (self.memory, self.holdout):
            rows.keep(~torch.isin(rows[column], doomed).numpy())
        self.readout.pin(pins.select(~torch.isin(pins.ids if column == "id" else pins.slots, doomed)))

    def drop_classes(self, slots: list[int]) -> None:
        if slots := [slot for slot in slots if slot < len(self.state.slots)]:
            self.drop_stored("label", slots)
            self.ledger = self.ledger[~torch.isin(self.ledger[:, 1], torch.tensor(slots))]
            self.readout.erase(slots)
            for slot in slots:
                self.state.slots[slot] = None
