"""What becomes of the inbox's photos as the model learns, is rolled back, renames and forgets, whoever does that."""

import contextlib
import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from twf.inbox.database import InUseError
from twf.inbox.photos import Inbox
from twf.model.state import State

if TYPE_CHECKING:
    from twf.workspace import Workspace


def marks(history: list[dict[str, Any]]) -> list[str]:
    """A name for each event. A state's version will not do, since forgetting changes that of every state."""
    return [f"{place} {event['time']} {event['seconds']}" for place, event in enumerate(history)]


def record(inbox: Inbox, lesson: str, taught: Iterable[tuple[str, str, str | None]]) -> None:
    """Take photos, given by id, label and stored image, out of the inbox; but not one that has a new label by now."""
    with inbox.changing() as connection:
        values = [(lesson, image, key, label) for key, label, image in taught]
        connection.executemany("UPDATE photos SET lesson = ?, image = ? WHERE id = ? AND label = ?", values)
        connection.execute("DELETE FROM undo WHERE id IN (SELECT id FROM photos WHERE lesson NOTNULL)")


def settle(inbox: Inbox, workspace: "Workspace") -> None:
    """Bring back the photos of updates that were undone. Drop those that are forgotten or beyond a rollback."""
    learned = inbox.database.rows("SELECT id, lesson, image FROM photos WHERE lesson NOTNULL")
    if not learned:
        return
    version = workspace.version
    history, rollbacks = (workspace.history(), workspace.info()["rollbacks"]) if version else ([], 0)
    places = {mark: place for place, mark in enumerate(marks(history))}
    changes = [place for place, event in enumerate(history) if event["action"] != "forget"]
    oldest_kept = min(changes[-1 - rollbacks :], default=0)
    last_forget = max(set(places.values()) - set(changes), default=-1)
    stored = {each.id for each in workspace.images()} if last_forget > oldest_kept else set()
    if workspace.version != version:  # the next state is settled in its turn
        return
    returning, done = [], []
    for key, lesson, image in learned:
        if lesson not in places:
            returning.append(key)
        elif places[lesson] < oldest_kept or (places[lesson] < last_forget and image not in stored):
            done.append(key)
    if returning:
        with inbox.changing() as connection:
            connection.executemany("UPDATE photos SET lesson = NULL, image = NULL WHERE id = ?", zip(returning))
    if done:
        inbox.remove(done)


def settle_unattended(workspace: "Workspace") -> None:
    """A server that has the inbox does this itself, as it takes up the new state."""
    with contextlib.suppress(InUseError), contextlib.closing((inbox := Inbox(workspace.inbox)).database):
        settle(inbox, workspace)


def follow_renames(inbox: Inbox, state: State) -> None:
    """Or a waiting label would bring a class back under its old name."""
    updates = [[event.time.isoformat(), event.seconds] for event in state.history if event.action == "learn"]
    names, classes = dict(zip(map(str, state.serials), state.slots, strict=True)), set(state.classes)
    with inbox.changing() as connection:
        for known in inbox.database.column("SELECT value FROM facts WHERE key = 'names'"):
            earlier_updates, earlier = json.loads(known)
            shorter = min(len(updates), len(earlier_updates))
            if updates[:shorter] != earlier_updates[:shorter]:  # another line of states, which numbers other classes
                continue
            renamed = [(names[key], old) for key, old in earlier.items() if names.get(key) and old not in classes]
            connection.executemany("UPDATE photos SET label = ? WHERE label = ? AND lesson IS NULL", renamed)
            connection.executemany("UPDATE undo SET label = ? WHERE label = ?", renamed)
        connection.execute("REPLACE INTO facts VALUES ('names', ?)", [json.dumps([updates, names])])
