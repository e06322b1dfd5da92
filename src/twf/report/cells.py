"""Keeping users' text as text in spreadsheets, Markdown and LaTeX."""

import re
from collections.abc import Iterable

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "–": "--"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "−": "$-$"}
LATEX |= {mark: f"\\{mark}" for mark in "&%$#_{}"}


def spreadsheet_row(cells: Iterable[object]) -> list[object]:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    return [f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell for cell in cells]


def markdown_cell(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]&~])", r"\\\1", " ".join(text.split()))


def latex_cell(text: str) -> str:
    return "".join(LATEX.get(letter, letter) for letter in text)
