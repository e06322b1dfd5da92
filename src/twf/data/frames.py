"""Data frames and series of pandas and Polars. Whoever gives one has imported its library, so this never does."""

import os
import sys
from pathlib import Path
from typing import Any

from twf.data.columns import ID_HEADINGS, LABEL_HEADINGS, PATH_HEADINGS, SPLIT_HEADINGS, Table, find_headings
from twf.data.folders import File, is_image_name
from twf.data.manifest import read_table
from twf.data.names import first_few
from twf.data.opening import is_file
from twf.data.pairs import name_of
from twf.data.rows import Row
from twf.data.source import Source, Split
from twf.errors import DataError

WHERE = "the data frame"
PICTURE = "<image>.png"  # as text, an image passes for a file's name
HEADINGS = (*PATH_HEADINGS, *ID_HEADINGS, *LABEL_HEADINGS, *SPLIT_HEADINGS, "group", "probability", "novelty", "error")
PROBES = 100


def is_frame(data: Any) -> bool:
    return _is(data, "pandas", "DataFrame") or _is(data, "polars", "DataFrame") or _is(data, "polars", "LazyFrame")


def is_series(data: Any) -> bool:
    return _is(data, "pandas", "Series") or _is(data, "polars", "Series")


def listed(data: Any) -> Any:
    """A series, or a frame of one column, as a list with None for what is missing. Anything else is left as it is."""
    if is_frame(data):
        headings, columns = _columns(data)
        if len(columns) != 1:
            raise DataError(f"give one column of labels, not {first_few(headings)}")
        (data,) = columns
    if not is_series(data):
        return data
    if _is(data, "polars", "Series"):
        return (data.fill_nan(None) if data.dtype.is_float() else data).to_list()
    return [None if gap else value for value, gap in zip(data.to_list(), data.isna(), strict=True)]


def frame_images(frame: Any) -> list[Any]:
    """The image of every row."""
    headings, columns = _columns(frame)
    return list(map(_image, listed(columns[_image_column(headings, columns)])))


def read_frame(frame: Any, split: Split, label: str | None = None) -> Source:
    """As a manifest of the same columns is read. `label` is the heading of the labels, if that is given."""
    headings, columns = _columns(frame)
    if not columns or not len(columns[0]):
        raise DataError(f"{WHERE} is empty")
    pictures = _image_column(headings, columns)
    if label is not None:
        if headings.count(label) != 1:
            raise DataError(f"{WHERE} needs one column '{label}'; it has: {first_few(headings, 20)}")
        others = find_headings(Row(0, headings), LABEL_HEADINGS)
        headings = ["label" if name == label else "" if at in others else name for at, name in enumerate(headings)]
    header, images = Row(0, headings), list(map(_image, listed(columns[pictures])))
    wanted = find_headings(header, HEADINGS) if find_headings(header, LABEL_HEADINGS) else range(len(columns))
    used = [at for at in sorted(wanted) if at != pictures]
    texts = [["" if each is None else PICTURE for each in images], *(map(_text, listed(columns[at])) for at in used)]
    rows = [Row(index, list(cells)) for index, cells in enumerate(zip(*texts, strict=True))]
    table = Table(WHERE, Row(0, ["", *(headings[at] for at in used)]), rows, is_image_name, "row")

    def find(rows: list[Row], role: str | None) -> list[File]:
        return [File(name_of(images[row.line], row.line), images[row.line]) for row in rows]

    return read_table(table, 0, find, split)


def _is(data: Any, library: str, kind: str) -> bool:
    return isinstance(data, getattr(sys.modules.get(library), kind, ()))


def _columns(frame: Any) -> tuple[list[str], list[Any]]:
    if _is(frame, "pandas", "DataFrame"):
        columns = [column for _, column in frame.items()]
    else:
        columns = (frame.collect() if _is(frame, "polars", "LazyFrame") else frame).get_columns()
    return [str(column.name) for column in columns], columns


def _image_column(headings: list[str], columns: list[Any]) -> int:
    if len(columns) == 1:
        return 0
    kinds = [list(map(_kind, map(_image, listed(column.head(PROBES))))) for column in columns]
    # Beside the images themselves, paths only say where they came from.
    kind = "held" if any("held" in column for column in kinds) else "path"
    rows = [Row(0, [PICTURE if kind in column else "" for column in kinds])]
    header = Row(0, headings)
    if not any(rows[0].cells) and len(headed := find_headings(header, PATH_HEADINGS)) == 1:
        return headed.pop()
    return Table(WHERE, header, rows, is_image_name).path_column()


def _image(value: Any) -> Any:
    """Hugging Face's tables hold a record of bytes and path."""
    if isinstance(value, dict):
        value = value.get("bytes") or value.get("path")
    if isinstance(value, str):
        return os.path.expanduser(value) or None  # noqa: PTH111 (Path would respell it)
    return value


def _kind(value: Any) -> str | None:
    if isinstance(value, str | os.PathLike):
        return "path" if is_image_name(Path(value).name) else None
    held = is_file(value) or hasattr(value, "getpixel") or len(getattr(value, "shape", ())) in (2, 3)
    return "held" if held else None


def _text(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, float) and value.is_integer():  # one gap makes floats of a column of whole numbers
        value = int(value)
    return "" if value is None else str(value).strip()
