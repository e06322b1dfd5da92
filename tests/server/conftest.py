import shutil

import pytest
from running import running


@pytest.fixture(scope="session")
def shared(saved, tmp_path_factory):
    """A server on classes a to d, for tests that leave its model alone."""
    with running(shutil.copytree(saved, tmp_path_factory.mktemp("shared") / "model"), device="cpu") as client:
        yield client


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    return tmp_path / "photos"


@pytest.fixture
def client(model, folder):
    with running(model, inbox=folder, device="cpu") as client:
        yield client
