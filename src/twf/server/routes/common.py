"""What endpoints take."""

import contextlib
from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, HTTPException, Request, UploadFile
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from twf.data.names import clean_name
from twf.inbox import limits
from twf.server.desk import Desk
from twf.server.service import Service

LONGEST_FILE_NAME = 1000


async def _service(request: Request) -> Service:
    return request.app.state.service


async def _desk(request: Request) -> Desk:
    return request.app.state.service.desk


TheService = Annotated[Service, Depends(_service)]
TheDesk = Annotated[Desk, Depends(_desk)]
Id = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
Name = Annotated[str, Field(min_length=1, max_length=limits.NAME), AfterValidator(clean_name)]
KnownName = Annotated[str, Field(min_length=1, max_length=10 * limits.NAME), AfterValidator(clean_name)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def name_of(file: UploadFile) -> str:
    """It is only ever shown."""
    return (file.filename or "unnamed")[-LONGEST_FILE_NAME:]


@contextlib.contextmanager
def finding(what: str) -> Iterator[None]:
    try:
        yield
    except KeyError:
        raise HTTPException(404, f"there is no such {what}") from None
