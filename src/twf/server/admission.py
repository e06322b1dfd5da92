"""Bounds on each request's body, and on all that are under way together."""

import asyncio

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from twf.inbox import limits
from twf.server.replies import refusal

UPLOADS = {"/api/predict", "/api/explain", "/api/fix", "/api/inbox"}


def _busy() -> HTTPException:
    return HTTPException(503, "the queue is full; try again in a moment", {"Retry-After": "1"})


def _too_large(most: int) -> HTTPException:
    return HTTPException(413, f"the request is larger than the limit of {most / 2**20:g} MiB")


class Admission:
    def __init__(self, app: ASGIApp) -> None:
        self.app, self.requests, self.bytes = app, 0, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST":  # no other body is read
            return await self.app(scope, receive, send)
        most, received = limits.BYTES if scope["path"] in UPLOADS else limits.JSON_BYTES, 0
        if int(Headers(scope=scope).get("content-length", 0)) > most:
            return await refusal(_too_large(most))(scope, receive, send)
        if self.requests >= limits.QUEUE:
            return await refusal(_busy())(scope, receive, send)

        async def receive_within_limits() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout(limits.SILENT_SECONDS):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "the rest of the request did not arrive", {"Connection": "close"}) from None
            size = len(message.get("body", b""))
            received, self.bytes = received + size, self.bytes + size
            if received > most:
                raise _too_large(most)
            if self.bytes > limits.QUEUE_BYTES:
                raise _busy()
            return message

        self.requests += 1
        try:
            await self.app(scope, receive_within_limits, send)
        finally:
            self.requests, self.bytes = self.requests - 1, self.bytes - received
