"""The fixture freezes format 2, with each state's predictions and list of images. It is never written again.

It has a model of each method, after: learn a and b, learn c and d. `twf-plus` has the default's recipe, with JPEG
images and colours, and keeps four states, since it went on: rename a to ant, pin an image of x to b.
"""

import json
import zipfile

import helpers
import pytest
from helpers import FIXTURES, files_of, labelled

import twf

ARCHIVE = FIXTURES / "format-2.zip"
with zipfile.ZipFile(ARCHIVE) as archive:
    WANTED = json.loads(archive.read("wanted.json"))


@pytest.fixture(params=WANTED)
def released(request, tmp_path):
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(tmp_path, [name for name in archive.namelist() if name.startswith(f"{request.param}/")])
    wanted = WANTED[request.param]
    return tmp_path / request.param, getattr(helpers, wanted["backbone"]), wanted["states"]


def assert_as_released(model, backbone, state):
    student = twf.load(model, backbone=backbone, precision="float32", device="cpu")
    for got, wanted in zip(student.predict(labelled("abcdex", 1, seed=1)[0], top=9), state["answers"], strict=True):
        assert {**got.top, "novelty": got.novelty} == pytest.approx(wanted, abs=2e-3)
    assert {image.id: [image.label, image.source] for image in twf.images(model)} == state["images"]


def test_every_state_predicts_as_it_did_and_has_its_images(released):
    model, backbone, states = released
    for back, state in enumerate(reversed(states)):
        if back:
            twf.rollback(model)
        before = files_of(model)
        assert_as_released(model, backbone, state)
        assert files_of(model) == before


def test_it_learns_on_and_the_released_state_stays(released):
    model, backbone, states = released
    before = twf.info(model)["classes"]
    twf.Workspace(model).update(labelled("ef"), backbone=backbone, device="cpu")
    assert twf.load(model, backbone=backbone).classes == [*before, "e", "f"]
    twf.rollback(model)
    assert_as_released(model, backbone, states[-1])
