"""One change of the model at a time, the long ones as jobs that can be watched and cancelled."""

import contextlib
import logging
import queue
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from twf.errors import ModelError
from twf.results import Update
from twf.server.replies import Wording
from twf.server.work import Outcome
from twf.server.worker import Work, Worker
from twf.workspace import Workspace

KEPT_JOBS = 20
MOST_NOTES = 50
IDLE_SECONDS = 180.0  # the worker stays this long, so that the next fix need not wait for its start
POLL_SECONDS = 0.1

Kind = Literal["learn", "fix", "relabel", "export"]
Ending = Literal["done", "failed", "cancelled"]


@dataclass
class Job:
    id: str
    kind: Kind
    state: Literal["running"] | Ending = "running"
    task: str = "Starting"
    done: int = 0
    total: int = 0
    seconds: float = 0
    error: str | None = None
    version: str | None = None  # of the model, after it
    notes: list[str] = field(default_factory=list)
    examples: dict[str, list[str]] = field(default_factory=dict)
    result: Update | dict[str, Any] | None = None


class Order(NamedTuple):
    job: Job
    work: Work
    finish: Callable[[Outcome], None]
    cancelled: threading.Event
    ended: threading.Event


class Jobs:
    def __init__(self, workspace: Workspace, wording: Wording, take_up: Callable[[], str | None]) -> None:
        """`take_up` serves the directory's state, and returns its version."""
        self._workspace, self._wording, self._take_up = workspace, wording, take_up
        self._orders: dict[str, Order] = {}
        self._turn, self._closing = threading.Lock(), False
        self._queue: queue.SimpleQueue[Order | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="twf-jobs", daemon=True)
        self.worker: Worker | None = None
        self.latest: Job | None = None
        self._thread.start()

    @property
    def busy(self) -> bool:
        return self._turn.locked()

    @contextlib.contextmanager
    def turn(self) -> Iterator[contextlib.ExitStack]:
        if not self._turn.acquire(blocking=False):
            raise ModelError("a job is running; wait for it, or cancel it")
        with contextlib.ExitStack() as held:
            held.callback(self._turn.release)
            yield held

    def start(
        self, held: contextlib.ExitStack, kind: Kind, work: Work, finish: Callable[[Outcome], None] = lambda _: None
    ) -> Job:
        """The job takes over the `turn` that is `held`."""
        held.pop_all()
        self.latest = job = Job(secrets.token_hex(8), kind)
        order = Order(job, work, finish, threading.Event(), threading.Event())
        self._orders = dict([*self._orders.items(), (job.id, order)][-KEPT_JOBS:])
        self._queue.put(order)
        return job

    def find(self, key: str) -> Job:
        return self._orders[key].job

    def cancel(self, key: str) -> Job:
        order = self._orders[key]
        order.cancelled.set()
        order.ended.wait()
        return order.job

    def close(self) -> None:
        self._closing = True
        self._queue.put(None)
        self._thread.join()

    def _run(self) -> None:
        while True:
            try:
                if (order := self._queue.get(timeout=IDLE_SECONDS)) is None:
                    return self._stop_worker()
            except queue.Empty:
                self._stop_worker()
                continue
            try:
                ending = self._carry_out(order)
            except Exception as error:
                logging.getLogger(__name__).exception("a job failed")
                self._stop_worker()
                ending, order.job.error = "failed", self._wording(error)
            self._turn.release()  # first, so that whoever sees the job end can start the next
            order.job.state = ending
            order.ended.set()

    def _carry_out(self, order: Order) -> Ending:
        job, locked_at = order.job, []
        for kind, content in self._messages(order):
            if kind == "progress":
                job.task, job.done, job.total = content
            elif kind == "note":
                job.notes = [*job.notes, self._wording(content)][:MOST_NOTES]
            elif kind == "locked":
                locked_at.append(content)
            elif kind == "failed":
                job.error, job.result = content
                return "failed"
            else:
                order.finish(content)
                job.result, job.version = content.result, self._take_up()
                return "done"
        self._stop_worker()
        if locked_at and self._workspace.version != locked_at[0]:  # it had saved already
            job.version = self._take_up()
            return "done"
        if not order.cancelled.is_set():  # its resume file stays, for another try
            job.error = "the job's process ended unexpectedly, perhaps for lack of memory; the model is unchanged"
            return "failed"
        if locked_at:
            with contextlib.suppress(ModelError), self._workspace.locked():
                self._workspace.resume_file.unlink(missing_ok=True)
        return "cancelled"

    def _messages(self, order: Order) -> Iterator[tuple[str, Any]]:
        """All that the worker sends until it dies, which a cancellation brings about."""
        if self.worker is None or not self.worker.process.is_alive():
            self._stop_worker()
            self.worker = Worker(self._workspace.path, self._wording)
        started, connection, process = time.monotonic(), self.worker.connection, self.worker.process
        with contextlib.suppress(EOFError, OSError):
            connection.send((order.work, order.job.kind != "export"))
            while True:
                if order.cancelled.is_set() or self._closing:
                    process.kill()
                    process.join()
                order.job.seconds = round(time.monotonic() - started, 1)
                if connection.poll(POLL_SECONDS):
                    yield connection.recv()
                elif not process.is_alive():  # a process of its own may still hold the pipe
                    return

    def _stop_worker(self) -> None:
        if self.worker is not None:
            self.worker.stop()
            self.worker = None
