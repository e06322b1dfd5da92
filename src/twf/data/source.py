"""What every reader gives: a counted stream of samples that are not decoded yet."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from twf.errors import MissingSplitError

Split = Literal["train", "test", "val"]
SPLIT_NAMES = {
    "train": ("train", "training"),
    "test": ("test", "testing", "val", "valid", "validation", "dev"),  # in order of preference
    "val": ("val", "valid", "validation", "dev", "test", "testing"),
}
ALL_SPLIT_NAMES = SPLIT_NAMES["train"] + SPLIT_NAMES["test"]


class Sample(NamedTuple):
    name: str
    image: Any  # whatever `decode` takes
    label: Any = None


@dataclass
class Source:
    samples: Iterable[Sample]
    count: int
    notes: list[str] = field(default_factory=list)
    split: str | None = None  # the split that was taken, where the data has several
    label_order: Sequence[str] = ()  # the classes by number, where the data numbers them

    @classmethod
    def of(cls, samples: list[Sample], notes: Iterable[str] = (), split: str | None = None) -> "Source":
        return cls(samples, len(samples), list(notes), split)

    def first(self, per_class: int | None) -> "Source":
        """Only the first samples of each class."""
        if per_class is None:
            return self
        met: Counter[Any] = Counter()
        samples = []
        for sample in self.samples:
            met[sample.label] += 1
            if met[sample.label] <= per_class:
                samples.append(sample)
        return replace(self, samples=samples, count=len(samples))


def choose_split(present: Iterable[str], wanted: Split, where: object) -> str:
    """The one of `present` that serves as `wanted`."""
    by_name = {name.strip().lower(): name for name in present}
    for name in SPLIT_NAMES[wanted]:
        if name in by_name:
            return by_name[name]
    needed = "train" if wanted == "train" else "test or val"
    raise MissingSplitError(f"{where} has no {needed} split, only: {', '.join(sorted(by_name.values()))}")
