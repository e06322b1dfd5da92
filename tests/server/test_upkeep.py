import dataclasses
import io

import numpy as np
import pytest
from helpers import pictures
from PIL import Image
from running import health, ok, until

import twf
from twf.data.source import Sample, Source


def test_classes_images_audit_and_history_are_the_librarys(shared, saved):
    stored = twf.images(saved)
    assert ok(shared.get("api/images")) == list(map(dataclasses.asdict, stored))
    assert ok(shared.get("api/history")) == twf.history(saved)
    assert ok(shared.get("api/audit")) == dataclasses.asdict(twf.audit(saved, device="cpu"))
    classes = ok(shared.get("api/classes"))
    assert {each["name"]: each["learned"] for each in classes} == twf.info(saved)["images"]
    for each in classes:
        own = [image["id"] for image in ok(shared.get("api/images", params={"label": each["name"].upper()}))]
        assert each["cover"] in own and len(own) == each["stored"] < len(stored)
    shown = np.asarray(Image.open(io.BytesIO(shared.get(f"api/images/{stored[0].id}").content)), float)
    assert np.abs(shown - twf.Workspace(saved).gallery().pixels(stored[0].id)).mean() < 15


def test_a_new_photo_does_not_become_the_cover(client, model):
    covers = [each["cover"] for each in ok(client.get("api/classes"))]
    image, workspace = Sample("!first.png", pictures("a", 1, 7)[0], "a"), twf.Workspace(model)
    workspace.update(Source.of([image]), device="cpu", memory=100)
    until(lambda: health(client)["version"] == workspace.version)
    assert ok(client.get("api/images"))[0]["source"] == "!first.png"
    assert [each["cover"] for each in ok(client.get("api/classes"))] == covers


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("images/remove", {"ids": ["0" * 16]}, 404),
        ("images/remove", {"ids": ["../model/model.json"]}, 422),
        ("images/relabel", {"labels": {"0" * 16: "a"}}, 404),
        ("classes/rename", {"old": "a", "new": "b"}, 422),
        ("classes/rename", {"old": "a", "new": " "}, 422),
        ("classes/forget", {"name": "nothing"}, 422),
        ("export", {"path": "out.onnx"}, 422),
        ("rollback", {"version": "earlier"}, 409),
    ],
)
def test_bad_requests_change_nothing(shared, saved, path, body, status):
    assert ok(shared.post(f"api/{path}", json=body), status)["detail"]
    assert shared.service.workspace.version == twf.Workspace(saved).version


def test_a_change_is_served_when_it_is_answered(client, model):
    image = twf.images(model, "d")[0].id
    for path, body, classes in [
        ("classes/rename", {"old": "a", "new": "x/../<y>"}, ["x/../<y>", "b", "c", "d"]),
        ("rollback", {}, list("abcd")),
        ("classes/rename", {"old": "b", "new": "a", "merge": True}, list("acd")),
        ("classes/forget", {"name": "c"}, list("ad")),
        ("images/remove", {"ids": [image]}, list("ad")),
    ]:
        assert client.get(f"api/images/{image}").status_code == 200
        answer = ok(client.post(f"api/{path}", json=body))
        assert answer["version"] == health(client)["version"] == twf.Workspace(model).version
        assert [each["name"] for each in ok(client.get("api/classes"))] == classes
    assert answer["removed"] == 1 and client.get(f"api/images/{image}").status_code == 404
