"""The inbox: listing, uploading, looking and deciding."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from fastapi import APIRouter, Form, HTTPException, UploadFile
from pydantic import model_validator

from twf.curate.sorting import Sorted
from twf.errors import BadImagesError, ModelError, SettingsError
from twf.inbox import pictures
from twf.inbox.photos import Photo
from twf.server import decisions
from twf.server.desk import Desk
from twf.server.replies import Jpeg, Json
from twf.server.routes import shapes
from twf.server.routes.common import Body, Id, Name, TheDesk, finding, name_of

router = APIRouter(prefix="/inbox", tags=["inbox"])


class Decision(Body):
    ids: list[Id]
    action: Literal["label", "discard", "clear"]
    label: Name | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.action == "label") != (self.label is not None):
            raise ValueError("a label goes with the action 'label', and with no other")
        return self


class Decisions(Body):
    decisions: list[Decision]


@router.get("", response_model=shapes.Listing)
def listing(desk: TheDesk) -> Json:
    """Every photo that waits, with what the model makes of it and what was decided."""
    inbox = desk.inbox
    with inbox.database.transaction():
        (revision, photos), found = inbox.listing(), desk.sorter.found(desk.live.current)
        facts = {"revision": revision, "undo": decisions.steps(inbox), "learned": len(inbox.learned_uploads())}
    return Json({**facts, "photos": [_described(photo, found.get(photo.id)) for photo in photos]})


def _described(photo: Photo, found: Sorted | None) -> dict[str, Any]:
    facts = {**photo._asdict(), "discarded": bool(photo.discarded)}
    if found is None or photo.error:
        return facts | dict.fromkeys(["suggestion", "group", "nearest", "doubt"])
    doubt = round(1 - found.probability, 4) if found.label and found.probability is not None else 1.0
    return facts | {"suggestion": found.label, "group": found.group, "nearest": found.suggestion, "doubt": doubt}


@router.post("", response_model=shapes.Uploaded)
def upload(
    desk: TheDesk, file: list[UploadFile], label: Annotated[list[Literal[""] | Name] | None, Form()] = None
) -> Json:
    """Add photos, with no `label`, one for all, or one for each."""
    labels = label or [""]
    if len(labels) not in (1, len(file)):
        raise SettingsError(f"there are {len(file)} files but {len(labels)} labels")
    spelled, added, problems = desk.spelling(), [], []
    for each, name in zip(file, labels * len(file), strict=False):
        try:
            key, new = desk.inbox.upload(name_of(each), each.file.read(), spelled(name))
            added += [key] if new else []
        except ValueError as error:
            problems.append((name_of(each), str(error)))
        except ModelError as error:  # the inbox or its disk is full
            if not added:
                raise
            problems.append((name_of(each), "there is no room for it" if isinstance(error, OSError) else str(error)))
    if len(problems) == len(file):
        raise BadImagesError(problems)
    rejected = [{"name": name, "reason": reason} for name, reason in problems]
    duplicates = len(file) - len(added) - len(rejected)
    return Json({"revision": desk.inbox.revision, "added": added, "duplicates": duplicates, "rejected": rejected})


@contextlib.contextmanager
def _looking() -> Iterator[None]:
    try:
        with finding("photo"):
            yield
    except ValueError as error:
        raise HTTPException(422, f"cannot read the photo: {error}") from None


@router.get("/{photo}/thumbnail", response_class=Jpeg)
def thumbnail(desk: TheDesk, photo: Id) -> Jpeg:
    with _looking():
        return Jpeg(desk.inbox.thumbnail(photo))


@router.get("/{photo}/preview", response_class=Jpeg)
def preview(desk: TheDesk, photo: Id) -> Jpeg:
    with _looking():
        return Jpeg(pictures.picture(desk.inbox.original(photo).read(), pictures.PREVIEW_SIDE))


@router.post("/decisions", response_model=shapes.Decided)
def decide(desk: TheDesk, given: Decisions) -> Json:
    """Label, discard or clear photos, as one step of undo."""
    with desk.inbox.database.transaction():
        spelled = desk.spelling()
        wanted = [
            decisions.Decided(key, spelled(each.label), each.action == "discard")
            for each in given.decisions
            for key in each.ids
        ]
        return _decided(desk, decisions.decide(desk.inbox, wanted))


@router.post("/undo", response_model=shapes.Decided)
def undo(desk: TheDesk) -> Json:
    with desk.inbox.database.transaction():
        return _decided(desk, decisions.undo(desk.inbox))


def _decided(desk: Desk, changed: list[decisions.Decided]) -> Json:
    facts = {"revision": desk.inbox.revision, "undo": decisions.steps(desk.inbox)}
    return Json({**facts, "changed": [each._asdict() for each in changed]})


@router.delete("/{which}", response_model=shapes.Emptied)
def empty(desk: TheDesk, which: Literal["discarded", "learned"]) -> Json:
    """Remove the discarded photos, or the copies of uploads that are learned, for good."""
    inbox = desk.inbox
    with inbox.database.transaction():
        removed = inbox.remove(inbox.discarded() if which == "discarded" else inbox.learned_uploads())
        return Json({"revision": inbox.revision, "removed": removed})
