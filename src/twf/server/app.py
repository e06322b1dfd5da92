"""The application: the API under /api, the page at /, and the guards in front of both."""

import os
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

import twf
from twf.inbox import limits
from twf.server.admission import Admission
from twf.server.guard import SESSION, Guard, Token
from twf.server.replies import EXPECTED
from twf.server.routes import inbox, learning, predicting, shapes, upkeep
from twf.server.service import Service

STATIC = Path(__file__).with_name("static")
DESCRIPTION = "/api/openapi.json"
READ_ONLY = {"/api/health", "/api/info", "/api/predict", SESSION, DESCRIPTION}
# Python takes these from Windows' registry, where scripts often pass for plain text.
TYPES = {".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".json": "application/json"}
TYPES |= {".css": "text/css; charset=utf-8", ".svg": "image/svg+xml", ".png": "image/png", ".woff2": "font/woff2"}


class Page(StaticFiles):
    def file_response(self, full_path: str | os.PathLike[str], *arguments: Any, **options: Any) -> Response:
        response = super().file_response(full_path, *arguments, **options)
        response.headers["Content-Type"] = TYPES.get(Path(full_path).suffix, "application/octet-stream")
        response.headers["Cache-Control"] = "no-cache"
        return response


def create_app(service: Service, secret: str | None) -> ASGIApp:
    token, failure = Token(secret) if secret else None, {"model": shapes.Failure, "description": "A refusal"}
    app = FastAPI(
        title="twf",
        version=twf.__version__,
        description="A server that has a token wants it as `Authorization: Bearer TOKEN`.",
        openapi_url=DESCRIPTION,
        docs_url=None,  # these two fetch their scripts from elsewhere
        redoc_url=None,
        servers=[{"url": ".."}],
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        responses={"4XX": failure, 503: failure, 507: failure},
        exception_handlers=dict.fromkeys([*EXPECTED, Exception], service.wording.answer),
        form_limits={"max_files": limits.FILES, "max_fields": limits.FILES, "max_part_size": 16 * limits.NAME},
    )
    app.state.service, app.state.token = service, token
    for part in (predicting, inbox, learning, upkeep) if service.desk else (predicting,):
        app.include_router(part.router, prefix="/api")
    app.router.default = Page(directory=STATIC, html=True, check_dir=False)
    return Guard(Admission(app), token, None if service.desk else READ_ONLY)
