"""What a read-only server answers too."""

import asyncio
import dataclasses
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request, Response, UploadFile

from twf.data.decode import View
from twf.errors import BadImagesError
from twf.inbox import limits, pictures
from twf.results import Prediction
from twf.server.guard import unauthorised
from twf.server.replies import Json
from twf.server.routes import shapes
from twf.server.routes.common import Body, TheService, name_of

router = APIRouter(tags=["predicting"])
LIMITS = {name.lower(): getattr(limits, name) for name in ("FILES", "BYTES", "PIXELS", "INBOX", "NAME")}
MOST_TOP = 1000


class Credentials(Body):
    token: str


@router.post("/session", status_code=204)
async def session(request: Request, given: Credentials) -> Response:
    """Trade the token for a cookie, by which a browser is let in."""
    token, response = request.app.state.token, Response(status_code=204)
    if token is not None:
        if not token.matches(given.token):
            raise unauthorised("that is not this server's token")
        secure = request.headers.get("origin", "").startswith("https:")
        # Without a path, the browser takes this request's folder, under whatever prefix a proxy gives it.
        response.set_cookie(token.cookie_name, token.cookie, path=None, secure=secure, httponly=True, samesite="strict")
    return response


@router.get("/health", response_model=shapes.Health)
def health(service: TheService) -> Json:
    """The version of the model that is being served, the inbox's revision, and the latest job in brief."""
    desk, inbox, job, problems = service.desk, None, None, dict(service.problems)
    if desk and (latest := desk.jobs.latest):  # first, so that the rest is no older than a job that is done
        job = dataclasses.replace(latest, notes=[], examples={}, result=None)
    served = service.live.current
    if desk:
        revision, photos = desk.inbox.listing()
        stuck = problems.get("sorting") or problems.get("folder") or desk.folder.problem
        done = desk.sorter.progress(served, photos)
        inbox = {"revision": revision, "photos": len(photos), "sorted": done, "problem": stuck}
    facts = {"status": "ok", "version": served.version, "name": service.workspace.path.name, "read_only": not desk}
    problem = service.live.problem or problems.get("model")
    return Json({**facts, "problem": problem, "inbox": inbox, "job": job, "limits": LIMITS})


@router.get("/info", response_model=dict[str, Any])
def info(service: TheService) -> Json:
    """The model's classes and settings."""
    service.live.taught()
    return Json(service.workspace.info())


@router.post("/predict", response_model=list[shapes.Answer])
async def predict(
    service: TheService,
    file: list[UploadFile],
    top: Annotated[int, Query(ge=1, le=MOST_TOP, description="Also give this many likeliest classes.")] = 1,
    unknown: Annotated[bool, Query(description="Give no label to unfamiliar images.")] = False,
    max_novelty: Annotated[float | None, Query(ge=0, allow_inf_nan=False, description="The same, above this.")] = None,
) -> Json:
    """Classify images."""
    served = service.live.taught()
    decoding = (asyncio.wrap_future(service.decoders.submit(_decoded, each, served.view)) for each in file)
    images, names = await asyncio.gather(*decoding), list(map(name_of, file))
    if problems := [(name, each) for name, each in zip(names, images, strict=True) if isinstance(each, str)]:
        raise BadImagesError(problems)
    pixels = [each for each in images if not isinstance(each, str)]
    asked = service.batcher.predict(served.learner, pixels, top, unknown if max_novelty is None else max_novelty)
    found = await asyncio.wrap_future(asked)
    return Json([_answer(name, each, top > 1) for name, each in zip(names, found, strict=True)])


def _decoded(file: UploadFile, view: View) -> np.ndarray | str:
    try:
        return pictures.pixels_of(file.file.read(), view)
    except ValueError as error:
        return str(error)


def _answer(name: str, found: Prediction, ranked: bool) -> dict[str, Any]:
    top = {"top": [{"label": label, "probability": chance} for label, chance in found.top.items()]} if ranked else {}
    return {"path": name, "label": found.label, "probability": found.probability, "novelty": found.novelty, **top}
