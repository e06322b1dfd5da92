"""What every reader gives: a counted stream of samples that are not decoded yet."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

Split = Literal["train", "test", "val"]


class Sample(NamedTuple):
    name: str
    image: Any  # whatever `decode` takes
    label: Any = None


@dataclass(frozen=True)
class Repeatable:
    """A stream that starts anew each time, as deep images are read twice: for their range, and under it."""

    start: Callable[[], Iterator[Sample]]

    def __iter__(self) -> Iterator[Sample]:
        return self.start()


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

    @classmethod
    def joined(cls, parts: Sequence["Source"], notes: Iterable[str] = ()) -> "Source":
        samples = Repeatable(lambda: (sample for part in parts for sample in part.samples))
        notes = dict.fromkeys([*notes, *(note for part in parts for note in part.notes)])
        return cls(samples, sum(part.count for part in parts), list(notes), None, parts[0].label_order if parts else ())

    def rereadable(self) -> "Source":
        return replace(self, samples=list(self.samples)) if isinstance(self.samples, Iterator) else self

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
