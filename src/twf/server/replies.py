"""Answers, and failures as answers."""

import dataclasses
import json
import re
import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from twf.errors import BadImagesError, ModelError, TwfError, WriteError

EXPECTED = (HTTPException, RequestValidationError, TwfError, OSError, sqlite3.OperationalError)


class Json(Response):
    """In ASCII, since a file's name need not be valid Unicode."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":"), default=_plain).encode()


def _plain(value: Any) -> Any:
    return vars(value) if dataclasses.is_dataclass(value) else value.tolist()


class Jpeg(Response):
    """Ids name the content, so the browser may keep it."""

    media_type = "image/jpeg"

    def __init__(self, content: bytes, status_code: int = 200) -> None:
        super().__init__(content, status_code, {"Cache-Control": "private, max-age=3600, immutable"})


def refusal(error: HTTPException) -> Json:
    return Json({"detail": error.detail}, error.status_code, error.headers)


class Wording:
    """Words errors for a client, which is not to learn the server's paths."""

    def __init__(self, places: Mapping[Path, str]) -> None:
        self._names = {str(place): name for place, name in places.items() if place != place.parent}
        self._pattern = re.compile("|".join(map(re.escape, sorted(self._names, key=len, reverse=True))))

    def __call__(self, problem: object) -> str:
        if isinstance(problem, sqlite3.OperationalError):
            return f"the inbox cannot be saved: {problem}"
        if isinstance(problem, OSError) and not isinstance(problem, TwfError):
            return problem.strerror or "a file cannot be read or written"
        if isinstance(problem, BaseException) and not isinstance(problem, TwfError):
            return f"an unexpected {type(problem).__name__}; the server's log has the details"
        return self._pattern.sub(lambda match: self._names[match[0]], str(problem))

    async def answer(self, _: Any, error: Exception) -> Json:
        if isinstance(error, HTTPException):
            return refusal(error)
        if isinstance(error, RequestValidationError):  # FastAPI's own answer repeats the input, which may be a token
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"][1:] or first["loc"]))
            return Json({"detail": f"{place}: {first['msg'].removeprefix('Value error, ')}"}, 422)
        if isinstance(error, BadImagesError):
            problems = [{"name": name, "reason": reason} for name, reason in error.problems]
            listing = "; ".join(f"{name}: {reason}" for name, reason in error.problems)
            return Json({"detail": f"cannot read {listing}", "problems": problems}, 422)
        statuses = {WriteError: 507, ModelError: 409, TwfError: 422, OSError: 507, sqlite3.OperationalError: 507}
        status = next((status for kind, status in statuses.items() if isinstance(error, kind)), 500)
        return Json({"detail": self(error)}, status)
