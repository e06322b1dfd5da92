"""One method with one seed over one stream, resumable after any task."""

import hashlib
import json
import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from twf.bench.analyses import drift, sample
from twf.bench.metrics import summarise
from twf.bench.provenance import code_digest, surroundings
from twf.bench.scoring import Scorer
from twf.bench.stream import Stream, together
from twf.learner import Learner
from twf.model.model import Model
from twf.nn.backbones import weights_digest
from twf.runtime.files import write_atomically
from twf.runtime.plugins import import_plugin, is_plugin
from twf.runtime.progress import Progress
from twf.workspace import Workspace

RESULT = "result.json"
PICTURES = 6


class _Log(Progress):
    """Keeps each epoch's loss terms, and passes the rest on."""

    def __init__(self, shown: Progress) -> None:
        self.epochs: list[dict[str, Any]] = []
        vars(self).update(task=shown.task, note=shown.note)

    def epoch(self, record: dict[str, Any]) -> None:
        self.epochs.append(record)


@dataclass
class Run:
    label: str  # tells it from the benchmark's other runs
    options: dict[str, Any]  # Learner's
    protocol: dict[str, Any]
    stream: Stream
    out: Path

    def __post_init__(self) -> None:
        learner, weights = Learner(**self.options), self.options.get("weights")
        self.recipe, self.runtime = learner.recipe(), learner.runtime
        backbone = self.options.get("backbone", "")
        backbone = import_plugin(backbone) if isinstance(backbone, str) and is_plugin(backbone) else backbone
        self.config = {
            **self.recipe.values,
            "weights": weights and weights_digest(Path(weights)),
            "precision": self.runtime.precision,
            **self.protocol,
            "tasks": self.stream.names,
            "data": self.stream.digest,
            "code": code_digest(self.recipe.method, self.recipe.readout, backbone),
        }
        key = hashlib.sha256(json.dumps(self.config, sort_keys=True).encode()).hexdigest()[:12]
        self.name = re.sub(r"\W+", "-", f"{self.recipe.settings.method}-{key}")
        self.directory = self.out / "runs" / self.name

    @property
    def finished(self) -> bool:
        return (self.directory / RESULT).exists()

    def result(self) -> dict[str, Any]:
        return json.loads((self.directory / RESULT).read_bytes())

    def execute(self, progress: Progress) -> None:
        store, log, stream = Workspace(self.directory / "model"), _Log(progress), self.stream
        learner = (store.open if store.version else Learner)(**self.options, progress=log)
        journal = self.directory / "tasks.json"
        rows = json.loads(journal.read_bytes())[: learner.updates] if learner.updates else []
        scorer, initial = Scorer(stream), self._initial() if self.protocol["drift"] else None
        # A method that restarts on all data, as joint does, needs only its last update.
        ends = [len(stream.updates)] if self.recipe.method.feed.restarts else list(range(1, len(stream.updates) + 1))
        with progress.task(self.label, len(ends)) as advance:
            advance(len(rows))
            for start, end in list(zip([0, *ends], ends, strict=False))[len(rows) :]:
                began, log.epochs = time.perf_counter(), []
                learner.learn(together(stream.updates[start:end]), resume_file=store.resume_file)
                row: dict[str, Any] = {**scorer.score(learner, end), "epochs": log.epochs}
                row["seconds"] = time.perf_counter() - began
                if initial is not None:
                    row["drift"] = drift(learner, initial.net, stream, end)
                rows.append(row)
                write_atomically(journal, json.dumps(rows))
                lines = [json.dumps(epoch) + "\n" for each in rows for epoch in each["epochs"]]
                write_atomically(self.directory / "log.jsonl", "".join(lines))
                learner.save(store.path, overwrite=True)
                advance(1)
        write_atomically(self.directory / RESULT, json.dumps(self._result(learner, rows, store)))
        shutil.rmtree(store.path)
        journal.unlink()

    def _initial(self) -> Model:
        weights = self.options.get("weights")
        with torch.random.fork_rng([]):
            model = self.recipe.create(self.options.get("backbone"), weights and Path(weights))
        model.net.place(self.runtime.device)
        return model

    def _result(self, learner: Learner, rows: list[dict[str, Any]], store: Workspace) -> dict[str, Any]:
        last_epoch = rows[-1]["epochs"][-1] if rows[-1]["epochs"] else {}
        method, shown = self.recipe.restored_method(learner.model), sample(self.stream.tests[-1], PICTURES)
        return {
            "method": self.recipe.settings.method,
            "seed": self.recipe.settings.seed,
            "seconds": sum(row["seconds"] for row in rows),
            "config": self.config,
            **{kind: summarise([row[kind] for row in rows]) for kind in ("class_il", "task_il")},
            "calibration_error": rows[-1]["calibration_error"],
            "state_bytes": store.info()["state_bytes"],
            **method.findings(learner.model.net, shown, learner.updates - 1, last_epoch),
            "drift": [row["drift"] for row in rows if "drift" in row],
            "log": f"runs/{self.name}/log.jsonl",
            **surroundings(self.runtime.device),
        }
