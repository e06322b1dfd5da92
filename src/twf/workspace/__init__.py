"""The one owner of a model directory. Only the calls that need tensors import torch."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twf.data.names import clean_name
from twf.errors import ModelError, SettingsError, UpdateRefusedError
from twf.model.state import PARTS, Event, State, licences_of
from twf.results import Update
from twf.runtime.files import StrPath
from twf.runtime.licences import bars_commercial_use
from twf.runtime.progress import SILENT, Progress
from twf.store.directory import Store
from twf.store.lineage import Lineage, find_slots
from twf.workspace.copying import copy_state

if TYPE_CHECKING:
    from twf.learner import Learner
    from twf.model.model import Model
    from twf.readouts import Readout
    from twf.store.gallery import Gallery, StoredImage


class Workspace:
    """A model directory, which need not exist yet. Each change takes its lock, and is atomic."""

    def __init__(self, path: StrPath) -> None:
        self._store = Store(path)
        self.path, self.resume_file, self.locked = self._store.path, self._store.resume_file, self._store.locked
        self._galleries: dict[str, Gallery] = {}  # the last that was read, by version

    @property
    def inbox(self) -> Path:
        """Where a server keeps uploads and decisions."""
        return Path(f"{self.path.resolve()}.inbox")

    @property
    def version(self) -> str | None:
        """Changes whenever the current state does. None while there is no model."""
        return next((state.identity for state in self._store.states()[-1:]), None)

    def info(self) -> dict[str, Any]:
        *earlier, state = self._store.kept()
        images = dict.fromkeys(state.classes, 0)
        for name, count in zip(state.slots, state.counts, strict=True):
            if name is not None:
                images[name] += count
        return {
            "classes": state.classes,
            "updates": state.updates,
            "images": images,
            "stored_images": state.stored,
            "held_back_images": state.held_back,
            "rollbacks": len(earlier),
            "bytes": self._store.whole_size(),
            "state_bytes": self._store.size(state.files.values()),
            "format": state.format,
            "licences": (licences := licences_of(state)),
            "bars_commercial_use": any(map(bars_commercial_use, licences.values())),
            "settings": state.settings,
        }

    def history(self) -> list[dict[str, Any]]:
        """What was done to the model, oldest first."""
        state = self._store.kept()[-1]
        return [
            {**event.model_dump(mode="json", exclude={"slots"}), "classes": state.names_of(event.slots)}
            for event in state.history
        ]

    def open(self, *, predict_only: bool = False, **arguments: Any) -> "Learner":
        def restored(state: State) -> "Learner":
            version = state.identity  # before any migration
            from twf.learner import Learner
            from twf.store.tensors import naming_damage, read_tensors

            with naming_damage(self._store):
                parts = read_tensors(self._store, state, ("frozen", "student", "readout") if predict_only else PARTS)
                learner = Learner.restore(state, parts, **arguments)
            learner.model.origins[self.path.resolve()] = version
            return learner

        return self._read(restored)

    def gallery(self) -> "Gallery":
        """The current state's images. They are read once for each version, without the network."""

        def current(state: State) -> "Gallery":
            from twf.store.contents import read_contents
            from twf.store.gallery import Gallery

            version = state.identity
            gallery = self._galleries.get(version) or Gallery(read_contents(self._store, state))
            self._galleries = {version: gallery}
            return gallery

        return self._read(current)

    def images(self, label: str | None = None, *, out: StrPath | None = None) -> list["StoredImage"]:
        """The stored and held-back images, of all classes or one. With `out`, also written there as class folders."""
        if label is not None:
            state = self._store.kept()[-1]
            label = state.slots[find_slots(state, label)[0]]
        gallery = self.gallery()
        chosen = [image for image in gallery.images if label in (None, image.label)]
        if out is not None:
            gallery.write(out, chosen)
        return chosen

    def _read[T](self, reader: Callable[[State], T]) -> T:
        """Takes no lock. If a writer removes a file meanwhile, the index has moved on, and this starts again."""
        state = self._store.kept()[-1]
        try:
            return reader(state)
        except ModelError:
            if self._store.kept()[-1].files == state.files:
                raise
            return self._read(reader)

    def update(
        self,
        data: Any,
        *,
        validation: Any = None,
        max_drop: float | None = None,
        skip_bad: bool = False,
        **arguments: Any,
    ) -> Update:
        """Open or create the model with `Learner`'s `arguments`, learn and commit. An interrupted call resumes."""
        from twf.learner import Learner
        from twf.runtime.ranks import ALONE

        ranks = arguments.get("ranks", ALONE)
        with self.locked() if ranks.leads else contextlib.nullcontext():
            ranks.wait()
            if len(set(ranks.collect([self.version]))) > 1:
                raise ModelError(f"the processes see different models at {self.path}; it must be on shared storage")
            learner = self.open(**arguments) if self.version else Learner(**arguments)
            try:
                update = learner.learn(
                    data, validation=validation, max_drop=max_drop, skip_bad=skip_bad, resume_file=self.resume_file
                )
            except UpdateRefusedError:
                self.resume_file.unlink(missing_ok=True)
                raise
            learner.save(self.path)
        return update

    def relabel(self, labels: Mapping[str, Any], **arguments: Any) -> Update:
        """Learn stored images again under new labels, given by id. Takes `update`'s `arguments`."""
        if not labels:
            raise SettingsError("give the id and the new label of at least one stored image")
        with self.locked():  # or an image that is forgotten meanwhile would come back
            return self.update(self.gallery().under(labels), **arguments)

    def commit(self, model: "Model", overwrite: bool = False) -> None:
        """Make `model` the current state, if it continues the one that is there."""
        from twf.store.tensors import write_tensors

        store, place, origins = self._store, self.path.resolve(), model.origins
        with store.changing():
            kept = [] if overwrite else store.states()
            if kept and kept[-1].identity not in ([origins[place]] if place in origins else origins.values()):
                raise ModelError(
                    f"{self.path} holds a model that this learner does not continue; "
                    "load it and learn again, save elsewhere, or give `overwrite=True`"
                )
            state = write_tensors(store, model.knowledge.state, model.tensors())
            store.commit([*(old for old in kept if old.identity != state.identity), state])
        model.knowledge.state, origins[place] = state, state.identity

    def rollback(self) -> None:
        """Restore the state before the last learn, rename or rebuild."""
        with self._store.changing():
            *earlier, _ = self._store.kept()
            if not earlier:
                raise ModelError(f"{self.path} keeps no earlier state to go back to")
            for part in earlier[-1].files:  # never trade a good state for a damaged one
                self._store.read_part(earlier[-1], part)
            self._store.commit(earlier)

    def rename(self, old: str, new: str, *, merge: bool = False) -> None:
        """Rename a class, or with `merge` join it to the class `new`."""
        with self._store.changing():
            states, new = self._store.kept(), clean_name(new)
            state = states[-1].model_copy(deep=True)
            slots = find_slots(state, old)
            others = [slot for slot in state.slots_of(new) if slot not in slots]
            if others and not merge:
                raise SettingsError(f"the class '{new}' exists; to join '{old}' to it, give `merge=True`")
            if merge and not others:
                raise SettingsError(f"there is no other class '{new}' to merge into")
            for slot in slots:
                state.slots[slot] = state.slots[others[0]] if merge else new
            state.history.append(Event(action="merge" if merge else "rename", slots=slots))
            self._store.commit([*states, state])

    def forget(
        self,
        classes: str | Iterable[str] = (),
        *,
        images: StrPath | Iterable[StrPath] = (),
        readout: Any = None,
        progress: Progress = SILENT,
    ) -> int:
        """Returns how many stored images left the current state. There is no rollback; weights are not unlearned.

        Each of `images` is a file, whose resized and recompressed copies go too, or else an id or a source name.
        """
        classes = [classes] if isinstance(classes, str) else list(classes)
        wanted = [images] if isinstance(images, str | os.PathLike) else list(images)
        if not classes and not wanted:
            raise SettingsError("name a class to forget, or give `images`")
        with self._store.changing():
            states = self._store.kept()
            latest, lineage = states[-1], Lineage(states)
            # An interrupted call may have left only its old files to delete. What it forgot is unknown by now.
            finishing = self._store.forgetting.exists() and latest.history[-1].action == "forget"
            self._store.sweep()
            self._store.forgetting.unlink(missing_ok=True)
            doomed = {each for name in classes for each in lineage.find(name, must=not finishing)}
            if len(latest.names_of(lineage.slots(latest, doomed))) == len(latest.classes):
                raise SettingsError("that would leave no class; delete the model directory instead")

            from twf.store.erasure import Erasure
            from twf.store.search import Search

            erasure = Erasure(self._store, _readouts(states, readout))
            search = Search(erasure.kept, progress, lenient=finishing)
            search.look_for(wanted)
            self.resume_file.unlink(missing_ok=True)
            removed = erasure.erase(lineage, doomed, search.found)
        if (self.inbox / "inbox.sqlite").exists():
            from twf.inbox.lessons import settle_unattended

            settle_unattended(self)
        search.report(others_forgotten=bool(doomed))
        return removed

    def copy(self, destination: StrPath, *, images: bool = True, progress: Progress = SILENT) -> None:
        """Put the current state into a new or empty directory. Without `images`, no trace of one goes along."""
        target = Store(destination)
        target.refuse_unless_empty()
        self._read(lambda state: copy_state(self._store, state, target, images, progress))

    def rebuild(self, *data: Any, skip_bad: bool = False, **arguments: Any) -> Update:
        """Train anew on the stored images and any `data`, under `Learner`'s `arguments`. It can be rolled back."""
        self._store.kept()
        from twf.workspace.rebuilding import rebuild

        with self.locked():
            return rebuild(self._store, data, skip_bad, arguments)


def _readouts(states: list[State], given: Any) -> "Callable[[State], type[Readout]]":
    """Since a rebuild the states may differ in their readout. The one that is `given` is for those that have it."""
    from twf.readouts import READOUTS
    from twf.update.recipe import stored_readout

    name = None if given is None else READOUTS.name(given)
    if all(state.settings["readout"] != name for state in states):
        stored_readout(states[-1].settings, given)
    return lambda state: stored_readout(state.settings, given if state.settings["readout"] == name else None)


def load(path: StrPath, *, predict_only: bool = False, **arguments: Any) -> "Learner":
    """Open a model directory, without the network and without running code from it.

    Takes `Learner`'s arguments, and refuses those that contradict the model. A model with its own `method`,
    `backbone` or `readout` needs that given again. `predict_only` skips the training state.
    """
    return Workspace(path).open(predict_only=predict_only, **arguments)


def info(path: StrPath) -> dict[str, Any]:
    return Workspace(path).info()


def history(path: StrPath) -> list[dict[str, Any]]:
    return Workspace(path).history()


def images(path: StrPath, label: str | None = None, *, out: StrPath | None = None) -> list["StoredImage"]:
    return Workspace(path).images(label, out=out)


def rollback(path: StrPath) -> None:
    Workspace(path).rollback()


def rename(path: StrPath, old: str, new: str, *, merge: bool = False) -> None:
    Workspace(path).rename(old, new, merge=merge)


def forget(path: StrPath, classes: str | Iterable[str] = (), **options: Any) -> int:
    return Workspace(path).forget(classes, **options)


def copy(path: StrPath, destination: StrPath, **options: Any) -> None:
    Workspace(path).copy(destination, **options)


def rebuild(path: StrPath, *data: Any, **arguments: Any) -> Update:
    return Workspace(path).rebuild(*data, **arguments)
