"""Class-IL and Task-IL accuracy after an update, over the test images of every class so far."""

from typing import Any

import numpy as np
import torch

from twf.bench.stream import Stream
from twf.inference.predict import calibration_error
from twf.model.predictor import Predictor
from twf.nn.passes import Features

CHUNK = 1024


def score(stream: Stream, tasks: int, predictor: Predictor, features: Features) -> dict[str, Any]:
    """A row has a cell for each test set, up to the last that has such images. Where one has none, it is None."""
    classes, taught = stream.updates[0].classes, {name for names in stream.names[:tasks] for name in names}
    positions = {name: index for index, name in enumerate(predictor.classes)}
    position_of = np.array([positions.get(name, -1) for name in classes])
    is_taught = np.array([name in taught for name in classes])
    tests = [images.select(is_taught[images.labels]) for images in stream.tests]
    while len(tests) > tasks and not len(tests[-1]):
        tests.pop()
    class_il: list[float | None] = []
    task_il: list[float | None] = []
    confidence, correct = [], []
    for images, update in zip(tests, stream.updates, strict=False):
        class_il.append(None)
        task_il.append(None)
        if not len(images):
            continue
        chunks = (images.select(slice(start, start + CHUNK)) for start in range(0, len(images), CHUNK))
        logits = torch.cat([predictor.score(features(chunk))[0].cpu() for chunk in chunks])
        truth = position_of[images.labels]
        foreign = ~np.isin(np.arange(len(positions)), position_of[np.union1d(update.labels, images.labels)])
        correct.append(logits.argmax(1).numpy() == truth)
        confidence.append(logits.softmax(1).amax(1).numpy())
        within_task = logits.masked_fill(torch.from_numpy(foreign), -torch.inf).argmax(1).numpy() == truth
        class_il[-1], task_il[-1] = 100 * float(correct[-1].mean()), 100 * float(within_task.mean())
    error = 100 * calibration_error(np.concatenate(confidence), np.concatenate(correct))
    return {"class_il": class_il, "task_il": task_il, "test_images": list(map(len, tests)), "calibration_error": error}
