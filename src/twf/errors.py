"""Errors that a user can act on. They name settings in backticks, which the command line words as flags."""

import importlib
import re
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from twf.results import Update


class TwfError(Exception):
    """Base of every error that twf raises on purpose."""


class SettingsError(TwfError, ValueError):
    """An option is unknown, out of range, or contradicts the model."""


class DataError(TwfError, ValueError):
    """Images or labels cannot be used as given."""


class MissingSplitError(DataError):
    """The data has splits, but not the one that is needed."""


class BadImagesError(DataError):
    """Some images cannot be decoded. `problems` pairs each name with its reason."""

    def __init__(self, problems: Sequence[tuple[str, str]], can_skip: bool = True) -> None:
        self.problems = list(problems)
        listing = "".join(f"\n  {name}: {reason}" for name, reason in problems)
        advice = "; fix them or give `skip_bad=True`" if can_skip else ""
        super().__init__(f"{len(problems)} image(s) cannot be read{advice}:{listing}")


class ModelError(TwfError):
    """A model directory cannot be read or written."""


class WriteError(ModelError, OSError):
    """A place is read-only, or its disk is full."""


class TrainingError(TwfError):
    """An update failed; the model is as it was."""


class UpdateRefusedError(TwfError):
    """An update cost the old classes more than `max_drop`; the model is as it was."""

    def __init__(self, message: str, update: "Update") -> None:
        super().__init__(message)
        self.update = update


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that holds it."""
    from importlib.metadata import requires  # slow to import

    try:
        return importlib.import_module(module)
    except ImportError as error:
        needs = [line for line in requires("twf") or () if re.search(rf"extra == .{extra}.", line)]
        packages = " ".join(re.split(r"[^\w-]", line)[0] for line in needs)
        raise TwfError(f"this needs twf's '{extra}' extra; install it with: pip install {packages}") from error


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
