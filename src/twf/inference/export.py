"""A model as one ONNX file, checked against ONNX Runtime before it is written."""

import contextlib
import json
import logging
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from twf.data.decode import View, decode, resize_rule
from twf.data.images import decode_chunks, settle_problems
from twf.data.memory import balanced_choice
from twf.data.read import read_unlabelled
from twf.data.source import Source
from twf.errors import SettingsError, TwfError, require
from twf.model.predictor import Predictor
from twf.runtime.files import StrPath, write_atomically
from twf.runtime.licences import described

if TYPE_CHECKING:
    from twf.learner import Learner

TOLERANCE = 2e-3
MOST_IMAGES = 128  # that an 8-bit file is tried on
# It is refused if it moves more than this share of the probability, or novelty by more than this, on average.
MOST_MOVED = 0.05
MOST_SHIFT = 0.05


class Answers(NamedTuple):
    probabilities: np.ndarray
    novelty: np.ndarray


class Exported(NamedTuple):
    difference: float  # the largest between the file's outputs and the model's
    agreement: float  # the share of the images on which they name the same class
    images: int  # without `int8`, these are noise
    max_novelty: float
    bytes: int


def export(learner: "Learner", path: StrPath, *, int8: bool = False, sample: Any = None) -> float:
    """Write `learner` as ONNX; return the largest difference between ONNX Runtime's outputs and torch's.

    An `int8` file is checked, and its novelty threshold refitted, on the model's stored images or on `sample`:
    typical images, in any form that `predict` takes.
    """
    return write_onnx(learner, path, int8, sample).difference


def write_onnx(learner: "Learner", path: StrPath, int8: bool, sample: Any) -> Exported:
    runtime, _ = require("onnxruntime", "export"), require("onnxscript", "export")
    from twf.inference.graphs import build_graph, with_resizing

    if sample is not None and not int8:
        raise SettingsError("`sample` serves only `int8=True`")
    module, view = learner.module(), View.of(learner.model.settings)
    pixels = _noise(view) if not int8 else _stored(learner) if sample is None else _sampled(learner, sample, view)
    with _quiet():
        core = build_graph(module, view, int8)
    uncut = view._replace(framing="centre") if view.framing == "crop" else view  # `pixels` are cropped already
    tried = with_resizing(core, uncut).SerializeToString()
    session = runtime.InferenceSession(tried, providers=["CPUExecutionProvider"])
    with learner.progress.task("Checking the file", len(pixels)) as advance:
        got, wanted = _compare(session, module, pixels, advance)

    difference = float(np.max([np.abs(ours - theirs).max() for ours, theirs in zip(got, wanted, strict=True)]))
    agreement = float((got.probabilities.argmax(1) == wanted.probabilities.argmax(1)).mean())
    max_novelty = learner.max_novelty
    if int8:
        _refuse_damage(got, wanted, agreement)
        max_novelty = refitted(max_novelty, wanted.novelty, got.novelty)
    elif not difference <= TOLERANCE:
        raise TwfError(f"ONNX Runtime's outputs differ from the model's by {difference:.2g}; nothing was written")
    about = {
        "classes": json.dumps(module.classes, ensure_ascii=False),
        "image_size": str(view.size),
        "resize": resize_rule(view),
        "decoding": view.decoding,
        "precision": "int8" if int8 else "float32",
        "licence": "; ".join(described(learner.model.knowledge.state.licences or {})),
        "max_novelty": str(max_novelty),
    }
    graph = with_resizing(core, view)
    for key, value in about.items():
        graph.metadata_props.add(key=key, value=value)
    write_atomically(Path(path).expanduser(), content := graph.SerializeToString())
    return Exported(difference, agreement, len(pixels), max_novelty, len(content))


def refitted(threshold: float, before: np.ndarray, after: np.ndarray) -> float:
    """The model has learned its stored images, so a quantile of their novelty would be far too low.

    Rounding adds about the same to every distance, which shrinks 1 − novelty by a factor. The threshold follows the
    images that lie nearest to it.
    """
    near = np.argsort(np.abs(before - threshold))[: len(before) // 4 + 1]
    familiar = np.maximum(1 - np.stack([before, after])[:, near], 1e-6)
    return float(1 - (1 - threshold) * np.median(familiar[1] / familiar[0]))


def _noise(view: View) -> np.ndarray:
    rng = np.random.default_rng(0)
    return np.stack([decode(rng.integers(0, 256, (side, side, 3), np.uint8), view) for side in range(5, 40, 5)])


def _stored(learner: "Learner") -> np.ndarray:
    """Classes take turns, and give their held-back images first: those are most like the ones to come."""
    knowledge = learner.model.knowledge
    images = knowledge.holdout.images().join(knowledge.memory.images())
    if not len(images):
        lack = "was loaded with `predict_only=True`" if learner.model.predicts_only else "stores no images"
        raise SettingsError(f"`int8=True` needs images to check the file on, and this model {lack}; give `sample`")
    return images.pixels(balanced_choice(images.labels, np.arange(len(images)), MOST_IMAGES)).numpy()


def _sampled(learner: "Learner", sample: Any, view: View) -> np.ndarray:
    source = read_unlabelled(sample)
    spread = set(np.linspace(0, source.count - 1, MOST_IMAGES).round().tolist())
    chosen = Source.of([each for index, each in enumerate(source.samples) if index in spread])
    decoded = [each for chunk in decode_chunks(chosen, view) for each in chunk]
    pixels = [each.pixels for each in decoded if each.pixels is not None]
    problems = [(each.sample.name, each.problem) for each in decoded if each.problem]
    settle_problems(problems, len(pixels), True, learner.progress)
    return np.stack(pixels)


def _compare(session: Any, module: Predictor, pixels: np.ndarray, advance: Callable[[int], None]) -> list[Answers]:
    """The file's answers and the model's, for a batch of one image and for larger ones."""
    got, wanted = [], []
    for batch in np.split(pixels, range(1, len(pixels), 8)):
        got.append(session.run(None, {"images": batch}))
        with torch.no_grad():
            wanted.append([each.numpy() for each in module(torch.from_numpy(batch))])
        advance(len(batch))
    return [Answers(*map(np.concatenate, zip(*batches, strict=True))) for batches in (got, wanted)]


def _refuse_damage(got: Answers, wanted: Answers, agreement: float) -> None:
    """Changed answers alone would blame the file for images that the model finds a toss-up."""
    moved = np.abs(got.probabilities - wanted.probabilities).sum(1).mean() / 2
    shift = np.abs(got.novelty - wanted.novelty).mean()
    if not (moved <= MOST_MOVED and shift <= MOST_SHIFT):
        raise TwfError(
            f"in 8 bits this model changes {1 - agreement:.0%} of its answers, {moved:.0%} of the probability, and "
            f"novelty by {shift:.2f}; nothing was written. Export it without `int8=True`"
        )


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """What the exporter and the quantiser print concerns their own internals."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(None):
            yield
    finally:
        logging.disable(logging.NOTSET)
