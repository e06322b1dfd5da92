"""A process for long jobs, so that a crash or a cancellation costs the server nothing."""

import contextlib
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from twf.errors import TwfError, UpdateRefusedError
from twf.runtime.progress import Progress
from twf.server.replies import Wording
from twf.server.work import Outcome
from twf.workspace import Workspace

NICENESS = 4  # predictions come first, but must not stall the job
Work = Callable[[Workspace, Progress], Outcome]


class Worker:
    """Send it `Work`, and whether that changes the model. It answers with pairs, the last being "done" or "failed"."""

    def __init__(self, model: Path, wording: Wording) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, model, wording), name="twf-worker")
        with theirs:
            self.process.start()

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.process.close()
        self.connection.close()


class _Relay(Progress):
    def __init__(self, connection: Any) -> None:
        self.connection = connection

    @contextlib.contextmanager
    def task(self, description: str, total: int) -> Iterator[Callable[[int], None]]:
        done = 0

        def advance(amount: int) -> None:
            nonlocal done
            done += int(amount)
            self.connection.send(("progress", (description, done, int(total))))

        advance(0)
        yield advance
        self.connection.send(("progress", ("Working", 0, 0)))

    def note(self, message: str) -> None:
        self.connection.send(("note", message))


def _serve(connection: Any, model: Path, wording: Wording) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to the server too, which ends this process
    threading.Thread(target=_end_with_server, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            work, changes = connection.recv()
            connection.send(_attempt(work, changes, Workspace(model), connection, wording))


def _attempt(work: Work, changes: bool, workspace: Workspace, connection: Any, wording: Wording) -> tuple[str, Any]:
    try:
        with workspace.locked() if changes else contextlib.nullcontext():
            if changes:
                connection.send(("locked", workspace.version))
            return "done", work(workspace, _Relay(connection))
    except Exception as error:
        if not isinstance(error, TwfError):
            traceback.print_exc()
        return "failed", (wording(error), error.update if isinstance(error, UpdateRefusedError) else None)


def _end_with_server() -> None:
    """Or a killed server would leave the model locked."""
    server = multiprocessing.parent_process()
    assert server is not None
    server.join()
    os._exit(1)
