"""Labelling and discarding photos, and undoing that."""

from collections.abc import Iterable
from typing import NamedTuple

from twf.data.names import name_key
from twf.errors import ModelError
from twf.inbox import limits
from twf.inbox.photos import Inbox


class Decided(NamedTuple):
    id: str
    label: str | None
    discarded: bool


class Spelling:
    """Names that differ in letter case are one class, spelled as it was first."""

    def __init__(self, inbox: Inbox, classes: Iterable[str]) -> None:
        labels = inbox.database.column("SELECT DISTINCT label FROM photos WHERE label NOTNULL AND lesson IS NULL")
        self._known = {name_key(name): name for name in (*labels, *classes)}

    def __call__(self, label: str | None) -> str | None:
        return self._known.setdefault(name_key(label), label) if label else None


def decide(inbox: Inbox, wanted: Iterable[Decided]) -> list[Decided]:
    """As one step. Returns those that changed anything."""
    with inbox.changing() as connection:
        now = {photo.id: (photo.label, photo.discarded) for photo in inbox.listing()[1]}
        changed = [each for each in {each.id: each for each in wanted}.values() if each.id in now]
        changed = [each for each in changed if now[each.id] != each[1:]]
        step = 1 + _last_step(inbox)
        connection.executemany("INSERT INTO undo VALUES (?,?,?,?)", [(key, step, *now[key]) for key, *_ in changed])
        connection.execute("DELETE FROM undo WHERE step <= ?", [_last_step(inbox) - limits.UNDO])
        _write(inbox, changed)
    return changed


def undo(inbox: Inbox) -> list[Decided]:
    with inbox.changing() as connection:
        if not (step := _last_step(inbox)):
            raise ModelError("there is nothing to undo")
        rows = inbox.database.rows("SELECT id, label, discarded FROM undo WHERE step = ?", step)
        connection.execute("DELETE FROM undo WHERE step = ?", [step])
        _write(inbox, restored := [Decided(key, label, bool(discarded)) for key, label, discarded in rows])
    return restored


def steps(inbox: Inbox) -> int:
    return inbox.database.column("SELECT count(DISTINCT step) FROM undo")[0]


def _last_step(inbox: Inbox) -> int:
    return inbox.database.column("SELECT max(step) FROM undo")[0] or 0


def _write(inbox: Inbox, decisions: list[Decided]) -> None:
    with inbox.database.transaction() as connection:
        values = [(label, discarded, key) for key, label, discarded in decisions]
        connection.executemany("UPDATE photos SET label = ?, discarded = ? WHERE id = ?", values)
