"""The images that one state holds, read without its network."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from twf.data.images import ClassList, Images, labelled_ids, public_id
from twf.data.source import Sample
from twf.data.writing import write_class_folders
from twf.errors import DataError
from twf.model.knowledge import Knowledge
from twf.runtime.files import StrPath
from twf.runtime.progress import SILENT, Progress


@dataclass(frozen=True)
class StoredImage:
    id: str
    source: str | None  # the name that it came under; format 1 kept none
    label: str
    held_back: bool


class Gallery:
    """`images` lists the stored and held-back images by class and source; `rows` has them in that order, as pixels."""

    def __init__(self, knowledge: Knowledge) -> None:
        state, rows = knowledge.state, knowledge.images()
        numbers, names = {name: number for number, name in enumerate(state.classes)}, rows.names
        labels = np.array([numbers.get(name or "", -1) for name in state.slots], np.int64)[rows.labels]
        distinct = np.unique(labelled_ids(rows.ids, labels), return_index=True)[1]  # a reservoir may hold one twice
        order = np.array(sorted(distinct, key=lambda row: (labels[row], names[row])), np.int64)
        self.rows: Images = replace(rows, labels=labels, classes=list(numbers)).select(order)
        self.images = [
            StoredImage(public_id(int(rows.ids[row])), names[row] or None, self.rows.classes[labels[row]], held_back)
            for row, held_back in zip(order, (order >= len(knowledge.memory)).tolist(), strict=True)
        ]
        self._positions = {image.id: position for position, image in enumerate(self.images)}

    def pixels(self, id: str) -> np.ndarray:
        """uint8 S×S×3, as the model sees it."""
        return self.rows.pixels(self._find([id]))[0].numpy()

    def write(self, out: StrPath, images: list[StoredImage] | None = None, progress: Progress = SILENT) -> list[Path]:
        """Write all, or some of `images`, into a new or empty folder, as class folders that `learn` takes."""
        positions = {image: position for position, image in enumerate(self.images)}
        chosen = self.rows if images is None else self.rows.select(np.array([positions[each] for each in images], int))
        return write_class_folders(chosen, Path(out).expanduser(), progress)

    def under(self, labels: Mapping[str, Any]) -> Images:
        """The images of these ids, under other labels."""
        chosen, classes = self.rows.select(self._find(labels)), ClassList()
        numbers = [classes.number(Sample(key, None, label)) for key, label in labels.items()]
        return replace(chosen, labels=np.array(numbers, np.int64), classes=classes.names)

    def _find(self, ids: Iterable[str]) -> np.ndarray:
        try:
            return np.array([self._positions[key] for key in ids], np.int64)
        except KeyError as error:
            raise DataError(f"the model holds no image with the id {error}") from None
