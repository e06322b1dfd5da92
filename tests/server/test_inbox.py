import io
import os
import threading

import pytest
from helpers import TINY, labelled, pictures, write_classes
from PIL import Image
from running import health, inbox, ok, photos, png, running, sorted_inbox, until, upload

import twf
from twf.inbox import limits
from twf.server import folder as scanning


@pytest.fixture(autouse=True)
def quick_scans(monkeypatch):
    monkeypatch.setattr(scanning, "PAUSE_SECONDS", 0.05)


def decide(client, ids, action, label=None):
    decision = {"ids": list(ids), "action": action, "label": label}
    return ok(client.post("api/inbox/decisions", json={"decisions": [decision]}))


def decisions(client):
    return {key: "discarded" if photo["discarded"] else photo["label"] for key, photo in inbox(client).items()}


def tree(folder):
    return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.rglob("*") if file.is_file()}


def test_photos_are_sorted_as_the_library_sorts_them(client, model, folder):
    write_classes(folder, {"a": 3, "c": 3, "x": 12, "y": 12}, seed=4)
    found = {photo["name"]: photo for photo in sorted_inbox(client, 30).values()}
    expected = twf.sort(twf.load(model, device="cpu"), folder)
    assert len(expected) == 30 and any(each.label for each in expected)
    for each in expected:
        photo = found[os.path.relpath(each.path, folder).replace(os.sep, "/")]
        assert (photo["suggestion"], photo["group"], photo["nearest"]) == (each.label, each.group, each.suggestion)
        assert 0 <= photo["doubt"] <= 1 and photo["label"] is None


def test_with_no_model_photos_are_grouped(tmp_path):
    with running(tmp_path / "new", **TINY) as client:
        first, second = upload(client, "x", 15), upload(client, "y", 15)
        found = sorted_inbox(client, 30)
        groups = [{found[key]["group"] for key in keys} - {None} for keys in (first, second)]
        assert all(groups) and groups[0].isdisjoint(groups[1])
        assert (
            health(client)["version"] is None and ok(client.get("api/classes")) == ok(client.get("api/history")) == []
        )
        assert client.post("api/predict", files=photos("x")).status_code == 409
    assert not (tmp_path / "new").exists()


def test_decisions_and_their_undoing_survive_a_restart(model, folder):
    before = tree(write_classes(folder, "x", 2))
    with running(model, inbox=folder, device="cpu") as client:
        files = list(sorted_inbox(client, 2))
        uploads, revision = upload(client, "y", 2), sorted_inbox(client, 4) and health(client)["inbox"]["revision"]
        answer = decide(client, [files[0], uploads[0], "0" * 16], "label", "  Green   <b>kiwi ")
        assert [each["label"] for each in answer["changed"]] == ["Green <b>kiwi"] * 2
        assert answer["revision"] == revision + 1
        assert decide(client, files[1:], "label", "green <B>kiwi")["changed"][0]["label"] == "Green <b>kiwi"
        assert decide(client, uploads[1:], "label", "A")["changed"][0]["label"] == "a"
        labelled_once = decisions(client)
        assert decide(client, files + uploads, "discard")["undo"] == 4
    with running(model, inbox=folder, device="cpu") as client:
        assert list(decisions(client).values()) == ["discarded"] * 4
        assert ok(client.post("api/inbox/undo"))["undo"] == 3 and decisions(client) == labelled_once
        assert decide(client, files[:1], "clear")["changed"] == [{"id": files[0], "label": None, "discarded": False}]
        for _ in range(4):
            ok(client.post("api/inbox/undo"))
        assert set(decisions(client).values()) == {None} and client.post("api/inbox/undo").status_code == 409
    assert tree(folder) == before


def test_uploads_take_labels_and_are_not_doubled(client, tmp_path):
    files = [*photos("x", 2), ("file", ("../../escaped.png", png(pictures("y", 1)[0]))), ("file", ("bad.jpg", b"?"))]
    answer = ok(client.post("api/inbox", files=files, data={"label": ["Kiwi", "", "kiwi", ""]}))
    assert answer["rejected"] == [{"name": "bad.jpg", "reason": "not an image"}]
    assert [decisions(client)[key] for key in answer["added"]] == ["Kiwi", None, "Kiwi"]
    assert not list(tmp_path.rglob("escaped*"))
    assert upload(client, "x", 2, "Lime") == [] and list(decisions(client).values()) == ["Lime", "Lime", "Kiwi"]
    for labels in (["one", "two"], ["\x07"], ["x" * 201]):
        assert client.post("api/inbox", files=photos("z", 3), data={"label": labels}).status_code == 422
    assert len(inbox(client)) == 3


def test_pictures_are_upright_and_in_shape(client, folder):
    image, exif = Image.new("RGB", (1600, 400), "blue"), Image.Exif()
    image.paste("red", (0, 0, 800, 400))
    exif[0x0112] = 6
    image.save(folder / "turned.jpg", exif=exif)
    ((key, photo),) = sorted_inbox(client, 1).items()
    assert (photo["width"], photo["height"]) == (400, 1600)
    for kind, size in [("thumbnail", (80, 320)), ("preview", (320, 1280))]:
        response = client.get(f"api/inbox/{key}/{kind}")
        shown = Image.open(io.BytesIO(response.content))
        assert shown.size == size and shown.getpixel((size[0] - 5, 5))[0] > 200 and not shown.getexif()
        assert "private, max-age" in response.headers["Cache-Control"]
        assert client.get(f"api/inbox/{'0' * 16}/{kind}").status_code == 404


@pytest.mark.skipif(os.name != "posix", reason="links and pipes")
def test_links_and_pipes_are_passed_over_and_bad_files_named(client, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "BYTES", 10_000)
    outside = write_classes(tmp_path / "private", "x", 1)
    (folder / "link.png").symlink_to(outside / "x/000.png")
    (folder / "linked").symlink_to(outside)
    os.mkfifo(folder / "pipe.png")
    good = png(pictures("a", 1)[0])
    contents = {"good.png": good, "cut.png": good[:500], "text.jpg": b"?", "large.png": good + bytes(10_000)}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).rename(folder / name)
    found = {photo["name"]: photo for photo in sorted_inbox(client, 4).values()}
    assert {name for name in found if found[name]["error"]} == {"cut.png", "text.jpg", "large.png"}
    assert client.get(f"api/inbox/{found['text.jpg']['id']}/thumbnail").status_code == 422

    original = client.service.desk.inbox.original(found["good.png"]["id"])
    (folder / "link.png").replace(folder / "good.png")
    with pytest.raises(ValueError, match="changed or gone"):
        original.read()


def test_a_decision_follows_a_moved_file_but_not_new_content(client, folder):
    write_classes(folder, "x", 2)
    moved, changed = sorted_inbox(client, 2)
    decide(client, [moved, changed], "label", "kiwi")
    (folder / "x/000.png").rename(folder / "moved.png")
    (folder / "x/001.png").write_bytes(png(pictures("y", 1)[0]))
    expected = {"moved.png": "kiwi", "x/001.png": None}
    until(lambda: {photo["name"]: photo["label"] for photo in inbox(client).values()} == expected)


def test_removing_the_discarded_leaves_no_trace_and_the_users_files(client, folder, model):
    before = tree(write_classes(folder, "x", 1))
    ((_, (_, content)),) = photos("secret")
    keys = [*upload(client, "secret"), *sorted_inbox(client, 2)]
    thumbnail = client.get(f"api/inbox/{keys[0]}/thumbnail").content
    traces = [content, thumbnail[-200:], b"secret0.png"]

    def kept():
        everything = b"".join(content for content, _ in tree(model.with_name("model.inbox")).values())
        return [each in everything for each in traces]

    assert all(kept())
    decide(client, keys, "discard")
    assert ok(client.delete("api/inbox/discarded"))["removed"] == 2 and not any(kept()) and tree(folder) == before
    (folder / "x/000.png").rename(folder / "moved.png")
    write_classes(folder, "y", 1)
    assert [photo["name"] for photo in sorted_inbox(client, 1).values()] == ["y/000.png"]


def test_a_full_inbox_says_so(client, folder, monkeypatch):
    monkeypatch.setattr(limits, "INBOX", 2)
    answer = ok(client.post("api/inbox", files=photos("x", 3)))
    assert len(answer["added"]) == 2 and "limit of 2" in answer["rejected"][0]["reason"]
    assert client.post("api/inbox", files=photos("y")).status_code == 409
    write_classes(folder, "z", 1)
    assert "full" in until(lambda: health(client)["inbox"]["problem"]) and len(inbox(client)) == 2


def test_features_are_kept_while_the_weights_are(model, monkeypatch):
    embedded, embed = [], twf.Learner.embed
    monkeypatch.setattr(twf.Learner, "embed", lambda self, images: embedded.extend(images) or embed(self, images))
    workspace = twf.Workspace(model)
    for change, total in [
        (lambda: None, 5),
        (lambda: workspace.rename("a", "z"), 5),
        (lambda: workspace.update(labelled("b", 1, seed=9), device="cpu"), 5),
        (lambda: workspace.update(labelled("ef"), device="cpu"), 10),
    ]:
        with running(model, device="cpu") as client:
            upload(client, "a", 5)
            sorted_inbox(client, 5)
            change()
            until(lambda: health(client)["version"] == workspace.version)
            assert {photo["nearest"] for photo in sorted_inbox(client, 5).values()} <= set(workspace.info()["classes"])
            assert len(embedded) == total


def test_a_prediction_overtakes_the_sorting(client, monkeypatch):
    service, order, gate = client.service, [], threading.Event()
    monkeypatch.setattr("twf.server.sorter.batch_size", lambda *_: 8)
    learner = service.live.current.learner
    for name in ("embed", "predict"):
        call = getattr(learner, name)
        monkeypatch.setattr(learner, name, lambda *a, name=name, call=call, **k: order.append(name) or call(*a, **k))
    service.batcher.network.submit(gate.wait)
    upload(client, "x", 12)
    answer = service.batcher.predict(learner, list(pictures("a", 1)), 1, False)
    gate.set()
    assert answer.result() and sorted_inbox(client, 12) and order.index("predict") <= 1 and len(order) >= 7


def test_waiting_labels_follow_a_rename_and_its_rollback(client, model):
    keys = [*upload(client, "a", label="a"), *upload(client, "b", label="b"), *upload(client, "x", label="new")]
    ok(client.post("api/classes/rename", json={"old": "a", "new": "apple"}))
    assert [decisions(client)[key] for key in keys] == ["apple", "b", "new"]
    twf.rollback(model)
    twf.rename(model, "b", "c", merge=True)
    until(lambda: [decisions(client)[key] for key in keys] == ["a", "c", "new"])
