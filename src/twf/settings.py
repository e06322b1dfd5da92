"""Every setting of a learner, with its range. Importing this does not import torch."""

import difflib
import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from twf.errors import SettingsError

DEFAULT_BACKBONE = "vit_small_patch14_dinov2.lvd142m"
DEFAULT_IMAGE_SIZE = 224
MAX_CLASSES = 50_000
MOST_PINS = 256
# These shape the stored state, so the first update fixes them.
FIXED: tuple[str, ...] = (
    "method",
    "backbone",
    "pretrained",
    "image_size",
    "readout",
    "trained_stages",
    "reserve_classes",
)
FIXED += ("framing", "interpolation", "decoding", "pixel_mean", "pixel_std", "stored_quality")

Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(gt=0, le=1)]
Count = Annotated[int, Field(ge=0)]
Effort = Annotated[Literal["fast", "default", "best"], BeforeValidator(lambda value: str(value).lower())]
SLASHED = BeforeValidator(lambda value: value.split("/") if isinstance(value, str) else value)
Framing = Literal["centre", "whole", "crop"]
Interpolation = Literal["bicubic", "bilinear"]


def _by_channel(value: Any) -> Any:
    """One number stands for all three."""
    parts = str(value).split("/") if isinstance(value, str | int | float) else value
    if isinstance(parts, list | tuple) and len(parts) not in (1, 3):
        raise ValueError("give one number, or three as red/green/blue")
    return parts * 3 if isinstance(parts, list | tuple) and len(parts) == 1 else parts


def _rising(pair: tuple[float, float] | None) -> tuple[float, float] | None:
    if pair and pair[0] >= pair[1]:
        raise ValueError("black must be below white")
    return pair


class Options(BaseModel):
    """A checked group of settings. Values may be given as text, as on a command line."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self:
        """From those of `values` that belong to this group."""
        try:
            return cls(**{key: value for key, value in values.items() if key in cls.model_fields})
        except ValidationError as error:
            problem = error.errors()[0]
            raise SettingsError(f"{problem['loc'][0]}={problem['input']}: {problem['msg'].lower()}") from None


class Settings(Options):
    """What all methods share. The table in `methods/defaults.py` overrides the values here."""

    method: str = ""
    backbone: str = DEFAULT_BACKBONE
    pretrained: bool = True
    image_size: int = Field(DEFAULT_IMAGE_SIZE, ge=8, le=1024)
    framing: Framing = "whole"
    interpolation: Interpolation = "bicubic"
    # Of pixels from 0 to 1. None takes the backbone's own.
    pixel_mean: Annotated[tuple[float, float, float] | None, BeforeValidator(_by_channel)] = None
    pixel_std: Annotated[tuple[Positive, Positive, Positive] | None, BeforeValidator(_by_channel)] = None
    decoding: Literal["exact", "quick"] = "exact"
    pixel_range: Annotated[tuple[float, float] | None, SLASHED, AfterValidator(_rising)] = None
    readout: str = "head"
    trained_stages: Count = 0
    reserve_classes: int = Field(0, ge=0, le=MAX_CLASSES)

    effort: Effort = "default"
    memory: Count = 500
    stored_quality: int = Field(0, ge=0, le=100)  # of JPEG; 0 keeps exact pixels
    holdout: Count = 3
    fix_images: int = Field(0, ge=0, le=MOST_PINS)  # an update of so few images pins them, and does not train
    seed: int = Field(0, ge=0, lt=2**63)
    epochs: int = Field(4, ge=1)
    min_steps: Count = 0
    batch_size: int = Field(32, ge=2)

    optimizer: Literal["sgd", "adamw"] = "sgd"
    lr: Positive = 0.01
    head_lr: Positive = 0.03
    momentum: float = Field(0, ge=0, lt=1)
    weight_decay: Weight = 0
    clip: Weight = 0
    schedule: Literal["decay", "constant", "steps", "cosine", "epoch-cosine", "slow-cosine"] = "decay"
    warm_up: float = Field(0, ge=0, le=1)
    milestones: Annotated[tuple[float, ...], SLASHED] = (0.7, 0.9)
    milestone_factor: Positive = 0.1
    norm_statistics: Literal["batch", "fixed"] = "batch"
    compile: Literal["auto", "always", "never"] = "auto"

    shift: float = Field(0.125, ge=0, le=0.5)
    zoom: float = Field(1, ge=1, le=4)
    crop_area: Share = 1  # the least that a random resized crop keeps; 1 is off
    brightness: float = Field(0, ge=0, le=1)
    flip: bool = False

    @property
    def augments(self) -> bool:
        return bool(self.shift or self.zoom > 1 or self.crop_area < 1 or self.brightness or self.flip)

    def steps_per_epoch(self, images: int) -> int:
        return math.ceil(images / self.batch_size)

    def epochs_for(self, images: int) -> int:
        return max(self.epochs, math.ceil(self.min_steps / self.steps_per_epoch(images)))

    def steps_for(self, images: int) -> int:
        return self.steps_per_epoch(images) * self.epochs_for(images)


def parse(defaults: Mapping[str, Any], given: Mapping[str, Any], *groups: type[Options]) -> list[Any]:
    """Share flat settings out among `groups`, and check them. Each that is `given` must belong to one."""
    values, known = {**defaults, **given}, [key for group in groups for key in group.model_fields]
    for key in given:
        if key not in known:
            close = difflib.get_close_matches(key, known, 1)
            hint = f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(known)}"
            raise SettingsError(f"method {values.get('method')} has no setting '{key}'; {hint}")
    return [group.among(values) for group in groups]
