"""The public face: learn, predict, evaluate, save and load."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from twf.data.decode import View
from twf.data.images import Images, collect
from twf.data.read import read_labelled, read_unlabelled
from twf.data.sizes import has_small_images
from twf.data.source import Source
from twf.engine.checkpoint import Checkpoint
from twf.errors import BadImagesError, ModelError, SettingsError
from twf.inference.embed import Embedder
from twf.inference.predict import Inference
from twf.methods import MethodSpec
from twf.model.knowledge import Parts
from twf.model.model import Model
from twf.model.predictor import Predictor
from twf.model.state import State
from twf.nn.backbones import BackboneSpec, backbone_name, weights_digest
from twf.results import Evaluation, Prediction, Update
from twf.runtime.device import choose_runtime
from twf.runtime.files import StrPath
from twf.runtime.licences import described
from twf.runtime.plugins import trusted
from twf.runtime.progress import SILENT, Progress
from twf.runtime.ranks import ALONE, Ranks
from twf.update.recipe import Recipe, first_recipe, later_recipe, refuse_change, stored_readout
from twf.update.updater import Updater
from twf.workspace import Workspace


class Learner:
    """An image classifier that learns new classes without forgetting the old.

    `settings` are those of the manual's settings page, such as `image_size`, `memory`, `epochs` and `seed`.
    """

    def __init__(
        self,
        method: MethodSpec | None = None,
        backbone: BackboneSpec | None = None,
        weights: StrPath | None = None,
        *,
        device: str = "auto",
        precision: str = "auto",
        progress: Progress = SILENT,
        ranks: Ranks = ALONE,
        **settings: Any,
    ) -> None:
        self.runtime, self.progress = choose_runtime(device, precision, ranks), progress
        self._method, self._backbone = method, backbone
        self._weights = None if weights is None else Path(weights).expanduser()
        self._options = _given(settings)
        self._model: Model | None = None
        self._blank: Model | None = None  # for features before the first update
        self._predictor: Predictor | None = None
        self.recipe()  # bad settings are refused at once

    @classmethod
    def restore(
        cls,
        state: State,
        parts: Parts,
        method: MethodSpec | None = None,
        backbone: BackboneSpec | None = None,
        weights: StrPath | None = None,
        **settings: Any,
    ) -> "Learner":
        """A learner that goes on from a stored state. Arguments that contradict it are refused."""
        learner = cls(
            **{key: settings.pop(key) for key in ("device", "precision", "progress", "ranks") & settings.keys()}
        )
        stored, settings = state.settings, _given(settings)
        if backbone is not None:
            refuse_change("backbone", stored["backbone"], backbone_name(backbone))
        backbone = trusted(
            "backbone", stored["backbone"], stored["backbone"] if isinstance(backbone, str) else backbone
        )
        readout = stored_readout(stored, settings.get("readout"))
        if weights is not None and weights_digest(Path(weights).expanduser()) != state.weights:
            raise SettingsError(f"this model started from other weights than {weights}; for those, start a new model")
        with learner.runtime.own_randomness():
            learner._model = Model.unpack(state, parts, readout, backbone)
        learner._model.net.place(learner.runtime.device)
        learner._method, learner._options = method, settings
        if method is not None or settings.keys() - {"readout"}:
            learner.recipe()
        return learner

    def recipe(self, small_images: Callable[[], bool] = bool) -> Recipe:
        """The method and the full settings of the next update. The first one's image size may follow its images."""
        if self._model is None:
            return first_recipe(self._method, self._backbone, self._weights is not None, self._options, small_images)
        return later_recipe(self._model.knowledge.state.settings, self._method, self._options)

    def configure(self, **settings: Any) -> None:
        """Change settings for the updates to come. Those that the first update fixed are refused."""
        earlier, self._options = self._options, self._options | _given(settings)
        try:
            self.recipe()
        except SettingsError:
            self._options = earlier
            raise
        self._blank = None

    @property
    def model(self) -> Model:
        if self._model is None:
            raise ModelError("this learner has not learned anything yet")
        return self._model

    @property
    def classes(self) -> list[str]:
        return self._model.knowledge.state.classes if self._model else []

    @property
    def updates(self) -> int:
        return self._model.knowledge.state.updates if self._model else 0

    @property
    def image_size(self) -> int:
        return (self._model or self.recipe()).settings.image_size

    @property
    def max_novelty(self) -> float:
        """The novelty above which `unknown=True` answers "none of these"."""
        return float(self.model.knowledge.readout.max_novelty)

    def learn(
        self,
        data: Any,
        labels: Any = None,
        *,
        validation: Any = None,
        max_drop: float | None = None,
        skip_bad: bool = False,
        resume_file: StrPath | None = None,
    ) -> Update:
        """Learn from a folder, zip, manifest or Parquet file, a Dataset, or images with `labels`.

        If this raises, the learner is unchanged. `max_drop` is the most points of accuracy that old classes may lose.
        With a `resume_file`, an interrupted call with the same data and settings goes on from its last epoch.
        """
        self._refuse_if_partial()
        if max_drop is not None and not max_drop >= 0:
            raise SettingsError("`max_drop` must be 0 or more points")
        if isinstance(data, Images):
            recipe, images = self.recipe(), data
        else:
            source = read_labelled(data, "train", labels).rereadable()
            recipe = self.recipe(partial(has_small_images, source))
            images = self._decoded(source, recipe, skip_bad)
        if images.pixel_range is not None:  # the first deep images decide it, and the model remembers
            recipe = replace(recipe, settings=recipe.settings.model_copy(update={"pixel_range": images.pixel_range}))
        checks = None if validation is None else self._decoded(read_labelled(validation, "val"), recipe, skip_bad)
        with self.runtime.own_randomness():
            model = self._model or self._create(recipe)
            checkpoint = Checkpoint(
                Path(resume_file) if resume_file else None, self._key(model, recipe, images, checks)
            )
            self._model, update = Updater(recipe, self.runtime, self.progress, checkpoint).run(
                model, images, checks, max_drop
            )
        self._predictor = self._blank = None
        return update

    def predict(
        self, images: Any, *, top: int = 1, unknown: bool | float = False, skip_bad: bool = False
    ) -> list[Prediction]:
        """Classify one image or many: paths, folders, PIL images, arrays or a Dataset.

        With `unknown`, an image whose novelty is above `max_novelty`, or above the number given, gets the label None.
        With `skip_bad`, an unreadable image gets an `error` instead of raising one.
        """
        predictions = list(self.predictions(images, top=top, unknown=unknown))
        if not skip_bad and (problems := [(each.path, each.error) for each in predictions if each.error]):
            raise BadImagesError(problems)
        return predictions

    def predictions(self, images: Any, *, top: int = 1, unknown: bool | float = False) -> Iterator[Prediction]:
        """`predict` as a stream. Unreadable images come with an `error`."""
        limit = self._limit(top, unknown)
        return self._inference().predict(read_unlabelled(images), top, limit)

    def embed(self, images: Any) -> np.ndarray:
        """A float32 row for each image: the features that the model classifies, or at first the pretrained ones."""
        met, rows = self.embedder().gather(read_unlabelled(images))
        if problems := [(name, problem) for name, problem in met if problem is not None]:
            raise BadImagesError(problems, can_skip=False)
        return rows

    def embedder(self) -> Embedder:
        if self._model is None and self._blank is None:
            with self.runtime.own_randomness():
                self._blank = self._create(self.recipe())
        return Embedder.of(self._blank or self.model, self.runtime, self.progress)

    def answers(
        self, paths: Sequence[str], rows: np.ndarray | Tensor, *, top: int = 1, unknown: bool | float = False
    ) -> Iterator[Prediction]:
        """`predictions`, from the rows of `embed`."""
        limit = self._limit(top, unknown)
        return self._inference().answers(paths, self.embedder().blocks(torch.as_tensor(rows)), top, limit)

    def stored(self) -> tuple[Images, Tensor]:
        """The stored and held-back images, labelled by slot, with their rows of `embed`."""
        return self.model.stored_features(self.runtime, self.progress)

    def evaluate(self, data: Any, labels: Any = None, *, skip_bad: bool = False) -> Evaluation:
        """Score labelled images, in any form that `learn` takes. Classes are matched by name."""
        return self._inference().evaluate(read_labelled(data, "test", labels), skip_bad)

    def module(self) -> Predictor:
        """An independent float32 `nn.Module` on the CPU: uint8 N×H×W×3 in, probabilities and novelty out."""
        return self.model.module()

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the model directory atomically. The state that was there stays, for `twf.rollback`.

        A directory that holds another model, or updates that this learner lacks, is refused unless `overwrite`.
        """
        self._refuse_if_partial()
        if self.runtime.ranks.leads:
            Workspace(path).commit(self.model, overwrite)

    def _create(self, recipe: Recipe) -> Model:
        model = recipe.create(self._backbone, self._weights)
        model.net.place(self.runtime.device)
        for line in described(model.knowledge.state.licences or {}):
            self.progress.note(line)
        return model

    def _limit(self, top: int, unknown: bool | float) -> float | None:
        if top < 1:
            raise SettingsError("`top` must be 1 or more")
        return None if unknown is False else self.max_novelty if unknown is True else unknown

    def _inference(self) -> Inference:
        if self._predictor is None:
            self._predictor = self.model.predictor(self.runtime.dtype)
        return Inference(self._predictor, View.of(self.model.settings), self.progress)

    def _decoded(self, source: Source, recipe: Recipe, skip_bad: bool) -> Images:
        return collect(source, View.of(recipe.settings), skip_bad, self.progress, self.runtime.ranks)

    def _refuse_if_partial(self) -> None:
        if self._model and self._model.predicts_only:
            raise ModelError("this learner was loaded with `predict_only=True`")

    def _key(self, model: Model, recipe: Recipe, images: Images, checks: Images | None) -> str:
        state = model.knowledge.state
        context = [state.model_dump_json(), recipe.values, images.classes, checks is None, self.runtime.precision]
        return hashlib.sha256(json.dumps(context).encode() + images.ids.tobytes() + images.labels.tobytes()).hexdigest()


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}
