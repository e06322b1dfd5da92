"""The command line: parse, call, print. Commands import torch only once their arguments are known to be sound."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

import twf
from twf.cli import curating, learning, research, server, serving, upkeep
from twf.cli.display import printable
from twf.cli.wildcards import expanding_wildcards
from twf.cli.wording import with_flags
from twf.errors import TwfError, UpdateRefusedError

REFUSED = 3
INTERRUPTED = 130

app = typer.Typer(
    help="Teach a pretrained image classifier new classes, update after update, without forgetting.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for group in (learning, serving, server, curating, upkeep, research):
    for command in group.COMMANDS:
        app.command()(expanding_wildcards(command))


@app.callback(invoke_without_command=True)
def _options(version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False) -> None:
    if version:
        print(f"twf {twf.__version__}")
        raise typer.Exit


def run(arguments: list[str]) -> int:
    """Run a command; return its exit code."""
    try:
        with _honouring_ctrl_c():
            return app(arguments or ["--help"], prog_name="twf", standalone_mode=False) or 0
    except UpdateRefusedError as error:
        return _fail(error, REFUSED)
    except TwfError as error:
        return _fail(error)
    except typer.TyperException as error:
        return _fail(error.format_message(), 2)
    except (typer.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename and error.strerror else error)
    except MemoryError:
        return _fail("out of memory")


@contextmanager
def _honouring_ctrl_c() -> Iterator[None]:
    """A library that is interrupted midway may raise an error of its own, which would pass for a real fault."""
    pressed = False

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        raise KeyboardInterrupt

    usual = signal.getsignal(signal.SIGINT)
    if usual is not signal.SIG_IGN:  # as in a background job
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except Exception:
        if pressed:
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, usual)


def _fail(message: object, code: int = 1) -> int:
    print(f"twf: {printable(with_flags(message))}", file=sys.stderr)
    return code


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        encoding = None if stream.isatty() else "utf-8"  # Windows would write files and pipes in its old code page
        stream.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    sys.exit(run(sys.argv[1:]))
