"""The half of a server that a read-only one lacks: the inbox, the stored images, and every change of the model."""

import contextlib
import functools
import shutil
import threading
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import twf
from twf.data.source import Sample
from twf.errors import DataError, ModelError
from twf.inbox import lessons
from twf.inbox.photos import Inbox
from twf.server import work
from twf.server.decisions import Spelling
from twf.server.folder import Folder
from twf.server.jobs import Job, Jobs, Kind
from twf.server.sorter import Sorter

if TYPE_CHECKING:
    from twf.server.service import Service

EXAMPLES = 6


class Remembered[T]:
    """Made once for each state of the model, however many ask at a time."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make, self._lock = make, threading.Lock()
        self._made: dict[str | None, T] = {}

    def __call__(self, version: str | None) -> T:
        with self._lock:
            if version not in (made := self._made):
                self._made = made = {version: self._make()}
            return made[version]

    def clear(self) -> None:
        self._made = {}


class Desk:
    def __init__(self, service: "Service", home: Path, folder: Path | None, arguments: dict[str, Any]) -> None:
        self.workspace, self.live, self._stopping = service.workspace, service.live, service.stopping
        self.arguments, self._exports = arguments, home / "export"
        self._fixing: dict[str, Any] = {**arguments, "epochs": None}  # with epochs, even one photo is trained on
        self.inbox = Inbox(home)
        self.folder = Folder(self.inbox, folder)
        self.sorter = Sorter(self.inbox, service.batcher, service.decoders)
        self.gallery = Remembered(self.workspace.gallery)
        self.audit = Remembered(lambda: twf.audit(self.live.current.learner))
        self._following, self._followed = threading.RLock(), ""
        self._exported: tuple[str, Path] | None = None
        self.take_up()
        self.jobs = Jobs(self.workspace, service.wording, self.take_up)

    def close(self) -> None:
        self.jobs.close()
        self._drop_export()
        self.inbox.database.close()

    def scan(self) -> float:
        return self.folder.scan(self._stopping)

    def sort(self) -> float:
        served = self.live.current

        def interrupted() -> bool:
            return self._stopping.is_set() or self.jobs.busy or self.live.current is not served

        return self.sorter.step(served, interrupted)

    def take_up(self) -> str | None:
        """Serve the directory's state, and keep nothing that belongs to an earlier one."""
        with self._following:
            self.live.refresh()
            served = self.live.current
            if self._followed != str(served.version):
                self.gallery.clear()
                self.audit.clear()
                self._drop_export()
                if served.version:
                    lessons.follow_renames(self.inbox, served.learner.model.knowledge.state)
                lessons.settle(self.inbox, self.workspace)
                self._followed = str(served.version)
            return served.version

    def spelling(self) -> Spelling:
        return Spelling(self.inbox, self.live.current.learner.classes)

    def change(self, action: Callable[[], int | None]) -> dict[str, Any]:
        """One that is quick enough to wait for. `action` returns how many images it removed, if it removes any."""
        self.live.taught()
        with self.jobs.turn():
            removed = action()
            return {"version": self.take_up(), **({} if removed is None else {"removed": removed})}

    def learn(
        self, held: contextlib.ExitStack, kind: Kind, ids: Collection[str] | None, max_drop: float | None = None
    ) -> Job:
        self.take_up()  # its labels follow any rename first
        spelled, samples = self.spelling(), []
        examples: dict[str, list[str]] = {}
        with self.inbox.database.transaction():
            photos = [each for each in self.inbox.listing()[1] if each.label and not each.error]
            photos = [each for each in photos if ids is None or each.id in ids]
            for photo in photos:
                samples.append(Sample(photo.name, self.inbox.original(photo.id), spelled(photo.label)))
                examples.setdefault(samples[-1].label, []).append(photo.id)
        if not photos:
            raise ModelError("there are no labelled photos to learn")

        def finish(outcome: work.Outcome) -> None:
            images, unreadable = outcome.images or {}, outcome.unreadable or {}
            taught = [(each.id, str(each.label), images.get(each.id)) for each in photos if each.id not in unreadable]
            self.inbox.mark_unreadable(unreadable)
            with self._following:
                lessons.record(self.inbox, outcome.lesson, taught)
                lessons.settle(self.inbox, self.workspace)

        arguments = self._fixing if kind == "fix" and self.live.current.version else self.arguments
        learning = functools.partial(work.learn, samples=samples, max_drop=max_drop, **arguments)
        job = self.jobs.start(held, kind, learning, finish)
        job.examples = {label: keys[:EXAMPLES] for label, keys in examples.items()}
        return job

    def relabel(self, labels: dict[str, str]) -> Job:
        with self.jobs.turn() as held:
            return self.jobs.start(held, "relabel", functools.partial(work.relabel, labels=labels, **self._fixing))

    def export(self, int8: bool) -> Job:
        self.live.taught()
        with self.jobs.turn() as held:
            version, file = self.take_up(), self._exports / f"{self.workspace.path.name}{'-int8' * int8}.onnx"
            self._drop_export()

            def finish(_: work.Outcome) -> None:
                with self._following:
                    if self.take_up() != version:  # it may hold a class that is forgotten by now
                        self._drop_export()
                        raise DataError("the model changed during the export; export it again")
                    assert self.jobs.latest is not None
                    self._exported = (self.jobs.latest.id, file)

            exporting = functools.partial(work.export, file=file, int8=int8, **self.arguments)
            return self.jobs.start(held, "export", exporting, finish)

    def exported(self, job: str) -> Path:
        return dict(filter(None, [self._exported]))[job]

    def _drop_export(self) -> None:
        self._exported = None
        shutil.rmtree(self._exports, ignore_errors=True)
