"""The paper's four scenarios. Each value says whether it is published, unconfirmed or ours."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from twf.bench.datasets import DATA_SETS
from twf.bench.pretraining import pretrain
from twf.bench.stream import Stream
from twf.data.decode import View
from twf.data.images import cache_directory, collect
from twf.data.source import Source, Split
from twf.errors import SettingsError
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


def _rate(rate: float) -> Values:
    return {"lr": rate, "head_lr": rate}


def _twf(rate: float, **weights: float) -> Values:
    return {**_rate(rate), "gate_lr": rate, "alpha": 0.3, **weights}


PROTOCOL = Preset({"optimizer": "sgd", "momentum": 0, "weight_decay": 0, "flip": True, "memory": 500, "epochs": 50})
PROTOCOL |= Preset({"stored_quality": 0})
SMALL = Preset({"backbone": "cifar-resnet18", "image_size": 32, "shift": 4 / 32})
STEPPED = Preset(unconfirmed={"batch_size": 64, "schedule": "steps", "milestones": (0.7, 0.9), "milestone_factor": 0.1})
TWF_A = _twf(0.03, beta=0.9, lambda_fp=5e-4, lambda_div=0.1, lambda_rep=0.1)
TWF_B = _twf(0.1, beta=1.2, lambda_fp=0.03, lambda_div=0.3, lambda_rep=1.5)
# The authors' values for runs without pretraining, where they give any. The paper's own were not at hand.
BASELINES = {
    "joint": _rate(0.03),
    "finetune": _rate(0.1),
    "oewc": _rate(0.03),
    "lwf": _rate(0.01),
    "er": _rate(0.1),
    "derpp": _rate(0.03),
    "er-ace": _rate(0.03),
    "icarl": {**_rate(0.1), "weight_decay": 1e-5},
    "co2l": _rate(0.03),
    "twf": {"gate_tasks": 10},
    "twf-plus": {"schedule": "decay", "epochs": 10},
}


@dataclass(frozen=True)
class Scenario:
    name: str
    pretraining: str | None  # a data set, or None for the backbone's own weights
    data_set: str
    tasks: int
    protocol: Preset
    twf: Preset

    def preset(self, method: str) -> Preset:
        preset = PROTOCOL | self.protocol | Preset(ours=BASELINES.get(method, {}))
        return preset | self.twf if method == "twf" else preset

    def settings(self, method: str) -> Values:
        return {key: value for key, (_, value) in self.preset(method).items().items()}

    def read(self, root: StrPath, split: Split) -> Source:
        return DATA_SETS[self.data_set].read(Path(root).expanduser(), split)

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
        """`options` with the head reserved for all classes, and with pretrained weights, which are made once."""
        options = {"reserve_classes": len(stream.updates[0].classes), **options}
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


SCENARIOS = {
    each.name: each
    for each in (
        Scenario(
            "a", "cifar100", "cifar10", 5, SMALL | Preset({"batch_size": 32, "schedule": "constant"}), Preset(TWF_A)
        ),
        Scenario("b", "tiny-imagenet", "cifar100", 10, SMALL | STEPPED, Preset(unconfirmed=TWF_B)),
        Scenario(
            "c",
            None,
            "cub200",
            10,
            Preset(
                {"image_size": 224, "shift": 4 / 224, "memory": 400},
                {"backbone": "resnet50.tv_in1k", "epochs": 50, "batch_size": 64},
                {"schedule": "decay", "framing": "centre"},
            ),
            Preset(ours=TWF_A),
        ),
        Scenario("d", "svhn", "cifar100", 10, SMALL | STEPPED | Preset(unconfirmed={"epochs": 50}), Preset(ours=TWF_B)),
    )
}


def find_scenario(name: str) -> Scenario:
    if name.lower() not in SCENARIOS:
        raise SettingsError(f"unknown scenario '{name}'; choose from {', '.join(SCENARIOS)}")
    return SCENARIOS[name.lower()]
