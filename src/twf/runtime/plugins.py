"""Finding a method, readout or backbone by its name, or a user's own by `module:name`."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from twf.errors import SettingsError


def is_plugin(name: str) -> bool:
    return ":" in name


def plugin_name(thing: Any) -> str:
    kind = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{kind.__module__}:{kind.__qualname__}"


def import_plugin(name: str) -> Any:
    """Import `module:name`. Only ever call this with a name that the user gave, never one read from a model."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # console scripts do not search the working directory
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingsError(f"cannot import {name}: {error}") from error


def trusted[T](role: str, stored: str, given: T | None) -> T | str:
    """What to use for a stored name. A model's own word is no reason to import code."""
    if given is None and is_plugin(stored):
        raise SettingsError(f"this model has a {role} of its own code; if you trust it, give `{role}={stored}`")
    return stored if given is None else given


class Registry[T](dict[str, str]):
    """The subclasses of `base` in its package, by name."""

    def __init__(self, role: str, base: type[T], **homes: str) -> None:
        package = base.__module__.rpartition(".")[0]
        super().__init__({name.replace("_", "-"): f"{package}.{home}" for name, home in homes.items()})
        self.role, self.base = role, base

    def name(self, spec: str | type[T]) -> str:
        if not isinstance(spec, str):
            return plugin_name(spec)
        name = spec.strip() if is_plugin(spec) else spec.strip().lower().replace("_", "-")
        if not is_plugin(name) and name not in self:
            raise SettingsError(f"unknown {self.role} '{spec}'; choose from {', '.join(self)}, or give module:Class")
        return name

    def find(self, spec: str | type[T]) -> type[T]:
        if isinstance(spec, str):
            name = self.name(spec)
            spec = import_plugin(name) if is_plugin(name) else pkgutil.resolve_name(self[name])
        if not (isinstance(spec, type) and issubclass(spec, self.base)):
            raise SettingsError(f"{spec!r} is not a subclass of twf.{self.role}s.{self.base.__name__}")
        return spec
