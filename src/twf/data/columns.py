"""Which columns of a table hold the images, the labels and the splits."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from twf.data.rows import Row
from twf.data.splits import UnlabelledError, role_of
from twf.errors import DataError

LABEL_HEADINGS = ("label", "labels", "class", "classname", "labelname", "category", "choice", "tag", "target")
PATH_HEADINGS = ("path", "filepath", "imagepath", "file", "filename", "image", "imagename", "img", "photo")
ID_HEADINGS = ("id", "imageid", "imgid", "idcode")
CAPTION_HEADINGS = ("text", "caption", "prompt", "description")
SPLIT_HEADINGS = ("split", "set", "subset", "dataset", "partition")
# What spreadsheets, in several languages, and pandas, R and databases write where there is no value.
SPREADSHEET_ERROR = re.compile(r"#(\w/\w|NV|[\w/¡¿]+[!?])|Err:\d+")
NO_VALUE = re.compile(rf"{SPREADSHEET_ERROR.pattern}|nan|NaN|NULL|null|N/A|n/a|<NA>|NA|\\N")


@dataclass
class Table:
    where: str
    header: Row
    records: list[Row]
    is_image: Callable[[str], bool]
    unit: str = "line"

    def headed(self, *names: str) -> set[int]:
        return find_headings(self.header, names)

    def place(self, row: Row) -> str:
        return f"{self.where}, {self.unit} {row.line}"

    def fault(self, row: Row, problem: str) -> DataError:
        return DataError(f"{self.place(row)}: {problem}")

    def unclear(self, kind: str) -> DataError:
        return DataError(f"cannot tell which column of {self.where} is the {kind}; head exactly one column '{kind}'")

    def path_column(self) -> int:
        files = {column for row in self.records[:100] for column, cell in enumerate(row.cells) if self.is_image(cell)}
        for headings in (PATH_HEADINGS[:3], PATH_HEADINGS, ID_HEADINGS):
            if len(files) > 1:
                files = files & self.headed(*headings) or files
        if len(files) != 1:
            raise self.unclear("path")
        return files.pop()

    def split_column(self) -> int | None:
        """`dataset` or `partition` may head something else, so those count only if they name a split."""
        named = self.headed(*SPLIT_HEADINGS[3:])
        likely = {column for column in named if any(role_of(row.cell(column)) for row in self.records)}
        return min(self.headed(*SPLIT_HEADINGS[:3]) or likely, default=None)

    def label_reader(self, taken: set[int | None], headed: bool) -> Callable[[Row], str]:
        rest = {column for row in self.records for column, cell in enumerate(row.cells) if cell} - taken
        rest -= self.headed(*CAPTION_HEADINGS)
        labels = self.headed(*LABEL_HEADINGS)
        if len(labels) > 1:
            labels = self.headed(*LABEL_HEADINGS[:1]) or labels
        if not labels and len(rest) > 1 and self.header.cells and self._only_ticks(rest):
            return lambda row: self._one(row, [self.header.cell(each) for each in rest if row.cell(each)[0] == "1"])
        if not labels and (headed or not rest):
            raise UnlabelledError(f"{self.where} has no column of labels; head one 'label'")
        if len(labels := labels or rest) != 1:
            raise self.unclear("label")
        (column,) = labels
        return lambda row: self._label(row, row.cell(column))

    def _only_ticks(self, columns: set[int]) -> bool:
        """A column of 0 and 1 for each class, as Roboflow writes."""
        rows = [[row.cell(column).removesuffix(".0") for column in columns] for row in self.records]
        single = sum(cells.count("1") == 1 for cells in rows)
        return single > 0.75 * len(rows) and all(cell in ("0", "1") for cells in rows for cell in cells)

    def _label(self, row: Row, cell: str) -> str:
        if NO_VALUE.fullmatch(cell):
            raise self.fault(row, f"the label {cell} marks a missing value; give a label, or rename that class")
        if not cell.startswith(("{", "[")):
            return cell
        try:
            value = ast.literal_eval(cell)  # JSON, or a list as Python prints it
        except (ValueError, SyntaxError, TypeError):
            value = {} if '":' in cell else cell
        return self._one(row, value)

    def _one(self, row: Row, value: Any) -> str:
        while isinstance(value, list | dict):
            if isinstance(value, dict) and "choices" not in value:
                raise self.fault(row, "the label is JSON without choices; give one class name")
            value = value["choices"] if isinstance(value, dict) else value
            if isinstance(value, list) and len(value) > 1:
                raise self.fault(row, f"an image takes one label, not {', '.join(map(str, value))}")
            value = next(iter(value), "") if isinstance(value, list) else value
        return str(value)


def find_headings(header: Row, names: tuple[str, ...]) -> set[int]:
    return {column for column, cell in enumerate(header.cells) if re.sub(r"[\W_]", "", cell.lower()) in names}
