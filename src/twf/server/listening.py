"""Listening on an address. Its mistakes are refused before torch is imported."""

import contextlib
import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import uvicorn

from twf.errors import SettingsError
from twf.inbox import limits
from twf.runtime.files import StrPath
from twf.server.guard import is_loopback

if TYPE_CHECKING:
    from twf.server.service import Service

KEEP_ALIVE_SECONDS = 75  # longer than proxies keep a connection, so that they are the ones to close it
CLOSING_SECONDS = 10


@dataclass(frozen=True)
class Server:
    url: str
    service: "Service"
    listener: socket.socket
    uvicorn: uvicorn.Server

    def run(self) -> None:
        """Until a signal arrives, or `stop` is called."""
        self.uvicorn.run([self.listener])

    def stop(self) -> None:
        self.uvicorn.should_exit = True


@contextlib.contextmanager
def listening(
    model: StrPath, host: str = "127.0.0.1", port: int = 8000, token: str | None = None, **arguments: Any
) -> Iterator[Server]:
    """`arguments` are `Service`'s."""
    with _bound(host, port, token) as listener:
        from twf.server.app import create_app
        from twf.server.service import Service

        with Service(model, **arguments) as service:
            config = uvicorn.Config(
                create_app(service, token),
                interface="asgi3",
                lifespan="off",
                ws="none",
                log_level="warning",
                access_log=False,
                proxy_headers=False,
                server_header=False,
                limit_concurrency=limits.CONNECTIONS,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=CLOSING_SECONDS,
            )
            address, port = listener.getsockname()[:2]
            url = f"http://[{address}]:{port}/" if ":" in address else f"http://{address}:{port}/"
            yield Server(url, service, listener, uvicorn.Server(config))


def _bound(host: str, port: int, token: str | None) -> socket.socket:
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise SettingsError("`token` must be ASCII letters, digits or punctuation, without spaces")
    if token is None and not is_loopback(host):
        raise SettingsError(f"others could reach the model at '{host}'; give `token`, or set TWF_TOKEN")
    host = "127.0.0.1" if host.lower() == "localhost" else host.strip("[]")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise SettingsError(f"cannot listen on {host}:{port}: {reason}; give another `port` or `host`") from None
    # asyncio sets this only on sockets of its own making. Without it, each answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
