"""The jobs themselves, as the worker's process runs them. Each takes the workspace and a `Progress` first."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import twf
from twf.data.decode import View, decode
from twf.data.source import Sample, Source
from twf.inbox.lessons import marks
from twf.results import Update
from twf.runtime.progress import Progress
from twf.settings import Settings
from twf.workspace import Workspace


class Outcome(NamedTuple):
    result: Update | dict[str, Any]
    lesson: str = ""  # the update's mark in the history
    images: dict[str, str] | None = None  # by photo, its id among the stored images
    unreadable: dict[str, str] | None = None  # by photo, the reason


def learn(workspace: Workspace, progress: Progress, samples: list[Sample], **arguments: Any) -> Outcome:
    """Each sample's image is an `Original`."""
    before = {(each.source, each.id) for each in workspace.images()} if workspace.version else set()
    update = workspace.update(Source.of(samples), skip_bad=True, progress=progress, **arguments)
    stored = {each.source: each.id for each in workspace.images() if (each.source, each.id) not in before}
    namesakes = Counter(sample.name for sample in samples)
    images = {each.image.id: stored[each.name] for each in samples if each.name in stored and namesakes[each.name] == 1}
    unreadable, view = {}, View.of(Settings.among(workspace.info()["settings"]))
    for sample in samples if update.skipped else ():
        try:
            decode(sample.image, view)
        except ValueError as error:
            unreadable[sample.image.id] = str(error)
    return Outcome(update, marks(workspace.history())[-1], images, unreadable)


def relabel(workspace: Workspace, progress: Progress, labels: dict[str, str], **arguments: Any) -> Outcome:
    return Outcome(workspace.relabel(labels, progress=progress, **arguments))


def export(workspace: Workspace, progress: Progress, file: Path, int8: bool, **arguments: Any) -> Outcome:
    with progress.task("Exporting", 0):
        arguments.update(device="cpu", precision="float32", progress=progress)
        twf.export(workspace.open(**arguments), file, int8=int8)
    return Outcome({"bytes": file.stat().st_size, "int8": int8})
