"""Sorting the inbox in the background, with what time the predictions leave."""

import time
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

from twf.curate.sorting import Sorted, arrange
from twf.inbox import pictures
from twf.inbox.photos import Inbox, Photo
from twf.nn.passes import batch_size
from twf.server.batching import Batcher
from twf.server.live import Served

QUIET_SECONDS = 0.3  # after a prediction, in case another follows
MOST_YIELDED_SECONDS = 2.0  # so that sorting ends under any load
IDLE_SECONDS = 0.1
FIRST_SHOWING = 64


class Sorter:
    def __init__(self, inbox: Inbox, batcher: Batcher, decoders: Executor) -> None:
        self._inbox, self._batcher, self._decoders = inbox, batcher, decoders
        self._found: tuple[str | None, dict[str, Sorted]] = (None, {})  # by the model's version
        self._embedded: tuple[str, set[str]] = ("", set())  # by its weights
        self._seen: tuple[int, str | None] | None = None

    def found(self, served: Served) -> dict[str, Sorted]:
        version, found = self._found
        return found if version == served.version else {}

    def progress(self, served: Served, photos: list[Photo]) -> int:
        """How many are sorted. The last counts only once all can be shown."""
        weights, embedded = self._embedded
        readable, found = [photo.id for photo in photos if not photo.error], self.found(served)
        if all(key in found for key in readable):
            return len(photos)
        return len(photos) - max(1, sum(weights != served.weights or key not in embedded for key in readable))

    def step(self, served: Served, interrupted: Callable[[], bool]) -> float:
        """Embed up to as many again as are done, and arrange them all. Returns how long to pause."""
        revision, photos = self._inbox.listing()
        if self._seen == (revision, served.version) or interrupted():
            return IDLE_SECONDS
        photos = sorted(
            (each for each in photos if not each.error), key=lambda each: bool(each.label or each.discarded)
        )
        if self.found(served).keys() >= {photo.id for photo in photos}:
            self._seen = (revision, served.version)
            return IDLE_SECONDS
        database = self._inbox.database
        embedded = set(
            database.column("SELECT id FROM features JOIN waiting USING (id) WHERE weights = ?", served.weights)
        )
        self._embedded = (served.weights, embedded)
        missing = [photo.id for photo in photos if photo.id not in embedded][: max(FIRST_SHOWING, len(embedded))]
        # A quarter of a batch, since a prediction that arrives has to wait for it.
        size = batch_size(served.view.size, served.learner.runtime.device) // 4
        for start in range(0, len(missing), size):
            self._yield_to_predictions()
            if interrupted():
                return IDLE_SECONDS
            embedded.update(self._embed(served, missing[start : start + size]))
        started = time.monotonic()
        self._arrange(served)
        # Or a trickle of photos into a large inbox would keep a core arranging.
        return 0 if len(embedded) < len(photos) else time.monotonic() - started

    def _yield_to_predictions(self) -> None:
        deadline = time.monotonic() + MOST_YIELDED_SECONDS
        while (left := min(deadline, self._batcher.last_busy + QUIET_SECONDS) - time.monotonic()) > 0:
            time.sleep(left)

    def _embed(self, served: Served, keys: list[str]) -> list[str]:
        def decoded(key: str) -> np.ndarray | str:
            try:
                return pictures.pixels_of(self._inbox.original(key).read(), served.view)
            except (KeyError, ValueError) as error:
                return str(error)

        outcomes = dict(zip(keys, self._decoders.map(decoded, keys), strict=True))
        self._inbox.mark_unreadable({key: each for key, each in outcomes.items() if isinstance(each, str)})
        images = {key: each for key, each in outcomes.items() if not isinstance(each, str)}
        if images:
            rows = self._batcher.network.submit(served.learner.embed, list(images.values())).result()
            values = [(served.weights, row.tobytes(), key) for key, row in zip(images, rows, strict=True)]
            with self._inbox.database.transaction() as connection:
                connection.executemany("REPLACE INTO features SELECT id, ?, ? FROM photos WHERE id = ?", values)
        return list(images)

    def _arrange(self, served: Served) -> None:
        query = "SELECT id, row FROM waiting JOIN features USING (id) WHERE weights = ? ORDER BY arrival"
        found = {}
        if rows := dict(self._inbox.database.rows(query, served.weights)):
            features = np.stack([np.frombuffer(row, np.float32) for row in rows.values()])
            found = {each.path: each for each in arrange(served.learner, list(rows), features)}
        with self._inbox.changing():
            self._found = (served.version, found)
