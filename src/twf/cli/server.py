"""serve."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from twf.cli import options as o
from twf.cli.display import print_json, say
from twf.errors import SettingsError, require

Port = Annotated[int, Option(metavar="N", min=0, max=65535, help="The port to serve on; 0 takes any that is free.")]


@o.takes_learner_options
def serve(
    model: o.ModelDirectory,
    port: Port = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but this machine's own needs --token.")] = "127.0.0.1",
    token: Annotated[
        str | None, Option("--token", metavar="SECRET", envvar="TWF_TOKEN", help="Ask every client for this.")
    ] = None,
    inbox: Annotated[Path | None, Option(metavar="DIR", help="Show the photos in this folder, unchanged.")] = None,
    read_only: Annotated[bool, Option("--read-only", help="Serve predictions and nothing else.")] = False,
    method: Annotated[str | None, Option(metavar="M", help="For a new model, or one of your own code.")] = None,
    *,
    given: dict[str, Any],
    json: o.Json = False,
) -> None:
    """Serve MODEL, which may be new, as a REST API and a page."""
    given |= {"method": method}
    o.must_exist(inbox)
    own = {"host": host, "port": port, "token": token, "inbox": inbox, "read_only": read_only}
    if misplaced := own.keys() & given.keys():
        raise SettingsError(f"'{min(misplaced)}' is not for --set; see --help")
    run_server(model, json, **own, **given)


def need_server() -> None:
    for module in ("fastapi", "uvicorn", "python_multipart"):
        require(module, "serve")


def run_server(model: Path, json: bool, **arguments: Any) -> None:
    need_server()
    from twf.server.listening import listening

    usual = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that it cleans up, as after Ctrl-C
    try:
        with listening(model, **arguments) as server:
            print_json({"url": server.url}) if json else say(f"Serving {model} at {server.url}  (Ctrl-C stops it)")
            sys.stdout.flush()
            server.run()
    finally:
        signal.signal(signal.SIGTERM, usual)


COMMANDS = (serve,)
