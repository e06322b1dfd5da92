"""One method with one seed over one stream, resumable after any task."""

import hashlib
import json
import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twf.bench.analyses import drift, sample
from twf.bench.feature_cache import FeatureCache
from twf.bench.metrics import summarise
from twf.bench.provenance import code_digest, surroundings
from twf.bench.scoring import score
from twf.bench.stream import Stream, together
from twf.bench.training_free import TrainingFreeLearner, is_training_free
from twf.learner import Learner
from twf.model.model import Model
from twf.nn.passes import Features
from twf.runtime.files import write_atomically
from twf.runtime.licences import described
from twf.runtime.plugins import import_plugin, is_plugin
from twf.runtime.progress import SILENT, Progress
from twf.workspace import Workspace

RESULT = "result.json"
PICTURES = 6

Row = dict[str, Any]  # what is known after one update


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
        learner = Learner(**self.options)
        self.recipe, self.runtime = learner.recipe(), learner.runtime
        backbone = self.options.get("backbone", "")
        self.backbone = import_plugin(backbone) if isinstance(backbone, str) and is_plugin(backbone) else backbone
        self.config = {
            **self.recipe.values,
            "precision": self.runtime.precision,
            **self.protocol,
            "tasks": self.stream.names,
            "stream": self.stream.digest,
            "code": code_digest(self.recipe.method, self.recipe.readout, self.backbone),
        }
        key = hashlib.sha256(json.dumps(self.config, sort_keys=True).encode()).hexdigest()[:12]
        self.name = re.sub(r"\W+", "-", f"{self.recipe.settings.method}-{key}")
        self.directory = self.out / "runs" / self.name

    @property
    def finished(self) -> bool:
        return (self.directory / RESULT).exists()

    def result(self) -> dict[str, Any]:
        return json.loads((self.directory / RESULT).read_bytes())

    def execute(self, progress: Progress, caches: dict[str, FeatureCache]) -> None:
        """`caches` holds the frozen network of the run before, which may serve this one too."""
        store, journal = Workspace(self.directory / "model"), self.directory / "tasks.json"
        if is_training_free(self.recipe) and not self.protocol["drift"]:
            model, rows = self._from_features(self._cache(caches, progress), progress)
        else:
            caches.clear()
            model, rows = self._from_pixels(store, journal, progress)
        write_atomically(self.directory / RESULT, json.dumps(self._result(model, rows)))
        if store.path.exists():
            shutil.rmtree(store.path)
        journal.unlink(missing_ok=True)

    def _from_pixels(self, store: Workspace, journal: Path, progress: Progress) -> tuple[Model, list[Row]]:
        log, stream, features = _Log(progress), self.stream, None
        learner = (store.open if store.version else Learner)(**self.options, progress=log)
        rows = json.loads(journal.read_bytes())[: learner.updates] if learner.updates else []
        initial = self._initial() if self.protocol["drift"] else None
        for images in (*stream.updates, *stream.tests):  # decoding may have been put off, and is no part of the time
            images.pixels(slice(1))
        # A method that restarts on all data, as joint does, needs only its last update.
        ends = [len(stream.updates)] if self.recipe.method.feed.restarts else list(range(1, len(stream.updates) + 1))
        with progress.task(self.label, len(ends)) as advance:
            advance(len(rows))
            for start, end in list(zip([0, *ends], ends, strict=False))[len(rows) :]:
                began, log.epochs = time.perf_counter(), []
                learner.learn(together(stream.updates[start:end]), resume_file=store.resume_file)
                predictor = learner.model.predictor(self.runtime.dtype)
                # Test images are scored after every update, so what the frozen layers make of them is kept.
                features = features or Features(predictor.net, predictor.blocks, self.runtime, SILENT, reused=True)
                row = {**score(stream, end, predictor, features.of(predictor.net)), "epochs": log.epochs}
                row["seconds"] = time.perf_counter() - began
                if initial is not None:
                    row["drift"] = drift(learner, initial.net, stream, end)
                rows.append(row)
                write_atomically(journal, json.dumps(rows))
                self._write_log(rows)
                learner.save(store.path, overwrite=True)
                advance(1)
        return learner.model, rows

    def _from_features(self, cache: FeatureCache, progress: Progress) -> tuple[Model, list[Row]]:
        """Only the features outlast an interruption: saving the model would cost more than its updates."""
        stream, rows = self.stream, []
        feature_seconds = cache.fetch(together([*stream.updates, *stream.tests]))
        learner = TrainingFreeLearner(self.recipe, cache, progress)
        with progress.task(self.label, len(stream.updates)) as advance:
            for end, images in enumerate(stream.updates, 1):
                began = time.perf_counter()
                learner.learn(images)
                row = score(stream, end, learner.model.predictor(self.runtime.dtype), cache.features)
                rows.append({**row, "epochs": [], "seconds": time.perf_counter() - began})
                advance(1)
        rows[0]["feature_seconds"] = feature_seconds
        self._write_log(rows)
        return learner.model, rows

    def _cache(self, caches: dict[str, FeatureCache], progress: Progress) -> FeatureCache:
        settings = self.recipe.settings
        drawn = not settings.pretrained or is_plugin(settings.backbone)  # its weights may depend on the seed
        key = json.dumps([{**self.recipe.values, "seed": drawn and settings.seed}, self.config["weights"]])
        if key not in caches:
            caches.clear()
            caches[key] = FeatureCache(self._initial(), self.backbone, self.runtime, progress)
            for line in described(caches[key].model.knowledge.state.licences or {}):
                progress.note(line)
        return caches[key]

    def _initial(self) -> Model:
        weights = self.options.get("weights")
        with self.runtime.own_randomness():
            model = self.recipe.create(self.options.get("backbone"), weights and Path(weights).expanduser())
        model.net.place(self.runtime.device)
        return model

    def _write_log(self, rows: list[Row]) -> None:
        lines = [json.dumps(epoch) + "\n" for row in rows for epoch in row["epochs"]]
        write_atomically(self.directory / "log.jsonl", "".join(lines))

    def _result(self, model: Model, rows: list[Row]) -> dict[str, Any]:
        last_epoch = rows[-1]["epochs"][-1] if rows[-1]["epochs"] else {}
        shown = sample(self.stream.tests[-1] or self.stream.updates[-1], PICTURES)
        counts, feature_seconds = [row["test_images"] for row in rows], rows[0].get("feature_seconds", 0)
        return {
            "method": self.recipe.settings.method,
            "seed": self.recipe.settings.seed,
            "seconds": feature_seconds + sum(row["seconds"] for row in rows),
            "feature_seconds": feature_seconds,
            "config": self.config,
            **{kind: summarise([row[kind] for row in rows], counts) for kind in ("class_il", "task_il")},
            "test_images": counts,
            "calibration_error": rows[-1]["calibration_error"],
            "state_bytes": sum(tensor.nbytes for part in model.tensors().values() for tensor in part.values()),
            **self.recipe.restored_method(model).findings(model.net, shown, len(rows) - 1, last_epoch),
            "drift": [row["drift"] for row in rows if "drift" in row],
            "log": f"runs/{self.name}/log.jsonl",
            **surroundings(self.runtime.device),
        }
