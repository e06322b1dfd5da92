"""The labels in a table that `predict` or `sort` wrote, once a person has gone over it."""

import re
from collections import defaultdict

from twf.data.columns import NO_VALUE, SPREADSHEET_ERROR, Table
from twf.data.names import first_few, name_key
from twf.data.rows import Row
from twf.data.sheets import GROUP
from twf.data.splits import UnlabelledError

SCORES = ("probability", "novelty")
NUMBER = re.compile(r"\d+(\.0)?")


def holds_answers(table: Table) -> bool:
    return all(table.headed(heading) for heading in ("label", *SCORES))


def named_rows(table: Table, rows: list[Row]) -> tuple[list[Row], list[str], list[str]]:
    """The rows that have a label, of their own or through their group; those labels; and notes on the rest."""
    _refuse_shifted(table, rows)
    own, groups = (_cells(table, rows, heading) for heading in ("label", "group"))
    # Groups are plain numbers in a data frame. Beside `group-3`, a number is a name that someone typed.
    unnamed = GROUP if any(map(GROUP.fullmatch, groups)) else NUMBER
    typed: dict[str, dict[str, str]] = defaultdict(dict)
    for label, group in zip(own, groups, strict=True):
        if label:
            typed[group].setdefault(name_key(label), label)

    named, labels = [], []
    nameless: list[str] = []  # the group of each such row
    disputed: list[str] = []
    for row, label, group in zip(rows, own, groups, strict=True):
        if group and not label:
            names = list(typed[group].values()) if unnamed.fullmatch(group) else [group]
            if len(names) == 1:
                (label,) = names
            else:
                (disputed if names else nameless).append(group)
        if label:
            named.append(row)
            labels.append(label)
    if not named:
        advice = "type a name into the label cell of one row of a group" if nameless else "type some in"
        raise UnlabelledError(f"{table.where} has no labels; {advice}")

    notes = [
        f"left out {len(left):,} {what.format(len(set(left)))}: {first_few(set(left))}"
        for left, what in (
            (nameless, "image(s) in {:,} unnamed group(s)"),
            (disputed, "image(s) without a label in {:,} group(s) whose other rows have different names"),
        )
        if left
    ]
    if loose := len(rows) - len(named) - len(nameless) - len(disputed):
        notes.append(f"left out {loose:,} image(s) without a label")
    return named, labels, notes


def _refuse_shifted(table: Table, rows: list[Row]) -> None:
    """The last cell is mostly empty, so a comma that was typed or deleted in an editor would pass unseen."""
    width, probability, novelty = len(table.header.cells), *(min(table.headed(name)) for name in SCORES)
    for row in rows:
        if len(row.cells) > width:
            raise table.fault(row, "more cells than headings; quote text that holds the separator")
        if len(row.cells) < width and row.cell(probability) and not row.cell(novelty):
            raise table.fault(row, "fewer cells than headings; was a separator deleted?")


def _cells(table: Table, rows: list[Row], heading: str) -> list[str]:
    """A class may be called NA or null, unless a tool has filled the row's other gaps with that word."""
    columns, errors = table.headed(heading), table.headed("error")
    if len(columns) > 1:
        raise table.unclear(heading)
    cells = []
    for row in rows:
        cell = "".join(map(row.cell, columns))
        if SPREADSHEET_ERROR.fullmatch(cell):
            raise table.fault(row, f"the {heading} {cell} is a spreadsheet's error; type the name again")
        cells.append("" if NO_VALUE.fullmatch(cell) and cell in map(row.cell, errors) else cell)
    return cells
