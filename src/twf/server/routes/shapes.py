"""What endpoints answer, for the OpenAPI description, where the library has no class of its own for it."""

from typing import Literal

from pydantic import BaseModel

from twf.server.jobs import Job


class Problem(BaseModel):
    name: str
    reason: str


class Failure(BaseModel):
    detail: str
    problems: list[Problem] = []


class InboxStatus(BaseModel):
    revision: int
    photos: int
    sorted: int
    problem: str | None


class Health(BaseModel):
    status: Literal["ok"]
    version: str | None
    name: str
    read_only: bool
    problem: str | None
    inbox: InboxStatus | None
    job: Job | None
    limits: dict[str, int]


class Chance(BaseModel):
    label: str
    probability: float


class Answer(BaseModel):
    path: str
    label: str | None
    probability: float
    novelty: float
    top: list[Chance] = []


class Neighbour(BaseModel):
    id: str
    path: str
    label: str
    similarity: float


class Explained(Answer):
    unfamiliar: bool
    neighbours: list[Neighbour]
    heatmap: list[list[float]]
    picture: str


class Decision(BaseModel):
    id: str
    label: str | None
    discarded: bool


class Photo(Decision):
    name: str
    width: int
    height: int
    suggestion: str | None
    group: int | None
    nearest: str | None
    doubt: float | None
    error: str | None


class Listing(BaseModel):
    revision: int
    undo: int
    learned: int
    photos: list[Photo]


class Uploaded(BaseModel):
    revision: int
    added: list[str]
    duplicates: int
    rejected: list[Problem]


class Decided(BaseModel):
    revision: int
    undo: int
    changed: list[Decision]


class Emptied(BaseModel):
    revision: int
    removed: int


class Changed(BaseModel):
    version: str
    removed: int = 0


class Class(BaseModel):
    name: str
    learned: int
    stored: int
    cover: str | None
