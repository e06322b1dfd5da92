"""The order in which classes, or whole folders, are learned."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from twf.data.names import clean_name, first_few, name_key
from twf.errors import SettingsError

OrderSpec = str | int | Sequence[Any]
WORDS = ("sorted", "label", "shuffled")


class Order(NamedTuple):
    name: str
    positions: np.ndarray
    seed: int = 0  # for whatever else the stream draws


def numbers_of(names: Sequence[Any]) -> dict[str, int]:
    return {_key(name): number for number, name in enumerate(names)}


def _key(name: Any) -> str:
    return name_key(clean_name(name))


def several(spec: OrderSpec, names: Sequence[str]) -> list[OrderSpec]:
    """The orders that `spec` stands for. A list is one order if it holds only `names`, which may be numbers too."""
    if not _is_list(spec):
        return [spec]
    items = list(spec)  # type: ignore[arg-type]
    if any(map(_is_list, items)) or len(items) == 1:
        return [order for item in items for order in several(item, names)]
    named = set(map(_key, items)) <= numbers_of(names).keys()
    return items if not named and all(str(item) in WORDS or str(item).isdecimal() for item in items) else [items]


def _is_list(spec: Any) -> bool:
    return np.iterable(spec) and not isinstance(spec, str)


def arrange(spec: OrderSpec, names: Sequence[str], by_label: Sequence[str], seed: int) -> Order:
    """`by_label` is the data's own numbering of `names`, if it has one. Only `shuffled` depends on the `seed`."""
    numbers, word = numbers_of(names), "" if _is_list(spec) else str(spec)
    original = np.array([numbers[key] for key in numbers_of(by_label or names) if key in numbers])
    if word == "shuffled":
        return Order(f"shuffled-{seed}", np.random.default_rng(seed).permutation(len(names)), seed)
    if word == "sorted":
        return Order(word, np.array(sorted(range(len(names)), key=names.__getitem__)))
    if word == "label":
        return Order(word, original)
    if word.isdecimal() and int(word) < 2**32:
        return Order(str(int(word)), original[np.random.RandomState(int(word)).permutation(len(names))], int(word))
    chosen = [_key(name) for name in ([word] if word else spec)]  # type: ignore[union-attr]
    if sorted(chosen) != sorted(numbers):
        raise SettingsError(
            f"`order` must be sorted, shuffled, a number such as 1993, or a list that names each of these once: "
            f"{first_few(names)}"
            + (". For several orders, give `order` once for each" if "".join(chosen).isdecimal() else "")
        )
    name = f"listed-{hashlib.sha256(repr(chosen).encode()).hexdigest()[:6]}"
    return Order(name, np.array([numbers[key] for key in chosen]))
