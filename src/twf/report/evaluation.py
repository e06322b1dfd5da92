"""The page of `twf evaluate --report`."""

from collections import Counter
from pathlib import Path

from twf.data.copies import path_parts
from twf.report.pages import write_page
from twf.results import Evaluation
from twf.runtime.files import StrPath

MOST_MATRIX_CLASSES = 150
MOST_PAIRS = 15


def write_evaluation_page(result: Evaluation, path: StrPath, model: str) -> None:
    """`model` says which one was scored. The page is made to be passed on, so it gives no path away."""
    totals = {name: sum(row.values()) for name, row in result.confusion.items()}
    cells = [(truth, answer, count) for truth, row in result.confusion.items() for answer, count in row.items()]
    pairs = sorted((cell for cell in cells if cell[0] != cell[1]), key=lambda cell: -cell[2])
    confused: Counter[str] = Counter(dict.fromkeys(totals, 0))
    for truth, answer, count in pairs:
        confused.update({truth: count, answer: count})
    shown = sorted(name for name, _ in confused.most_common(MOST_MATRIX_CLASSES))
    place = {name: index for index, name in enumerate(shown)}
    write_page(
        Path(path),
        "evaluation.html",
        result=result,
        model=model,
        names=[_short_name(mistake.path) for mistake in result.mistakes],
        totals=totals,
        worst_first=sorted(result.per_class.items(), key=lambda pair: pair[1]),
        pairs=pairs[:MOST_PAIRS],
        place=place,
        left_out=len(confused) - len(shown),
        cells=[cell for cell in cells if cell[0] in place and cell[1] in place],
    )


def _short_name(path: str) -> str:
    """The file and its folder."""
    return "/".join(path_parts(path)[-2:])
