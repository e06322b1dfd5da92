"""What a run came from: its code, its libraries and its machine."""

import ast
import contextlib
import hashlib
import importlib.util
import inspect
import os
import platform
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

import torch

from twf.methods import Feed

PACKAGE = Path(__file__).parents[1]
NO_BEARING = ("cli", "report", "demo")
# Read as twf is loaded, since an edit after that changes nothing that this process computes.
OWN_FILES = {
    file.relative_to(PACKAGE): hashlib.sha256(file.read_bytes()).digest()
    for file in sorted(PACKAGE.rglob("*.py"))
    if file.relative_to(PACKAGE).parts[0] not in NO_BEARING
}
VALUES = int | float | str | tuple | list | dict | Feed
LIBRARIES = (PACKAGE, *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")))


class _File(NamedTuple):
    path: Path
    package: str | None


def code_digest(*parts: Any, within: Sequence[str] = ("*.py",)) -> str:
    """Of the files `within` twf, and of a user's `parts` with all of the user's code that those lead to."""
    pieces = [digest for file, digest in OWN_FILES.items() if any(map(file.match, within))]
    for network in (part for part in parts if isinstance(part, torch.nn.Module)):
        weights = (each.cpu().double().numpy().tobytes() for each in network.state_dict().values())
        pieces += [_plain(network), *weights]
    pieces += [_plain(part) for part in parts if isinstance(part, partial)]
    parts = tuple(part.func if isinstance(part, partial) else part for part in parts)
    kinds = [part if hasattr(part, "__qualname__") else type(part) for part in parts]
    pending, met = [*kinds, *(parent for kind in kinds for parent in getattr(kind, "__mro__", ()))], set()
    while pending:
        thing = pending.pop()
        if isinstance(thing, bytes):
            pieces.append(thing)
        elif (key := thing if isinstance(thing, _File) else id(thing)) not in met:
            met.add(key)
            pending += _imports(thing) if isinstance(thing, _File) else _references(thing, thing in kinds)
    return hashlib.sha256(b"".join(pieces)).hexdigest()[:12]


def _references(thing: Any, given: bool) -> list[Any]:
    """Loaded code, with its values and all it refers to. A notebook has no file, and a file may change after import."""
    module = thing if inspect.ismodule(thing) else sys.modules.get(getattr(thing, "__module__", ""))
    file = Path(getattr(module, "__file__", None) or "")
    if not given and _is_library(module, file):
        return []
    found: list[Any] = []
    if inspect.isfunction(thing):
        found.append(_compiled(thing.__code__).encode())
        named = [*inspect.getclosurevars(thing).nonlocals.values(), thing.__defaults__, thing.__kwdefaults__]
        named += map(thing.__globals__.get, _names(thing.__code__))
    else:
        members = vars(thing).items() if inspect.isclass(thing) else ()
        named = [getattr(each, "__func__", each) for name, each in members if callable(each) or name[:2] != "__"]
    found += [_plain(each) for each in named if isinstance(each, VALUES)]
    if module is not None and file.is_file() and module.__name__ != "__main__":
        found.append(_File(file, module.__package__))
        named += vars(module).values()
    return found + [
        each for each in named if inspect.ismodule(each) or inspect.isclass(each) or inspect.isfunction(each)
    ]


def _plain(value: Any) -> bytes:
    return re.sub(r" at 0x\w+", "", repr(value)).encode()


def _names(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))]


def _imports(file: _File) -> Iterator[bytes | _File]:
    """Its content, and the user's files that it imports, be it for a constant or inside a function."""
    yield (content := file.path.read_bytes())
    for node in ast.walk(ast.parse(content)) if file.path.suffix == ".py" else ():
        names = [each.name for each in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        if isinstance(node, ast.ImportFrom):
            home = "." * node.level + (node.module or "")
            names = [home, *(f"{home}{'.' if node.module else ''}{name}" for name in names)]
        for name in names:
            with contextlib.suppress(ImportError, ValueError):
                spec = importlib.util.find_spec(name, file.package)
                if spec and spec.has_location and not _is_library(None, found := Path(str(spec.origin))):
                    yield _File(found, spec.parent)


def _is_library(module: Any, file: Path) -> bool:
    return any(map(file.is_relative_to, LIBRARIES)) if file.name else getattr(module, "__name__", "") != "__main__"


def _compiled(code: CodeType) -> str:
    constants = [_compiled(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    return repr([code.co_code, code.co_names, [sorted(map(repr, c)) if type(c) is frozenset else c for c in constants]])


def surroundings(device: torch.device) -> dict[str, Any]:
    return {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in ("twf", "torch", "timm")},
        "hardware": {
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            "system": f"{platform.system()} {platform.machine()}",
            "instructions": torch.backends.cpu.get_cpu_capability(),
            "cores": os.cpu_count(),
            "threads": torch.get_num_threads(),
        },
    }
