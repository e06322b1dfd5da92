"""A learner as a scikit-learn estimator."""

import contextlib
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from twf.data.frames import frame_images, is_frame, listed
from twf.data.names import clean_name, first_few, name_key
from twf.data.opening import is_file
from twf.data.read import one_for_each
from twf.errors import DataError, SettingsError
from twf.learner import Learner
from twf.methods import MethodSpec
from twf.nn.backbones import BackboneSpec
from twf.runtime.files import StrPath

NOT_SETTINGS = ("method", "backbone", "weights", "device", "precision")


class Classifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Takes `Learner`'s arguments and settings; None leaves the default. `X` has one image for each row.

    Once fitted, `learner_` is the `Learner`, and `names_` gives the name under which it knows each of `classes_`.
    """

    def __init__(
        self,
        method: MethodSpec | None = None,
        backbone: BackboneSpec | None = None,
        weights: StrPath | None = None,
        *,
        image_size: int | None = None,
        memory: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        lr: float | None = None,
        seed: int | None = None,
        device: str = "auto",
        precision: str = "auto",
        **settings: Any,
    ) -> None:
        self.method, self.backbone, self.weights = method, backbone, weights
        self.image_size, self.memory, self.epochs, self.batch_size = image_size, memory, epochs, batch_size
        self.lr, self.seed, self.device, self.precision = lr, seed, device, precision
        self.set_params(**settings)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {key: value for key, value in sorted(vars(self).items()) if key == key.strip("_")}

    def set_params(self, **params: Any) -> Self:
        """Which settings exist depends on the method, so `fit` is what refuses an unknown one."""
        if strangers := [key for key in params if key != key.strip("_") or hasattr(type(self), key)]:
            raise SettingsError(f"there is no setting '{strangers[0]}'")
        for key, value in params.items():
            setattr(self, key, value)
        return self

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from the pretrained network, forgetting any earlier fit."""
        return self._learn(Learner(**self.get_params()), {}, X, y, None)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """One more update. It may bring new classes, so `classes` is optional; those not met yet get probability 0."""
        settings = self.get_params()
        if not hasattr(self, "learner_"):
            return self._learn(Learner(**settings), {}, X, y, classes)
        if changed := [key for key in NOT_SETTINGS if settings.pop(key) != self._fitted_with[key]]:
            raise SettingsError(f"`{changed[0]}` has changed since the first update; to start anew, call fit")
        self.learner_.configure(**settings)
        return self._learn(self.learner_, self.names_, X, y, classes)

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`."""
        check_is_fitted(self)
        answers = self.learner_.predict(one_for_each(_images(X)), top=len(self.learner_.classes))
        rows = [[top.get(name, 0.0) for name in self.names_.values()] for top in (each.top for each in answers)]
        chances = np.reshape(rows, (len(rows), len(self.names_)))
        return chances / chances.sum(1, keepdims=True)  # float32's sums are too far from 1 for log_loss

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def transform(self, X: Any) -> np.ndarray:
        """The rows of `Learner.embed`."""
        check_is_fitted(self)
        return self.learner_.embed(one_for_each(_images(X)))

    def _learn(self, learner: Learner, names: dict[Any, str], X: Any, y: Any, classes: Any) -> Self:
        labels, declared = _labels(y), [] if classes is None else _labels(classes)
        if classes is not None and (strangers := set(labels) - set(declared)):
            raise DataError(f"`classes` lacks these labels: {first_few(set(map(str, strangers)))}")
        names = _named(names, [*declared, *labels])
        learner.learn(_images(X), [names[label] for label in labels])
        self.learner_, self.names_, self._fitted_with = learner, names, self.get_params()
        # One array of mixed types would turn them all into text, and one of tuples would gain a dimension.
        plain = all(map(np.isscalar, names)) and len({np.asarray(label).dtype.kind for label in names}) == 1
        self.classes_ = np.array(list(names)) if plain else np.fromiter(names, object)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """What a model directory holds, without the learner's fast copies and whatever ties it to a device."""
        state = dict(super().__getstate__())
        if learner := state.pop("learner_", None):
            model = learner.model
            parts = {part: {key: each.cpu() for key, each in held.items()} for part, held in model.tensors().items()}
            state["_model"] = model.knowledge.state, parts, model.origins
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        model = state.pop("_model", None)
        super().__setstate__(state)
        if model:
            description, parts, origins = model
            self.learner_ = Learner.restore(description, parts, **self._fitted_with | {"weights": None})
            self.learner_.model.origins = origins


def _images(X: Any) -> Any:
    if is_frame(X):
        return frame_images(X)
    if is_file(X) or not hasattr(X, "__len__"):
        raise DataError(f"give a sequence of images, one for each row, not {type(X).__name__}")
    if isinstance(X, np.ndarray) and X.shape[1:] == (1,):  # a column of paths, as a ColumnTransformer leaves it
        return X[:, 0]
    return listed(X)


def _labels(y: Any) -> list[Any]:
    y = listed(y)
    if isinstance(y, str) or not isinstance(y, Iterable):
        raise DataError(f"give a sequence of labels, not {type(y).__name__}")
    if hasattr(y, "shape"):
        y = np.asarray(y)
        if y.shape[1:] not in ((), (1,)):
            raise DataError(f"an image takes one label, but the labels have the shape {y.shape}")
        y = y.ravel()
    labels = list(y)
    for row, label in enumerate(labels):
        if label is None or label != label:
            raise DataError(f"row {row} has no label")
    return labels


def _named(names: dict[Any, str], labels: list[Any]) -> dict[Any, str]:
    """`names`, extended to `labels` and sorted. Labels stay apart where twf would take their text for one class."""
    names, taken = dict(names), set(map(name_key, names.values()))
    for label in labels:
        if label not in names:
            name = clean_name(ascii(str(label)))
            with contextlib.suppress(DataError):
                name = clean_name(str(label))
            while name_key(name) in taken:
                name = f"{name} ({len(names)})"
            names[label] = name
            taken.add(name_key(name))
    with contextlib.suppress(TypeError):  # labels that have no order stay as they were met
        names = {label: names[label] for label in sorted(names)}
    return names
