"""Linear discriminant analysis over several blocks of features, with statistics that follow the student's drift."""

from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from twf.data.images import Images
from twf.nn.net import Blocks
from twf.readouts.base import Lesson, Readout
from twf.readouts.calibration import Evidence
from twf.readouts.pins import Pins
from twf.readouts.statistics import Discriminant, Statistics, novelty
from twf.settings import SLASHED, Options, Positive, Share

MOST_PROBES = 4096  # of new images, and of stored ones; more are streamed
BLOCKS = "student.previous/student.features/sibling.previous/sibling.features/sibling.sidedness"


class Gaussian(Readout):
    class Config(Options):
        blocks: Annotated[tuple[str, ...], SLASHED, Field(min_length=1)] = tuple(BLOCKS.split("/"))
        shrinkage: Share = 0.2
        drift_ridge: Positive = 0.3

    fixed = ("blocks",)
    reads_all = takes_pins = True
    whiten: Tensor
    means: Tensor
    sharpness: Tensor
    pin_points: Tensor
    pin_slots: Tensor

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.blocks = sorted(config.blocks, key=lambda name: not name.startswith("student."))
        for name in (*Discriminant._fields, "sharpness"):
            self.register_buffer(name, torch.empty(0))
        for name, blank in _no_pins().items():
            self.register_buffer(name, blank)
        self.register_load_state_dict_pre_hook(_default_to_no_pins)

    def forward(self, blocks: Blocks, known: Tensor) -> tuple[Tensor, Tensor]:
        distances, to_pins = self._distances(blocks)
        if len(self.pin_slots):
            # Two photos of a class are twice as far from each other as from its mean, so a pin takes only its like.
            distances = distances.scatter_reduce(1, self.pin_slots.expand_as(to_pins), to_pins, "amin")
        return -self.sharpness * distances[:, :-1], novelty(distances, known)

    def _distances(self, blocks: Blocks) -> tuple[Tensor, Tensor]:
        """To the means, and to the pins. Those are kept uncentred, so that they cannot give an erased mean away."""
        pins = len(self.pin_slots)
        points = torch.cat([self.pin_points + self.means[-1], self.means]) if pins else self.means
        distances = Discriminant(self.whiten, points).distances(_joined(blocks))
        return distances[:, pins:], distances[:, :pins]

    def taken_by_pins(self, blocks: Blocks) -> Tensor:
        to_means, to_pins = self._distances(blocks)
        return to_pins < to_means[:, :-1][:, self.sums["counts"] > 0].amin(1, keepdim=True)

    def pin(self, pins: Pins) -> None:
        super().pin(pins)
        self.pin_slots = pins.slots.clone()
        self.pin_points = pins.features @ self.whiten if len(pins.ids) else torch.empty(0)

    def learn(self, lesson: Lesson) -> None:
        config, sums = self.config, self.sums
        order = np.argsort(lesson.fresh.ids, kind="stable")
        sample, rest = lesson.fresh.select(order[:MOST_PROBES]), lesson.fresh.select(np.sort(order[MOST_PROBES:]))
        widths = {name: block.shape[1] for name, block in lesson.features(sample).items()}
        statistics, evidence = Statistics.empty(widths), Evidence.none()
        if sums:
            statistics = Statistics(sums["means"], sums["counts"], sums["scatter"], widths)
            evidence = Evidence(sums["losses"], sums["threshold"])
        statistics = statistics.grown(lesson.classes)

        def labelled(images: Images) -> tuple[Tensor, Tensor]:
            return _joined(lesson.features(images)), torch.from_numpy(images.labels)

        if lesson.typical:
            unmoved = _joined(lesson.before(sample))
            evidence = evidence.extended(statistics, unmoved, torch.from_numpy(sample.labels), config.shrinkage)
        probes = sample.join(lesson.witnesses.select(np.argsort(lesson.witnesses.ids, kind="stable")[:MOST_PROBES]))
        if lesson.moved and statistics.counts.any() and len(probes):
            moving = sum(width for name, width in widths.items() if name.startswith("student."))
            after, shown = labelled(probes)
            statistics = statistics.drifted(
                _joined(lesson.before(probes)), after[:, :moving], shown, config.drift_ridge
            )
        for part in (sample, *(rest.select(slice(at, at + MOST_PROBES)) for at in range(0, len(rest), MOST_PROBES))):
            statistics = statistics.added(*labelled(part))
        if len(lesson.revoked):
            statistics = statistics.removed(*labelled(lesson.revoked))

        self.sums = {name: getattr(statistics, name) for name in ("means", "counts", "scatter")} | evidence._asdict()
        self.whiten, self.means = statistics.discriminant(config.shrinkage)
        self.sharpness, self.max_novelty = evidence.sharpness, evidence.max_novelty

    def erase(self, slots: list[int]) -> None:
        self.sums["means"][slots], self.sums["counts"][slots] = 0, 0
        self.means = Discriminant(self.whiten, self.means).centred_on(self.sums["counts"] > 0).means


def _no_pins() -> dict[str, Tensor]:
    return {"pin_points": torch.empty(0), "pin_slots": torch.empty(0, dtype=torch.int64)}


def _default_to_no_pins(_module: Readout, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Format 1 has none."""
    for name, blank in _no_pins().items():
        state.setdefault(prefix + name, blank)


def _joined(blocks: Blocks) -> Tensor:
    return torch.cat(list(blocks.values()), 1)
