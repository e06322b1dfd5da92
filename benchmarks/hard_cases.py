"""Teach the same classes in the awkward ways that real updates come, with twf-plus and with frozen.

    python benchmarks/hard_cases.py DATA [--per-class N] [--backbone NAME] [--image-size PX]

DATA has train/ and test/ class folders. Each class gives its first N training images, except in the last case,
where the first class gives 3 and the second all that it has.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import twf

FEW, MANY_UPDATES = 3, 50

Update = list[Path]


def cases(classes: list[list[Path]], most: int) -> Iterator[tuple[str, list[Update], dict[str, Any]]]:
    def in_pairs(groups: list[list[Path]]) -> list[Update]:
        return [list(itertools.chain(*groups[start : start + 2])) for start in range(0, len(groups), 2)]

    usual, half = [files[:most] for files in classes], most // 2
    yield "Two classes an update", in_pairs(usual), {}
    yield "One class an update", usual, {}
    halves = in_pairs([files[:half] for files in usual]) + in_pairs([files[half:] for files in usual])
    yield "Half of each class, and the rest in later updates", halves, {}
    parts = MANY_UPDATES // len(halves) * 2
    small = [update for part in range(parts) for update in in_pairs([files[part::parts] for files in usual])]
    yield f"{len(small)} updates of {len(small[0])} images", small, {}
    for memory in (len(classes), 0):
        yield f"Memory {memory}", in_pairs(usual), {"memory": memory}
    uneven = in_pairs([classes[0][:FEW], classes[1], *usual[2:]])
    yield f"{FEW} images of the first class, {len(classes[1]):,} of the second", uneven, {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--per-class", type=int, default=60)
    parser.add_argument("--backbone")
    parser.add_argument("--image-size", type=int)
    args = parser.parse_args()
    folders = sorted((args.data / "train").iterdir())
    print("| Case | `twf-plus` (first class) | `frozen` (first class) |\n|---|---:|---:|")
    for name, updates, options in cases([sorted(folder.iterdir()) for folder in folders], args.per_class):
        cells = []
        for method in ("twf-plus", "frozen"):
            learner = twf.Learner(method, args.backbone, image_size=args.image_size, holdout=0, **options)
            for files in updates:
                learner.learn(files, [file.parent.name for file in files])
            result = learner.evaluate(args.data / "test")
            cells.append(f"{100 * result.accuracy:.1f} ({100 * result.per_class[folders[0].name]:.0f})")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
