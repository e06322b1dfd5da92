"""A CSV or TSV list of image paths and labels, as spreadsheets and labelling tools save it."""

import csv
import io
import re
from pathlib import Path, PurePath
from typing import NamedTuple

from charset_normalizer import from_bytes

from twf.data.decode import SUFFIXES
from twf.data.source import Sample, Source, Split, choose_split
from twf.errors import DataError

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt")
SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
LABEL_HEADINGS = ("label", "labels", "class", "classname", "labelname", "category", "choice", "tag", "target")
PATH_HEADINGS = ("path", "filepath", "imagepath", "file", "filename", "image", "imagename", "img", "photo")
SPLIT_HEADINGS = ("split", "set", "subset")


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_manifest(path: Path, split: Split) -> Source:
    rows = _read_rows(path)
    if not any(map(_is_record, rows)):
        raise DataError(f"{path} has no row with an image's path and its label")
    start = next(index for index, row in enumerate(rows) if any(map(_is_image, row.cells)))
    header = next((row for row in reversed(rows[:start]) if _find(row, PATH_HEADINGS + LABEL_HEADINGS)), None)
    if header is not None:
        start = rows.index(header) + 1
    elif start and sum(map(bool, rows[start - 1].cells)) > 1:
        header = rows[start - 1]
    headings = [] if header is None else header.cells
    records = [row for row in rows[start:] if row.cells != headings and not _is_remark(row)]
    file, label, part = _columns(path, header or Row(0, []), records)
    notes, taken = [], None
    if part is not None:
        if unassigned := next((row for row in records if not row.cell(part)), None):
            raise DataError(f"{path}, line {unassigned.line}: the split is empty")
        taken = choose_split({row.cell(part).lower() for row in records}, split, path)
        records = [row for row in records if row.cell(part).lower() == taken]
        notes.append(f"using the rows of split '{taken}'")
    samples = []
    for row in records:
        if not row.cell(file) or not row.cell(label):
            raise DataError(f"{path}, line {row.line}: the {'label' if row.cell(file) else 'path'} is empty")
        if headings and any(row.cells[len(headings) :]):
            raise DataError(f"{path}, line {row.line}: more cells than headings; quote text that holds the separator")
        image = str(path.parent / row.cell(file).replace("\\", "/"))
        samples.append(Sample(image, image, row.cell(label)))
    return Source.of(samples, notes, taken)


def _read_rows(path: Path) -> list[Row]:
    decoded = from_bytes(path.read_bytes(), cp_isolation=ENCODINGS).best()
    if decoded is None:
        raise DataError(f"cannot read {path} as text; save it as UTF-8")
    text = str(decoded).lstrip("\ufeff")

    def parse(text: str, separator: str) -> list[Row]:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        rows = (Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        return [row for row in rows if any(row.cells)]

    try:
        return parse(text, max(SEPARATORS, key=lambda mark: sum(map(_is_record, parse(text[:50_000], mark)))))
    except csv.Error as error:
        raise DataError(f"{path} is not a readable table: {error}") from None


def _is_image(cell: str) -> bool:
    return PurePath(cell).suffix.lower() in SUFFIXES


def _is_record(row: Row) -> bool:
    return sum(map(bool, row.cells)) > 1 and any(map(_is_image, row.cells))


def _is_remark(row: Row) -> bool:
    """A footer or a comment: it names no image, and its text starts in the first cell."""
    first, *rest = row.cells
    is_note = first.startswith("#") or first.lower().startswith("total") or (bool(first) and not any(rest))
    return is_note and not any(map(_is_image, row.cells))


def _find(header: Row, names: tuple[str, ...]) -> list[int]:
    return [column for column, cell in enumerate(header.cells) if re.sub(r"[\W_]", "", cell.lower()) in names]


def _columns(path: Path, header: Row, records: list[Row]) -> tuple[int, int, int | None]:
    """The columns of path, label and split."""
    used = {column for row in records for column, cell in enumerate(row.cells) if cell}
    files = {column for row in records[:100] for column, cell in enumerate(row.cells) if _is_image(cell)}
    if len(files) > 1:
        files = set(_find(header, PATH_HEADINGS[:3])) or files.intersection(_find(header, PATH_HEADINGS))
    parts = set(_find(header, SPLIT_HEADINGS))
    labels = set(_find(header, LABEL_HEADINGS)) or used - files - parts
    if len(labels) > 1:
        labels = set(_find(header, LABEL_HEADINGS[:1])) or labels
    for kind, columns in (("path", files), ("label", labels)):
        if len(columns) != 1:
            raise DataError(f"cannot tell which column of {path} is the {kind}; head exactly one column '{kind}'")
    return files.pop(), labels.pop(), min(parts, default=None)
