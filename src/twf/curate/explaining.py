"""Why a model gives an answer: the stored photos that the image resembles, and where it looked."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from twf.curate.heatmap import heatmap
from twf.curate.picture import draw
from twf.data.decode import View
from twf.data.images import decode_chunks, public_id
from twf.data.read import read_unlabelled
from twf.errors import BadImagesError, DataError, SettingsError
from twf.learner import Learner
from twf.readouts.neighbours import main_block
from twf.runtime.files import StrPath, write_atomically
from twf.workspace import load


@dataclass(frozen=True)
class Neighbour:
    id: str
    path: str  # the name that it was learned under
    label: str
    similarity: float  # up to 1
    pixels: np.ndarray = field(repr=False, compare=False)


@dataclass(frozen=True)
class Explanation:
    path: str
    label: str
    probability: float
    novelty: float
    top: dict[str, float]
    neighbours: list[Neighbour]
    heatmap: np.ndarray = field(repr=False, compare=False)  # from 0 to 1, over `pixels`
    pixels: np.ndarray = field(repr=False, compare=False)  # as the model sees the image

    def picture(self) -> Image.Image:
        """The image, its heatmap and its neighbours, side by side."""
        return draw(self)

    def save(self, path: StrPath) -> None:
        """The picture, as PNG."""
        self.picture().save(content := io.BytesIO(), "PNG")
        write_atomically(Path(path).expanduser(), content.getvalue())

    def summary(self) -> dict[str, Any]:
        """For JSON."""
        return {
            **{key: getattr(self, key) for key in ("path", "label", "probability", "novelty")},
            "top": [{"label": label, "probability": chance} for label, chance in self.top.items()],
            "neighbours": [
                {key: value for key, value in vars(each).items() if key != "pixels"} for each in self.neighbours
            ],
            "heatmap": self.heatmap.astype(float).round(2).tolist(),
        }


def explain(model: Learner | StrPath, image: Any, *, neighbours: int = 6, top: int = 3) -> Explanation:
    """`model` is a learner or a model directory."""
    if neighbours < 0:
        raise SettingsError("`neighbours` must be 0 or more")
    learner, source = model if isinstance(model, Learner) else load(model), read_unlabelled(image)
    if source.count != 1:
        raise DataError(f"explain takes one image, not {source.count:,}")
    (((sample, pixels, problem),),) = decode_chunks(source, View.of(learner.model.settings))
    if pixels is None:
        raise BadImagesError([(sample.name, str(problem))], can_skip=False)
    row = learner.embedder().rows([pixels])
    (answer,) = learner.answers([sample.name], row, top=top)
    label, nearest = str(answer.label), _nearest(learner, row, neighbours)
    figures = (answer.probability or 0.0, answer.novelty or 0.0, answer.top)
    return Explanation(sample.name, label, *figures, nearest, heatmap(learner.model, pixels, label), pixels)


def _nearest(learner: Learner, row: torch.Tensor, most: int) -> list[Neighbour]:
    (images, rows), slots = learner.stored(), learner.model.knowledge.state.slots
    if not len(images):
        return []
    stored, own = (main_block(learner.embedder().blocks(each)) for each in (rows, row))
    centre = stored.mean(0) * (len(stored) > 1)
    similarities, best = functional.cosine_similarity(stored - centre, own - centre).topk(min(most, len(images)))
    found = images.select(best.numpy())
    columns = (found.ids.tolist(), found.names, found.labels, similarities.tolist(), found.pixels().numpy())
    return [
        Neighbour(public_id(key), name or public_id(key), str(slots[slot]), similarity, pixels)
        for key, name, slot, similarity, pixels in zip(*columns, strict=True)
    ]
