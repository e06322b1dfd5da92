"""Arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from twf.errors import SettingsError

ModelDirectory = Annotated[Path, Argument(metavar="MODEL", help="The model's directory.")]
Data = Annotated[Path, Argument(metavar="DATA", help="Class folders, a zip, a CSV or TSV manifest, or Parquet.")]
Backbone = Annotated[str | None, Option(metavar="NAME", help="A timm name, cifar-resnet18, or module:function.")]
OwnBackbone = Annotated[str | None, Option(metavar="NAME", help="Only for a model whose backbone is your own code.")]
Readout = Annotated[
    str | None, Option(metavar="NAME", help="gaussian, head, nearest, another by name, or module:Class.")
]
OwnReadout = Annotated[str | None, Option(metavar="NAME", help="Only for a model whose readout is your own code.")]
Weights = Annotated[Path | None, Option(metavar="FILE", help="Start the backbone from this checkpoint.")]
ImageSize = Annotated[int | None, Option(metavar="PX", min=8, help="The side of the square that the network sees.")]
MemorySize = Annotated[int | None, Option(metavar="N", min=0, help="Images kept for replay (3000 by default).")]
Effort = Annotated[str | None, Option(metavar="E", help="fast, default or best: time against accuracy.")]
Epochs = Annotated[int | None, Option(metavar="N", min=1, help="Passes over the new images.")]
BatchSize = Annotated[int | None, Option(metavar="N", min=2, help="New images in a step, over all processes.")]
Seed = Annotated[int | None, Option(metavar="N", min=0, help="Fixes every random choice.")]
Device = Annotated[str, Option(metavar="D", help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[str, Option(metavar="P", help="auto, bfloat16 or float32.")]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any other setting; may be repeated.")]
SkipBad = Annotated[bool, Option("--skip-bad", help="Go on without images that cannot be read.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

# These have options of their own, and are not settings of the model.
NOT_SETTINGS = ("method", "backbone", "weights", "device", "precision", "progress", "ranks", "predict_only", "skip_bad")


def assignments(pairs: list[str] | None, **options: Any) -> dict[str, Any]:
    """`--set` pairs, joined with the named `options` that were given."""
    values = {key: value for key, value in options.items() if value is not None}
    for pair in pairs or []:
        key, equals, value = (part.strip() for part in pair.partition("="))
        scope, dot, key = key.rpartition(".")
        key = scope + dot + key.lower().replace("-", "_")
        if not (key and equals and value):
            raise SettingsError(f"--set takes KEY=VALUE, not '{pair}'")
        if key in NOT_SETTINGS:
            raise SettingsError(f"'{key}' is not for --set; see --help")
        if str(values.setdefault(key, value)) != value:
            raise SettingsError(f"{key} is given twice, as {values[key]} and as {value}")
    return values


def must_exist(*paths: Path | None) -> None:
    for path in paths:
        if path is not None and not path.expanduser().exists():
            raise SettingsError(f"{path} does not exist")


def _learner_arguments(
    *,
    backbone: Backbone = None,
    readout: Readout = None,
    weights: Weights = None,
    image_size: ImageSize = None,
    memory: MemorySize = None,
    effort: Effort = None,
    epochs: Epochs = None,
    batch_size: BatchSize = None,
    seed: Seed = None,
    device: Device = "auto",
    precision: Precision = "auto",
    settings: Set = None,
) -> dict[str, Any]:
    sizes = {"image_size": image_size, "memory": memory, "epochs": epochs, "batch_size": batch_size}
    given = assignments(settings, readout=readout, effort=effort, seed=seed, **sizes)
    must_exist(weights)
    return given | {"backbone": backbone, "weights": weights, "device": device, "precision": precision}


def takes_learner_options(command: Callable[..., None]) -> Callable[..., None]:
    """Users see those options in place of the command's keyword `given`, which gets them as `Learner`'s arguments."""
    shared, own = inspect.signature(_learner_arguments).parameters, inspect.signature(command).parameters

    @functools.wraps(command)
    def run(**options: Any) -> None:
        command(given=_learner_arguments(**{name: options.pop(name) for name in shared}), **options)

    shown = [each for name in own for each in (shared.values() if name == "given" else [own[name]])]
    vars(run)["__signature__"] = inspect.Signature(shown)
    return run
