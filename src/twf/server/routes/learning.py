"""Explaining an answer, and the jobs: learning, fixing and exporting."""

import asyncio
import base64
from typing import Annotated

from fastapi import APIRouter, Form, Query, UploadFile
from fastapi.responses import FileResponse
from pydantic import Field

import twf
from twf.errors import BadImagesError
from twf.inbox import pictures
from twf.server.jobs import Job
from twf.server.live import Served
from twf.server.replies import Json
from twf.server.routes import shapes
from twf.server.routes.common import Body, Id, Name, TheDesk, TheService, finding, name_of

router = APIRouter(tags=["learning"])
MOST_NEIGHBOURS = 100
TOP = 5


class Lesson(Body):
    ids: set[Id] | None = None
    max_drop: float | None = Field(None, ge=0)


class Export(Body):
    int8: bool = False


class Onnx(FileResponse):
    media_type = "application/octet-stream"


@router.post("/explain", response_model=shapes.Explained)
async def explain(
    service: TheService, file: UploadFile, neighbours: Annotated[int, Query(ge=1, le=MOST_NEIGHBOURS)] = 5
) -> Json:
    """The answer for an image, with the nearest stored images and a heatmap."""
    return await asyncio.wrap_future(service.explainer.submit(_explained, service.live.taught(), file, neighbours))


def _explained(served: Served, file: UploadFile, neighbours: int) -> Json:
    try:
        pictures.pixels_of(content := file.file.read(), served.view)  # so that a bad file is refused by name
        picture = pictures.picture(content, pictures.PREVIEW_SIDE, served.view.framing)
    except ValueError as error:
        raise BadImagesError([(name_of(file), str(error))]) from None
    found = twf.explain(served.learner, content, neighbours=neighbours, top=TOP)
    facts = {**found.summary(), "path": name_of(file), "unfamiliar": found.novelty > served.learner.max_novelty}
    return Json({**facts, "picture": f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"})


@router.post("/fix", status_code=202, response_model=Job)
def fix(desk: TheDesk, file: UploadFile, label: Annotated[Name, Form()]) -> Json:
    """Learn one image now."""
    with desk.jobs.turn() as held:
        try:
            key, _ = desk.inbox.upload(name_of(file), file.file.read(), desk.spelling()(label))
        except ValueError as error:
            raise BadImagesError([(name_of(file), str(error))]) from None
        return Json(desk.learn(held, "fix", {key}), 202)


@router.post("/learn", status_code=202, response_model=Job)
def learn(desk: TheDesk, lesson: Lesson | None = None) -> Json:
    """Learn the inbox's labelled photos, or those of them that are in `ids`."""
    lesson = lesson or Lesson(max_drop=None)
    with desk.jobs.turn() as held:
        return Json(desk.learn(held, "learn", lesson.ids, lesson.max_drop), 202)


@router.post("/export", status_code=202, response_model=Job)
def export(desk: TheDesk, given: Export | None = None) -> Json:
    """Write the model as ONNX. The job's `file` is the download."""
    return Json(desk.export(bool(given and given.int8)), 202)


@router.get("/jobs/{job}", response_model=Job)
async def watch(desk: TheDesk, job: Id) -> Json:
    with finding("job"):
        return Json(desk.jobs.find(job))


@router.delete("/jobs/{job}", response_model=Job)
def cancel(desk: TheDesk, job: Id) -> Json:
    """Answers once the job has stopped."""
    with finding("job"):
        return Json(desk.jobs.cancel(job))


@router.get("/jobs/{job}/file", response_class=Onnx)
def download(desk: TheDesk, job: Id) -> Onnx:
    """It is kept until the next export, or until the model changes."""
    with finding("export"):
        file = desk.exported(job)
    return Onnx(file, filename=file.name, media_type=Onnx.media_type)
