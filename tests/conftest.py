import json
from typing import NamedTuple

import pytest
from hypothesis import settings

from twf import cli

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TWF_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def command(capsys):
    """Run the command line in this process, and check its exit code."""

    def run(*arguments, code=0):
        outcome = Outcome(cli.run(list(map(str, arguments))), *capsys.readouterr())
        assert outcome.code == code, outcome.err
        return outcome

    return run
