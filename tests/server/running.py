"""A real server on a thread of the test's own process, on a free port of the loopback address."""

import contextlib
import io
import threading
import time

import httpx
from helpers import pictures
from PIL import Image

from twf.server.listening import listening

PATIENCE = 300


def connect(url, headers=None):
    return httpx.Client(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False)


@contextlib.contextmanager
def running(model, token=None, **arguments):
    """Yields a client, whose `service` is the server's own."""
    with listening(model, port=0, token=token, **arguments) as server:
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            with connect(server.url, headers) as client:
                client.service = server.service
                yield client
        finally:
            server.stop()
            thread.join()


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def png(pixels):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def photos(name, count=1, seed=5):
    """Multipart fields."""
    return [("file", (f"{name}{index}.png", png(each))) for index, each in enumerate(pictures(name, count, seed))]


def upload(client, name, count=1, label=None, seed=5):
    return ok(client.post("api/inbox", files=photos(name, count, seed), data={"label": label} if label else {}))[
        "added"
    ]


def health(client):
    return ok(client.get("api/health"))


def inbox(client):
    return {photo["id"]: photo for photo in ok(client.get("api/inbox"))["photos"]}


def sorted_inbox(client, count):
    until(lambda: (status := health(client)["inbox"])["photos"] == status["sorted"] == count)
    return inbox(client)


def ended(client, started, state="done"):
    path = f"api/jobs/{ok(started, 202)['id']}"
    job = until(lambda: (job := ok(client.get(path)))["state"] != "running" and job)
    assert job["state"] == state, job
    return job
