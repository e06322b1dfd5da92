"""Class names: text that means the same class whichever system wrote it."""

import numbers
import unicodedata
from typing import Any

from twf.errors import DataError


def clean_name(label: Any) -> str:
    """The label as text, in composed form (macOS decomposes accents), without stray spaces."""
    if hasattr(label, "shape"):  # NumPy and torch scalars
        if any(side != 1 for side in label.shape):
            raise DataError(f"a label must be one name or whole number, not an array of shape {tuple(label.shape)}")
        label = label.item()
    if isinstance(label, numbers.Real) and not isinstance(label, bool) and float(label).is_integer():
        label = int(label)  # type: ignore[call-overload]
    if isinstance(label, bytes):
        label = label.decode()
    if not isinstance(label, str | int):
        raise DataError(f"a label must be a name or a whole number, not {label!r}")
    name = " ".join(unicodedata.normalize("NFC", str(label)).replace("\u200b", "").replace("\ufeff", "").split())
    if not name:
        raise DataError("a class name is empty")
    if any(unicodedata.category(letter) in ("Cs", "Cc") for letter in name):
        raise DataError(f"the class name {name!a} is not valid text; rename it")
    return name


def name_key(name: str) -> str:
    """Names with one key are one class."""
    return unicodedata.normalize("NFC", name.casefold())
