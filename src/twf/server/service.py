"""All that a running server holds, and the threads that keep it up to date."""

import contextlib
import logging
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from twf.errors import SettingsError
from twf.runtime.files import StrPath
from twf.server.batching import Batcher
from twf.server.desk import Desk
from twf.server.live import Live
from twf.server.replies import Wording
from twf.workspace import Workspace

WATCH_SECONDS = 0.1
SECONDS_A_CLASS = 2e-5  # since each look reads the whole index
RETRY_SECONDS = 5.0


class Service(contextlib.ExitStack):
    """`arguments` are `Learner`'s. If `read_only`, there is no `desk`, and nothing is written."""

    def __init__(self, model: StrPath, inbox: StrPath | None = None, read_only: bool = False, **arguments: Any) -> None:
        super().__init__()
        if read_only and inbox is not None:
            raise SettingsError("a server with `read_only=True` has no `inbox`")
        folder = None if inbox is None else Path(inbox).expanduser().resolve()
        if folder and not folder.is_dir():
            raise SettingsError(f"the inbox {inbox} is not a folder")
        self.workspace = Workspace(Path(model).expanduser().resolve())
        home = self.workspace.inbox
        if arguments.get("weights"):
            arguments["weights"] = Path(arguments["weights"]).expanduser().resolve()
        self.wording = Wording(_places(self.workspace.path, home, folder, arguments.get("weights")))
        self.problems: dict[str, str] = {}  # by thread, why it is stuck
        self.stopping = threading.Event()
        with contextlib.ExitStack() as stack:
            self.live = Live(self.workspace, arguments, read_only, self.wording)
            stack.callback(self.live.close)
            self.batcher = Batcher()
            stack.enter_context(self.batcher.network)
            self.decoders = stack.enter_context(ThreadPoolExecutor(max(2, torch.get_num_threads()), "twf-decoder"))
            self.explainer = stack.enter_context(ThreadPoolExecutor(1, "twf-explainer"))  # predictions do not wait
            self.desk = None if read_only else Desk(self, home, folder, arguments)
            chores = {"model": self._watch}
            if self.desk:
                stack.callback(self.desk.close)
                chores |= {"folder": self.desk.scan, "sorting": self.desk.sort}
            for name, chore in chores.items():
                thread = threading.Thread(target=self._repeat, args=(name, chore), name=f"twf-{name}", daemon=True)
                thread.start()
                stack.callback(thread.join)
            stack.callback(self.stopping.set)
            self.push(stack.pop_all())

    def _watch(self) -> float:
        self.desk.take_up() if self.desk else self.live.refresh()
        return WATCH_SECONDS + SECONDS_A_CLASS * len(self.live.current.learner.classes)

    def _repeat(self, name: str, chore: Callable[[], float]) -> None:
        """A chore returns how long to pause."""
        pause = 0.0
        while not self.stopping.wait(pause):
            try:
                pause = chore()
                self.problems.pop(name, None)
            except Exception as error:
                if self.problems.get(name) != self.wording(error):
                    logging.getLogger(__name__).exception("trying again shortly")
                self.problems[name], pause = self.wording(error), RETRY_SECONDS


def _places(model: Path, home: Path, folder: Path | None, weights: Path | None) -> dict[Path, str]:
    places = [(Path.home(), "~"), (Path(tempfile.gettempdir()), "TEMP"), (Path.cwd(), "."), (weights, "WEIGHTS")]
    return {
        place: name for place, name in [*places, (folder, "INBOX"), (home, "MODEL.inbox"), (model, "MODEL")] if place
    }
