"""Predicting and evaluating over a stream of images, in constant memory."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from twf.data.decode import View
from twf.data.images import CHUNK, ClassList, Decoded, decode_chunks, settle_problems
from twf.data.names import name_key
from twf.data.source import Sample, Source
from twf.data.thumbnails import thumbnail
from twf.errors import DataError
from twf.model.predictor import Predictor
from twf.nn.net import Blocks
from twf.nn.passes import batch_size
from twf.results import Evaluation, Mistake, Prediction
from twf.runtime.progress import Progress

CALIBRATION_BINS = 15
MOST_MISTAKES = 48


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """Expected calibration error over equal-width bins."""
    bins = np.minimum(confidence * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - correct)).sum() / len(confidence))


@dataclass(frozen=True)
class Inference:
    predictor: Predictor
    view: View
    progress: Progress

    def predict(self, source: Source, top: int, max_novelty: float | None) -> Iterator[Prediction]:
        return (prediction for _, prediction in self._stream(source, top, max_novelty))

    def answers(
        self, paths: Sequence[str], blocks: Blocks, top: int, max_novelty: float | None
    ) -> Iterator[Prediction]:
        """From features instead of images."""
        for start in range(0, len(paths), CHUNK):
            with torch.inference_mode():
                logits, novelty = self.predictor.score({name: blocks[name][start : start + CHUNK] for name in blocks})
            yield from self._worded(paths[start : start + CHUNK], logits.softmax(1), novelty, top, max_novelty)

    def _stream(
        self, source: Source, top: int, max_novelty: float | None, wanted: Callable[[Sample], bool] = lambda _: True
    ) -> Iterator[tuple[Decoded, Prediction]]:
        """An image that is not `wanted` is decoded, and gets no answer."""
        for note in source.notes:
            self.progress.note(note)
        with self.progress.task("Predicting", source.count) as advance:
            for chunk in decode_chunks(source, self.view):
                asked = [wanted(each.sample) and each.pixels is not None for each in chunk]
                scored = self._score(list(itertools.compress(chunk, asked)), top, max_novelty)
                for each, answered in zip(chunk, asked, strict=True):
                    yield each, next(scored) if answered else Prediction(each.sample.name, None, error=each.problem)
                    advance(1)

    def _score(self, readable: list[Any], top: int, max_novelty: float | None) -> Iterator[Prediction]:
        device = self.predictor.known.device
        step = batch_size(self.view.size, device)
        for batch in (readable[start : start + step] for start in range(0, len(readable), step)):
            pixels = torch.from_numpy(np.stack([each.pixels for each in batch])).to(device)
            with torch.inference_mode():
                probabilities, novelty = self.predictor(pixels)
            yield from self._worded([each.sample.name for each in batch], probabilities, novelty, top, max_novelty)

    def _worded(
        self, paths: Sequence[str], probabilities: Tensor, novelties: Tensor, top: int, max_novelty: float | None
    ) -> Iterator[Prediction]:
        classes = self.predictor.classes
        columns = (column.tolist() for column in (*probabilities.topk(min(top, len(classes))), novelties))
        for path, chances, ranked, novelty in zip(paths, *columns, strict=True):
            label = None if max_novelty is not None and novelty > max_novelty else classes[ranked[0]]
            yield Prediction(path, label, chances[0], novelty, [classes[index] for index in ranked], chances)

    def evaluate(self, source: Source, skip_bad: bool) -> Evaluation:
        known = {name_key(name): name for name in self.predictor.classes}
        met, problems, outcomes = ClassList(), [], []
        unknown: Counter[str] = Counter()
        confusion: dict[str, Counter[str]] = defaultdict(Counter)
        worst: list[tuple[float, int, Mistake]] = []
        answers = self._stream(source, 1, None, lambda sample: name_key(met.names[met.number(sample)]) in known)
        for order, ((sample, pixels, problem), prediction) in enumerate(answers):
            given = met.names[met.number(sample)]
            truth, answer, chance = known.get(name_key(given)), str(prediction.label), prediction.probability or 0.0
            if pixels is None:
                problems.append((sample.name, str(problem)))
            elif truth is None:
                unknown[given] += 1
            else:
                confusion[truth][answer] += 1
                outcomes.append((chance, answer == truth))
                if answer != truth and (len(worst) < MOST_MISTAKES or chance > worst[0][0]):
                    mistake = Mistake(sample.name, truth, answer, chance, thumbnail(pixels))
                    (heapq.heappush if len(worst) < MOST_MISTAKES else heapq.heapreplace)(
                        worst, (chance, order, mistake)
                    )
        settle_problems(problems, len(outcomes) + unknown.total(), skip_bad, self.progress)
        if not outcomes:
            raise DataError(f"the model knows none of these classes: {', '.join(list(unknown)[:10])}")
        confidence, correct = np.array(outcomes).T
        present = [name for name in self.predictor.classes if name in confusion]
        return Evaluation(
            accuracy=float(correct.mean()),
            images=len(outcomes),
            per_class={name: confusion[name][name] / confusion[name].total() for name in present},
            unknown_classes=dict(unknown),
            calibration_error=calibration_error(confidence, correct),
            skipped=len(problems),
            confusion={name: dict(confusion[name]) for name in present},
            mistakes=[mistake for *_, mistake in sorted(worst, reverse=True)],
        )
