"""Everything that a learner knows, and its form as tensors."""

import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from twf.data.images import Images
from twf.errors import ModelError
from twf.model.knowledge import Knowledge, Parts
from twf.model.predictor import Predictor
from twf.model.state import Part, State, licences_of
from twf.nn.backbones import BackboneSpec, create_backbone, inner_size, load_weights, weights_digest
from twf.nn.bodies import MEASURED
from twf.nn.net import Net
from twf.nn.passes import Features
from twf.nn.state import restore, section
from twf.readouts import Readout
from twf.runtime.device import Runtime
from twf.runtime.progress import SILENT, Progress
from twf.settings import Settings


@dataclass
class Model:
    net: Net
    knowledge: Knowledge
    origins: dict[Path, str] = field(default_factory=dict)  # by directory, the state last read or written there
    predicts_only: bool = False
    _fast_nets: dict[torch.dtype, Net] = field(default_factory=dict)

    @classmethod
    def create(
        cls, values: dict[str, Any], readout: type[Readout], backbone: BackboneSpec, weights: Path | None, sibling: bool
    ) -> "Model":
        settings = Settings.among(values)
        state = State(settings=values, weights=weights_digest(weights) if weights else None)
        state.licences = licences_of(state)
        knowledge = Knowledge.unpack(state, readout, {})
        torch.manual_seed(settings.seed)
        network = create_backbone(backbone, inner_size(settings), settings.pretrained and not weights)
        if weights is not None:
            load_weights(network, weights)
        sibling |= any(name.startswith("sibling.") for name in knowledge.readout.blocks)
        return cls(Net(network, settings, sibling), knowledge)

    @classmethod
    def unpack(cls, state: State, parts: Parts, readout: type[Readout], backbone: BackboneSpec) -> "Model":
        state.licences = licences_of(state)
        settings, head = Settings.among(state.settings), section(parts["readout"], "head")
        network = create_backbone(backbone, inner_size(settings), pretrained=False, blank=True)
        sibling, measure = bool(section(parts["frozen"], "sibling")), f"student.{MEASURED}" in parts["student"]
        net = Net(network, settings, sibling, measure)
        for arguments in state.adaptations:
            net.adapt(**arguments)
        restore(net, parts["frozen"] | parts["student"] | {f"head.{name}": value for name, value in head.items()})
        return cls(net, Knowledge.unpack(state, readout, parts), predicts_only="training" not in parts)

    def tensors(self) -> Parts:
        parts: Parts = {"frozen": {}, "student": {}, **self.knowledge.tensors()}
        homes: dict[str, Part] = {"student": "student", "head": "readout"}
        for name, value in self.net.state_dict().items():
            parts[homes.get(name.partition(".")[0], "frozen")][name] = value
        return parts

    @property
    def settings(self) -> Settings:
        return Settings.among(self.knowledge.state.settings)

    @property
    def blocks(self) -> list[str]:
        """Those of the readout's blocks that this network has."""
        names = self.knowledge.readout.blocks
        return [name for name in names if self.net.block_width(name) or name.endswith(".logits")]

    def fork(self) -> "Model":
        """A copy that an update may change or abandon."""
        return Model(self.net.fork(), self.knowledge.fork(), dict(self.origins))

    def fast_net(self, dtype: torch.dtype) -> Net:
        """Made once, so only for a model that has finished training."""
        if dtype not in self._fast_nets:
            self._fast_nets[dtype] = self.net.accelerated(dtype)
        return self._fast_nets[dtype]

    def features(self, runtime: Runtime, progress: Progress = SILENT, reused: bool = False) -> Features:
        """The readout's blocks for any images, starting from those that are stored exactly."""
        features = Features(self.fast_net(runtime.dtype), self.blocks, runtime, progress, reused)
        features.recall(self.knowledge.features)
        return features

    def stored_features(self, runtime: Runtime, progress: Progress = SILENT) -> tuple[Images, Tensor]:
        """`Knowledge.images`, and `Features.joined` for them. Beyond the witnesses and the holdout, rows are estimates.

        Only images that have neither go through the network.
        """
        if self.predicts_only:
            raise ModelError("this learner was loaded with `predict_only=True`")
        images = self.knowledge.images()
        return images, self.knowledge.estimated(images, self.features(runtime, progress))

    def predictor(self, dtype: torch.dtype) -> Predictor:
        return Predictor(self.fast_net(dtype), self.blocks, self.knowledge.readout, self.knowledge.state.slots, dtype)

    def module(self) -> Predictor:
        """Independent of this model, in float32 on the CPU."""
        module = copy.deepcopy(self.predictor(torch.float32)).cpu()
        if not any(name.startswith("sibling.") for name in self.blocks):
            module.net.sibling = None
        return module
