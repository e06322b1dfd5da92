"""One thread runs the network. Predictions that arrive while it is busy share its next pass; none waits for company."""

import time
from collections import defaultdict, deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from twf.learner import Learner
from twf.nn.passes import batch_size
from twf.results import Prediction


class Question(NamedTuple):
    """Images with the same one can be answered together."""

    learner: Learner
    top: int
    unknown: bool | float
    kind: type  # of `unknown`, since True equals 1.0 and False 0.0


class Waiting(NamedTuple):
    question: Question
    images: list[np.ndarray]
    answer: Future[list[Prediction]]


class Batcher:
    def __init__(self) -> None:
        self.network = ThreadPoolExecutor(1, "twf-network")
        self.last_busy = -np.inf
        self._waiting: deque[Waiting] = deque()

    def predict(
        self, learner: Learner, images: list[np.ndarray], top: int, unknown: bool | float
    ) -> Future[list[Prediction]]:
        answer: Future[list[Prediction]] = Future()
        self._waiting.append(Waiting(Question(learner, top, unknown, type(unknown)), images, answer))
        self.network.submit(self._run_batch)  # an earlier call may take this request along, and leave this one idle
        return answer

    def _run_batch(self) -> None:
        groups, taken = defaultdict(list), 0
        while self._waiting:
            waiting = self._waiting.popleft()
            if waiting.answer.set_running_or_notify_cancel():
                groups[waiting.question].append(waiting)
            learner, taken = waiting.question.learner, taken + len(waiting.images)
            if taken >= batch_size(len(waiting.images[0]), learner.runtime.device):
                break
        for (learner, top, unknown, _), group in groups.items():
            try:
                images = [image for waiting in group for image in waiting.images]
                found = iter(learner.predict(images, top=top, unknown=unknown))
            except Exception as error:
                for waiting in group:
                    waiting.answer.set_exception(error)
            else:
                for waiting in group:
                    waiting.answer.set_result([next(found) for _ in waiting.images])
        self.last_busy = time.monotonic()
