"""Hugging Face image data: Parquet files and `Dataset` objects."""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from twf.data.source import ALL_SPLIT_NAMES, Sample, Source, Split, choose_split
from twf.errors import DataError, first_line, require

LABEL_COLUMNS = ("label", "labels", "fine_label", "class", "category")


def read_parquet(files: list[Path], root: Path, split: Split, labelled: bool = True) -> Source:
    """Files such as `data/train-00000-of-00001.parquet` or `test/0.parquet` below `root` name their split."""
    by_split = defaultdict(list)
    for file in sorted(files):
        words = re.split(r"[^a-z]+", file.relative_to(root).as_posix().lower())
        by_split[next((word for word in reversed(words) if word in ALL_SPLIT_NAMES), "other")].append(file)
    taken = choose_split(by_split, split, root) if by_split.keys() != {"other"} else None
    parts = [_read_file(file, labelled) for file in by_split[taken or "other"]]
    samples = (sample for part in parts for sample in part.samples)
    notes = [f"using the split '{taken}'"] if taken else []
    return Source(samples, sum(part.count for part in parts), notes, taken, parts[0].label_order)


def _read_file(path: Path, labelled: bool) -> Source:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    try:
        file = parquet.ParquetFile(path)
    except arrow.ArrowException as error:
        raise DataError(f"{path} is not a readable Parquet file: {first_line(error)}") from None
    schema = file.schema_arrow
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    pictures = [column.name for column in schema if "binary" in str(column.type)]

    def rows() -> Iterator[dict[str, Any]]:
        try:
            for batch in file.iter_batches(batch_size=64):
                yield from batch.to_pylist()
        except (arrow.ArrowException, OSError) as error:
            raise DataError(f"{path} is damaged: {first_line(error)}") from None

    columns = {name: features.get(name, {}) for name in schema.names}
    return _source(rows(), file.metadata.num_rows, columns, pictures, path, labelled)


def read_hub_dataset(dataset: Any, labelled: bool = True) -> Source:
    features = dataset.features.to_dict()
    pictures = [name for name, kind in features.items() if isinstance(kind, dict) and kind.get("_type") == "Image"]
    # Undecoded rows, so that a bad image is named like any other, and decoding is shared among threads.
    rows = (row for table in dataset.with_format("arrow").iter(64) for row in table.to_pylist())
    return _source(rows, len(dataset), features, pictures, Path("dataset"), labelled)


def _source(
    rows: Iterable[dict[str, Any]],
    count: int,
    columns: dict[str, Any],
    pictures: list[str],
    where: Path,
    labelled: bool,
) -> Source:
    named = {name: kind["names"] for name, kind in columns.items() if isinstance(kind, dict) and "names" in kind}
    labels = [name for wanted in LABEL_COLUMNS for name in columns if name.lower() == wanted][:1] or list(named)
    pictures = [name for name in pictures if name.lower() in ("image", "img")] or pictures
    if len(pictures) != 1 or (labelled and len(labels) != 1):
        raise DataError(f"{where} needs an image column 'image' and a column 'label'; it has: {', '.join(columns)}")
    names = named.get(labels[0], ()) if labelled else ()

    def sample(index: int, row: dict[str, Any]) -> Sample:
        image, label = row[pictures[0]], row[labels[0]] if labelled else None
        if isinstance(image, dict):
            image = image.get("bytes") or where.parent / (image.get("path") or "")
        if names:
            label = names[label] if label is not None and 0 <= label < len(names) else None  # −1 marks no label
        return Sample(f"{where}[{index}]", image, label)

    return Source(itertools.starmap(sample, enumerate(rows)), count, label_order=names)
