"""A list of image paths and labels, as spreadsheets and labelling tools save it."""

import re
from collections import defaultdict
from collections.abc import Callable

from twf.data.answers import holds_answers, named_rows
from twf.data.columns import ID_HEADINGS, LABEL_HEADINGS, NO_VALUE, PATH_HEADINGS, Table, find_headings
from twf.data.finder import Finder
from twf.data.folders import File, Folder, is_image_name
from twf.data.rows import SEPARATORS, Row, read_rows
from twf.data.sheets import GROUP, unescaped
from twf.data.source import Sample, Source, Split
from twf.data.splits import SERVING, WORDS, UnlabelledError, role_of, take_split
from twf.errors import DataError

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl")
Find = Callable[[list[Row], str | None], list[File]]  # the images of some rows, given their split


def read_manifest(
    file: File, split: Split, home: Folder | None = None, *, headed: bool = False, labelled: bool = True
) -> Source:
    """`home` is the folder that it lies in, if that is scanned already. `headed` insists on a label's heading."""
    finder = Finder(file, home)
    table = _read_table(file, finder)
    if ours := holds_answers(table):
        table.records = [Row(line, list(map(unescaped, cells))) for line, cells in table.records]
    path = table.path_column()

    def find(rows: list[Row], role: str | None) -> list[File]:
        cells = [row.cell(path) for row in rows]
        return finder.find(finder.rebased(cells) if ours else cells, role)

    return read_table(table, path, find, split, headed=headed, labelled=labelled)


def read_table(
    table: Table, path: int, find: Find, split: Split, *, headed: bool = False, labelled: bool = True
) -> Source:
    part = table.split_column()
    label_of = table.label_reader({path, part}, headed) if labelled else None

    def labels_of(rows: list[Row]) -> tuple[list[Row], list[str] | list[None], list[str]]:
        if label_of is None:
            return rows, [None] * len(rows), []
        if holds_answers(table):
            return named_rows(table, rows)
        labels = [label_of(row) for row in rows]
        if not any(labels) or set(labels) == {"-1"}:
            raise UnlabelledError(f"{table.place(rows[0])}: the label is empty, as are the others{_hint(rows[0])}")
        return rows, labels, []

    def read(rows: list[Row], role: str | None = None) -> Source:
        for row in rows:
            if table.header.cells and any(row.cells[len(table.header.cells) :]):
                raise table.fault(row, "more cells than headings; quote text that holds the separator")
        rows, labels, notes = labels_of(rows)
        for row, label in zip(rows, labels, strict=True):
            if not row.cell(path) or label == "":
                raise table.fault(row, f"the {'label' if row.cell(path) else 'path'} is empty{_hint(row)}")
        return Source.of([Sample(*file, label) for file, label in zip(find(rows, role), labels, strict=True)], notes)

    if part is None:
        return read(table.records)
    by_role = _by_role(table, part)
    if not labelled and not by_role.keys() & SERVING[split]:
        return read(table.records)
    return take_split(by_role, split, table.where, lambda role: read(by_role[role], role))


def _hint(row: Row) -> str:
    grouped = any(map(GROUP.fullmatch, row.cells))
    return "; a file from sort needs its columns 'probability' and 'novelty'" if grouped else ""


def _by_role(table: Table, column: int) -> dict[str, list[Row]]:
    roles = {name: role_of(name) for name in {row.cell(column) for row in table.records}}
    by_role = defaultdict(list)
    for row in table.records:
        name = row.cell(column)
        if (role := roles[name]) is None:
            problem = f"the split {name!r} is unknown" if name else "the split is empty"
            raise table.fault(row, f"{problem}; give one of {', '.join(WORDS)}")
        by_role[role].append(row)
    return by_role


def _read_table(file: File, finder: Finder) -> Table:
    rows = read_rows(file)
    is_image = is_image_name if any(is_image_name(cell) for row in rows for cell in row.cells) else finder.knows
    for row in rows:
        swallowed = (line for cell in row.cells if "\n" in cell for line in cell.split("\n")[1:])
        if any(is_image(cell.strip(' "')) for line in swallowed for cell in re.split(f"[{SEPARATORS}]", line)):
            raise DataError(f"{file.name}, line {row.line}: a quote is not closed, and takes in the rows after it")
    start = next((index for index, row in enumerate(rows) if any(map(is_image, row.cells))), None)
    if start is None:
        raise UnlabelledError(f"{file.name} has no row with an image's path, or the id of an image beside it")
    known = PATH_HEADINGS + LABEL_HEADINGS + ID_HEADINGS
    header = next((row for row in reversed(rows[:start]) if find_headings(row, known)), None)
    if header is not None:
        start = rows.index(header) + 1
    elif start and sum(map(bool, rows[start - 1].cells)) > 1:
        header = rows[start - 1]
    header = header or Row(0, [])
    records = [row for row in rows[start:] if row.cells != header.cells and not _is_remark(row, is_image)]
    return Table(file.name, header, records, is_image)


def _is_remark(row: Row, is_image: Callable[[str], bool]) -> bool:
    """A footer or a comment: it names no image, and its text starts in the first cell."""
    first, *rest = row.cells
    is_note = first.startswith("#") or first.lower().startswith("total") or (bool(first) and not any(rest))
    return is_note and not NO_VALUE.fullmatch(first) and not any(map(is_image, row.cells))
