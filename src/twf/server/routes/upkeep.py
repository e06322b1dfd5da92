"""Classes, stored images and history, and the changes to them."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException
from PIL import Image
from pydantic import Field

from twf.curate.auditing import Audit
from twf.data.names import name_key
from twf.errors import DataError, ModelError
from twf.inbox import pictures
from twf.server.desk import Desk
from twf.server.jobs import Job
from twf.server.replies import Jpeg, Json
from twf.server.routes import shapes
from twf.server.routes.common import Body, Id, KnownName, Name, TheDesk
from twf.store.gallery import StoredImage

router = APIRouter(tags=["upkeep"])


class Labels(Body):
    labels: Annotated[dict[Id, Name], Field(min_length=1)]


class Removal(Body):
    ids: Annotated[list[Id], Field(min_length=1)]


class Forgetting(Body):
    name: KnownName


class Renaming(Body):
    old: KnownName
    new: Name
    merge: bool = False


class Rollback(Body):
    version: str | None = None


def _stored(desk: Desk) -> list[StoredImage]:
    version = desk.live.current.version
    return desk.gallery(version).images if version else []


def _must_be_stored(desk: Desk, ids: Iterable[str]) -> None:
    if strangers := set(ids) - {each.id for each in _stored(desk)}:
        raise HTTPException(404, f"there is no stored image {min(strangers)}")


@router.get("/classes", response_model=list[shapes.Class])
def classes(desk: TheDesk) -> Json:
    """A class's `cover` is the first of its images in the memory, so that a new one does not become its face."""
    if not (version := desk.live.current.version):
        return Json([])
    learned, gallery = desk.workspace.info()["images"], desk.gallery(version)
    newest_first = [gallery.images[position] for position in gallery.rows.rows.argsort()[::-1]]
    counts, covers = Counter(each.label for each in newest_first), {each.label: each.id for each in newest_first}
    return Json(
        [
            {"name": name, "learned": count, "stored": counts[name], "cover": covers.get(name)}
            for name, count in learned.items()
        ]
    )


@router.post("/classes/rename", response_model=shapes.Changed)
def rename(desk: TheDesk, given: Renaming) -> Json:
    """Rename a class, or merge it into another."""
    return Json(desk.change(lambda: desk.workspace.rename(given.old, given.new, merge=given.merge)))


@router.post("/classes/forget", response_model=shapes.Changed)
def forget(desk: TheDesk, given: Forgetting) -> Json:
    """Remove a class from every kept state, for good."""
    return Json(desk.change(lambda: desk.workspace.forget([given.name], readout=desk.arguments.get("readout"))))


@router.get("/images", response_model=list[StoredImage])
def images(desk: TheDesk, label: KnownName | None = None) -> Json:
    key = label and name_key(label)
    return Json([each for each in _stored(desk) if key in (None, name_key(each.label))])


@router.post("/images/relabel", status_code=202, response_model=Job)
def relabel(desk: TheDesk, given: Labels) -> Json:
    _must_be_stored(desk, given.labels)
    spelled = desk.spelling()
    return Json(desk.relabel({key: str(spelled(label)) for key, label in given.labels.items()}), 202)


@router.post("/images/remove", response_model=shapes.Changed)
def remove(desk: TheDesk, given: Removal) -> Json:
    """Remove stored images from every kept state, for good."""
    _must_be_stored(desk, given.ids)
    return Json(desk.change(lambda: desk.workspace.forget(images=given.ids, readout=desk.arguments.get("readout"))))


@router.get("/images/{image}", response_class=Jpeg)
def picture(desk: TheDesk, image: Id) -> Jpeg:
    gallery = desk.gallery(desk.live.taught().version)
    try:
        return Jpeg(pictures.jpeg(Image.fromarray(gallery.pixels(image))))
    except DataError:
        raise HTTPException(404, "there is no such stored image") from None


@router.get("/audit", response_model=Audit)
def audit(desk: TheDesk) -> Json:
    """Likely wrong labels, duplicates and strays among the stored images."""
    return Json(desk.audit(desk.live.taught().version))


@router.get("/history", response_model=list[dict[str, Any]])
def history(desk: TheDesk) -> Json:
    return Json(desk.workspace.history() if desk.live.current.version else [])


@router.post("/rollback", response_model=shapes.Changed)
def rollback(desk: TheDesk, given: Rollback | None = None) -> Json:
    """Undo the last change; with a `version`, only if that is still the model's."""

    def undo() -> None:
        with desk.workspace.locked():
            if given and given.version not in (None, desk.workspace.version):
                raise ModelError("the model has changed since; look at its history first")
            desk.workspace.rollback()

    return Json(desk.change(undo))
