"""A data set with a paper's settings. Each value says whether it is published, unconfirmed or ours."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from twf.bench.datasets import DATA_SETS, READY_SPLIT
from twf.bench.pretraining import pretrain
from twf.bench.stream import Stream
from twf.data.decode import View
from twf.data.images import cache_directory, collect
from twf.data.source import Source, Split
from twf.learner import Learner
from twf.runtime.files import StrPath
from twf.runtime.progress import Progress
from twf.runtime.ranks import Ranks

Values = dict[str, Any]


@dataclass(frozen=True)
class Preset:
    published: Values = field(default_factory=dict)
    unconfirmed: Values = field(default_factory=dict)
    ours: Values = field(default_factory=dict)

    def __or__(self, other: "Preset") -> "Preset":
        kept = {key: pair for key, pair in self.items().items() if key not in other.items()}
        merged = Preset(**{origin: dict(values) for origin, values in vars(other).items()})
        for key, (origin, value) in kept.items():
            getattr(merged, origin)[key] = value
        return merged

    def items(self) -> dict[str, tuple[str, Any]]:
        return {key: (origin, value) for origin, values in vars(self).items() for key, value in values.items()}


@dataclass(frozen=True)
class Scenario:
    name: str
    data_set: str
    tasks: int
    order: str
    protocol: Preset
    methods: dict[str, Preset]  # what each changes in it
    pretraining: str | None = None  # a data set, or None for the backbone's own weights
    reserves_head: bool = False  # for all classes, from the start

    def preset(self, method: str) -> Preset:
        return self.protocol | self.methods.get(method, Preset())

    def settings(self, method: str) -> Values:
        return {key: value for key, (_, value) in self.preset(method).items().items()}

    def read(self, root: StrPath, split: Split) -> Source:
        return (DATA_SETS | READY_SPLIT)[self.data_set].read(Path(root).expanduser(), split)

    def completed(
        self,
        options: Values,
        stream: Stream,
        root: StrPath,
        per_class: int | None,
        epochs: int | None,
        progress: Progress,
        ranks: Ranks,
    ) -> Values:
        """`options` with any reserved head, and with pretrained weights, which are made once."""
        options = {"reserve_classes": len(stream.updates[0].classes), **options} if self.reserves_head else options
        wanted = str(options.get("pretrained", True)).lower() not in ("false", "0", "no", "off")
        if self.pretraining is None or "weights" in options or not wanted:
            return options
        data_set, root = DATA_SETS[self.pretraining], Path(root).expanduser()
        size = Learner(**options).image_size
        recipe = {
            "backbone": options["backbone"],
            "image_size": size,
            "epochs": epochs,
            "flip": data_set.name != "svhn",
        }
        source = data_set.read(root, "train")
        described = [recipe, per_class, source.count, str(root.resolve())]
        key = hashlib.sha256(json.dumps(described, default=str).encode()).hexdigest()[:12]
        path = cache_directory() / "pretrained" / f"{data_set.name}-{key}.safetensors"
        if not ranks.collect([path.exists()])[0]:
            progress.note(f"pretraining on {data_set.name}, once, into {path}")
            runtime: Values = {key: options.get(key) for key in ("device", "precision")}
            images = collect(source.first(per_class), View(size), progress=progress, ranks=ranks)
            learner = pretrain(images, path, **recipe, **runtime, progress=progress, ranks=ranks)
            accuracy = learner.evaluate(data_set.read(root, "test").first(per_class)).accuracy
            progress.note(f"the pretrained network scores {100 * accuracy:.1f}% on {data_set.name}")
            ranks.wait()
        return {**options, "weights": path}
