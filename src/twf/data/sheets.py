"""CSV files that pass through a spreadsheet, and come back as manifests."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from twf.runtime.files import StrPath, write_atomically

FORMULA = r"\s*[=+\-@]|[\t\r]"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# A spreadsheet takes these for numbers, dates or truth values, and saves them otherwise: 007 as 7, 3-4 as 04-Mar.
RETYPED = rf"(?i:(?!(0|[1-9]\d{{0,10}})$)[$(.]?\d[-+\d.,:/%e) ]*|true|false|{_MONTH}[- /]?\d+|\d+[- /]?{_MONTH})$"
ESCAPED = rf"'+({FORMULA}|{RETYPED})"
GROUP = re.compile(r"group-(\d+)", re.IGNORECASE)


def spreadsheet_row(cells: Iterable[object], risky: str = FORMULA) -> list[object]:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front, as does text that seems to have."""
    return [f"'{cell}" if isinstance(cell, str) and re.match(f"{risky}|{ESCAPED}", cell) else cell for cell in cells]


def unescaped(cell: str) -> str:
    return cell[1:] if re.match(ESCAPED, cell) else cell


def write_manifest(path: StrPath, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write `rows`, whose keys are the headings, for a person to fill in and for `learn` to read.

    A row's `path` is made absolute, so that the file can be moved. Its `group`, if any, is a number or `group-N`.
    """
    rows = list(rows)
    numbers = [None if row.get("group") in (None, "") else str(row["group"]).removeprefix("group-") for row in rows]
    digits = max(map(len, filter(None, numbers)), default=1)  # or replacing group-1 would also change group-12
    text = io.StringIO()
    writer, headings = csv.writer(text), list(rows[0]) if rows else ["path", "label"]
    writer.writerow(headings)
    for row, number in zip(rows, numbers, strict=True):
        group = number and f"group-{number.zfill(digits)}"
        cells = {**row, "path": str(Path(row["path"]).expanduser().absolute()), "group": group}
        values = (round(cells[key], 4) if isinstance(cells[key], float) else cells[key] for key in headings)
        writer.writerow(spreadsheet_row(values, f"{FORMULA}|{RETYPED}"))
    write_atomically(Path(path).expanduser(), f"\ufeff{text.getvalue()}")  # Excel needs the mark to read UTF-8
