"""Looking over data before learning from it."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from twf.data.decode import View
from twf.data.images import ClassList, decode_chunks, fingerprint
from twf.data.names import name_key
from twf.data.read import read_labelled
from twf.data.source import Source, Split
from twf.data.splits import UnlabelledError, role_of
from twf.errors import MissingSplitError
from twf.runtime.progress import SILENT, Progress

COMPARISON = View(96, "whole")
SPLITS: tuple[Split, ...] = ("train", "val", "test")


@dataclass
class Findings:
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # split, class, images
    bad: dict[str, str] = field(default_factory=dict)  # file, reason
    conflicts: list[list[str]] = field(default_factory=list)  # identical images under different labels
    leaks: list[list[str]] = field(default_factory=list)  # identical images in two splits
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not (self.bad or self.conflicts or self.leaks)


def check(data: Any, *, progress: Progress = SILENT) -> Findings:
    """Count the images of each class, and find unreadable, contradictory and leaked ones."""
    findings = Findings()
    spellings: dict[str, str] = {}  # one split's Cat is another's cat
    twins: dict[int, list[tuple[str, str, str]]] = defaultdict(list)
    for split, source in labelled_splits(data, findings.notes).items():
        classes = ClassList()
        counts: Counter[str] = Counter()
        with progress.task(f"Checking {split}", source.count) as advance:
            for chunk in decode_chunks(source, COMPARISON):
                for sample, pixels, problem in chunk:
                    name = classes.names[classes.number(sample)]
                    label = spellings.setdefault(name_key(name), name)
                    counts[label] += pixels is not None
                    if pixels is None:
                        findings.bad[sample.name] = str(problem)
                    else:
                        twins[fingerprint(pixels)].append((split, label, sample.name))
                advance(len(chunk))
        findings.counts[split] = dict(sorted(counts.items()))
    for group in twins.values():
        splits, labels, names = zip(*group, strict=True)
        if len(set(labels)) > 1:
            findings.conflicts.append(list(names))
        if len(set(splits)) > 1:
            findings.leaks.append(list(names))
    return findings


def labelled_splits(data: Any, notes: list[str], labels: Any = None) -> dict[str, Source]:
    """Each split that has labels; "images" for data without splits."""
    found: dict[str, Source] = {}
    missing = []
    for split in SPLITS:
        try:
            source = read_labelled(data, split, labels)
        except MissingSplitError as error:
            missing.append(error)
            continue
        notes += [note for note in source.notes if note not in notes]
        if source.split is None:
            return {"images": source}
        found.setdefault(role_of(source.split) or split, source)  # val stands in for a missing test, and the reverse
    if not found or (missing and "train" not in found and isinstance(missing[0], UnlabelledError)):
        raise missing[0]
    notes += {f"passed over: {error}" for error in missing[-1:] if isinstance(error, UnlabelledError)}
    return found
