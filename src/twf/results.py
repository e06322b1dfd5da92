"""What a learner returns."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Prediction:
    path: str
    label: str | None  # None for "none of these", and for an unreadable image
    probability: float | None = None  # of the likeliest class
    novelty: float | None = None
    top_labels: list[str] = field(default_factory=list)  # two lists, since a data frame's column has one shape
    top_probabilities: list[float] = field(default_factory=list)
    error: str | None = None

    @property
    def top(self) -> dict[str, float]:
        return dict(zip(self.top_labels, self.top_probabilities, strict=True))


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
    low: float | None = None  # with `high`, a 90% interval for after − before
    high: float | None = None


@dataclass(frozen=True)
class Suspect:
    path: str
    label: str
    suggestion: str
    score: float  # the chance that the label is wrong
    id: str | None = None  # of a stored image


@dataclass(frozen=True)
class Alarm:
    """Something about an update's images that would harm the model."""

    kind: Literal["duplicate", "mislabelled", "junk"]
    name: str  # the class that they came as
    other: str | None  # the old class that they look like
    share: float  # of its images in this update
    message: str


@dataclass(frozen=True)
class Regression(Change):
    _: KW_ONLY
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
    alarms: list[Alarm] = field(default_factory=list)
    suspects: list[Suspect] = field(default_factory=list)
    trained: bool = True  # False for a fix, which pins its few images instead
