import dataclasses
import inspect
import typing
from importlib.metadata import version

from helpers import python

import twf

UNDOCUMENTED = {"model", "recipe", "restore", "embedder", "stored"}


def own_types(hint):
    if typing.get_args(hint):
        return {kind for argument in typing.get_args(hint) for kind in own_types(argument)}
    fields = typing.get_type_hints(hint).values() if dataclasses.is_dataclass(hint) else ()
    own = {hint} if getattr(hint, "__module__", "").startswith("twf") else set()
    return own.union(*map(own_types, fields))


def test_every_type_that_a_call_returns_is_public():
    public = [getattr(twf, name) for name in twf.__all__]
    members = [
        each
        for kind in (twf.Learner, twf.Workspace)
        for name, each in vars(kind).items()
        if name[0] != "_" and name not in UNDOCUMENTED
    ]
    calls = [getattr(each, "fget", each) for each in (*filter(inspect.isfunction, public), *members)]
    hints = [call.__annotations__["return"] for call in calls]
    returned = {kind for hint in hints for kind in own_types(getattr(twf, hint) if isinstance(hint, str) else hint)}
    assert {twf.Regression, twf.Findings, twf.Predictor, twf.Learner} <= returned <= set(public)


def test_looking_after_a_directory_does_not_import_torch(model):
    calls = "w.rename('a', 'z'); w.rollback(); print(len(w.version), len(w.history()), twf.info(w.path)['classes'])"
    done = python(
        "-c", f"import sys, twf; w = twf.Workspace(sys.argv[1]); {calls}; print('torch' in sys.modules)", model
    )
    assert done.stdout == "64 2 ['a', 'b', 'c', 'd']\nFalse\n"


def test_the_version_is_the_packages(command):
    assert command("--version").out == f"twf {version('twf')}\n"
