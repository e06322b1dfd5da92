"""What a learner returns."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Prediction:
    path: str
    label: str | None  # None for "none of these", and for an unreadable image
    probability: float | None = None  # of the likeliest class
    novelty: float | None = None
    top: dict[str, float] = field(default_factory=dict)
    error: str | None = None


@dataclass(frozen=True)
class Mistake:
    path: str
    label: str
    predicted: str
    probability: float
    thumbnail: bytes = field(repr=False)  # JPEG


@dataclass(frozen=True)
class Evaluation:
    """Figures cover the images of classes that the model knows; `unknown_classes` counts the rest."""

    accuracy: float
    images: int
    per_class: dict[str, float]
    unknown_classes: dict[str, int]
    calibration_error: float
    skipped: int
    confusion: dict[str, dict[str, int]] = field(repr=False)  # true class, predicted class, images
    mistakes: list[Mistake] = field(repr=False)  # the most confident ones


@dataclass(frozen=True)
class Change:
    """Accuracy around an update, from 0 to 1. Before it, new classes score 0."""

    before: float
    after: float
    images: int


@dataclass(frozen=True)
class Regression(Change):
    name: str
    mistaken_for: str


@dataclass(frozen=True)
class Update:
    number: int
    new_classes: list[str]
    images: int  # trained on
    repeated: int  # of those, met before and not counted again
    relabelled: int
    held_back: int
    skipped: int
    seconds: float
    measured_on: str  # "validation" or "held-back"
    old: Change | None
    new: Change | None
    regressions: list[Regression]
