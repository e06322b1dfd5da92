"""The model that is being served, which follows its directory."""

import gc
import hashlib
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

import twf
from twf.data.decode import View
from twf.errors import ModelError, TwfError
from twf.learner import Learner
from twf.server.replies import Wording
from twf.settings import Settings
from twf.workspace import Workspace

RETRY_SECONDS = 5.0  # a state that cannot be read may only be half copied


@dataclass(frozen=True)
class Served:
    """A request keeps the one that it began with."""

    learner: Learner
    version: str | None  # None before the first update
    view: View
    weights: str  # the same for two states that embed an image alike

    @classmethod
    def of(cls, learner: Learner, version: str | None, settings: Settings, *network: object) -> "Served":
        facts = (twf.__version__, view := View.of(settings), network)
        return cls(learner, version, view, hashlib.sha256(repr(facts).encode()).hexdigest()[:16])


class Live:
    def __init__(self, workspace: Workspace, arguments: dict[str, Any], predict_only: bool, wording: Wording) -> None:
        self._wording = wording
        self._workspace, self._arguments, self._predict_only = workspace, arguments, predict_only
        # One thread loads every state, so that each reuses the memory of those before it.
        self._loader = ThreadPoolExecutor(1, "twf-loader")
        self._failed: tuple[str | None, float] = (None, 0)
        self.problem: str | None = None
        if predict_only or workspace.version:
            self.current = self._loader.submit(self._load).result()
        else:
            recipe = (learner := Learner(**arguments)).recipe()
            self.current = Served.of(learner, None, recipe.settings, recipe.values, arguments.get("weights"))

    def taught(self) -> Served:
        if (served := self.current).version is None:
            raise ModelError("there is no model yet; label some photos and learn them")
        return served

    def refresh(self) -> None:
        """Take up the directory's state. If it cannot be used, the old one goes on, and `problem` says why."""
        self._loader.submit(self._refresh).result()

    def close(self) -> None:
        self._loader.shutdown()

    def _refresh(self) -> None:
        version = None
        try:
            if (version := self._workspace.version) == self.current.version:
                self.problem = None
                return
            if version == self._failed[0] and time.monotonic() < self._failed[1]:
                return
            self.current, self.problem = self._load(), None
        except Exception as error:
            if (problem := self._wording(error)) != self.problem:
                unexpected = not isinstance(error, TwfError)
                logging.getLogger(__name__).warning("keeping the last good state: %s", error, exc_info=unexpected)
            self.problem, self._failed = problem, (version, time.monotonic() + RETRY_SECONDS)
            if version is None:
                return
        gc.collect()
        self.current.learner.runtime.release_memory()

    def _load(self) -> Served:
        learner = self._workspace.open(predict_only=self._predict_only, **self._arguments)
        learner.predict([np.zeros((8, 8, 3), np.uint8)])  # no request pays for the first pass, or meets its failure
        model, files = learner.model, learner.model.knowledge.state.files
        version = model.origins[self._workspace.path]
        return Served.of(learner, version, model.settings, model.blocks, files["frozen"], files["student"])
