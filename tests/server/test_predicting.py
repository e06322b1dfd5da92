import asyncio
import io
import struct
import threading
import weakref
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import labelled, pictures, write_classes
from PIL import Image
from running import health, ok, photos, png, running, until

import twf
from twf.inbox import limits
from twf.server import live


def blank_png(width, height):
    """A few bytes that claim this size."""
    content = png(np.zeros((1, 1), np.uint8))
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.parametrize(
    ("flags", "query"), [([], ""), (["--top", 3], "top=3"), (["--max-novelty", 0], "max_novelty=0")]
)
def test_answers_are_those_of_the_command_line(shared, saved, command, own_code, flags, query):
    names = ["wide.jpg", "ünï <b>.png"]
    Image.fromarray(pictures("a", 1, 3, size=200)[0][:90]).save(names[0])
    Image.fromarray(pictures("d", 1, 3)[0]).save(names[1])
    files = [("file", (name, (own_code / name).read_bytes())) for name in names]
    answers = ok(shared.post(f"api/predict?{query}", files=files))
    assert answers == command("predict", saved, *names, *flags, "--device", "cpu", "--json").lines


def test_info_and_health(shared, saved):
    assert ok(shared.get("api/info"))["images"] == twf.info(saved)["images"]
    assert health(shared)["version"] == twf.Workspace(saved).version


def test_waiting_requests_share_a_pass_and_each_gets_its_own_answer(shared, monkeypatch):
    service, sizes, gate = shared.service, [], threading.Event()
    learner, requests = service.live.current.learner, [(name, top) for name in "abcd" for top in (1, 1, 2)]
    alone = {name: ok(shared.post("api/predict", files=photos(name)))[0] for name in "abcd"}
    predict = learner.predict
    monkeypatch.setattr(learner, "predict", lambda images, **kw: sizes.append(len(images)) or predict(images, **kw))
    service.batcher.network.submit(gate.wait)
    with ThreadPoolExecutor(len(requests)) as pool:
        asked = [pool.submit(shared.post, f"api/predict?top={top}", files=photos(name)) for name, top in requests]
        until(lambda: len(service.batcher._waiting) == len(requests))
        gate.set()
    assert sorted(sizes) == [4, 8]
    for (name, top), future in zip(requests, asked, strict=True):
        (answer,) = ok(future.result())
        assert answer["novelty"] == pytest.approx(alone[name]["novelty"], rel=0.05) and ("top" in answer) == (top > 1)
        assert (answer["path"], answer["label"]) == (f"{name}0.png", alone[name]["label"])


@pytest.mark.parametrize("path", ["api/predict", "api/explain", "api/inbox", "api/fix"])
@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "not an image"),
        (b"/etc/hostname", "not an image"),
        (png(pictures("a", 1)[0])[:500], "truncated"),
        (blank_png(11_000, 10_000), "limit of 100,000,000 pixels"),
        (blank_png(60_000, 60_000), "limit of 100,000,000 pixels"),
    ],
    ids=["empty", "path", "cut", "large", "bomb"],
)
def test_a_bad_image_is_named(shared, path, content, reason):
    answer = ok(shared.post(path, files={"file": ("bad.png", content)}, data={"label": "a"}), 422)
    assert "bad.png" in answer["detail"] and reason in answer["problems"][0]["reason"]
    assert health(shared)["job"] is None


def test_a_path_in_place_of_a_file_is_not_read(shared, tmp_path):
    file = next(write_classes(tmp_path, "a", 1).rglob("*.png"))
    assert shared.post("api/predict", data={"file": str(file)}).status_code == 422


def test_too_many_files(shared):
    assert len(ok(shared.post("api/predict", files=photos("a") * limits.FILES))) == limits.FILES
    assert "64" in ok(shared.post("api/predict", files=photos("a") * (limits.FILES + 1)), 400)["detail"]


def status_after(client, head, body=b""):
    """Of a request that is never finished."""

    async def ask():
        reader, writer = await asyncio.open_connection("127.0.0.1", client.base_url.port)
        writer.write(b"POST /api/predict HTTP/1.1\r\nHost: localhost\r\n")
        writer.write(b"Content-Type: multipart/form-data; boundary=x\r\n" + head + b"\r\n\r\n" + body)
        line = await asyncio.wait_for(reader.readline(), 20)
        writer.close()
        return int(line.split()[1])

    return asyncio.run(ask())


def test_a_large_body_is_refused_before_its_end(shared, monkeypatch):
    assert status_after(shared, b"Content-Length: %d" % (limits.BYTES + 1)) == 413
    part = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + bytes(5000)
    chunked = (b"Transfer-Encoding: chunked", b"%x\r\n%s\r\n" % (len(part), part))
    for limit, value, status in [("SILENT_SECONDS", 0.05, 408), ("QUEUE_BYTES", 4000, 503), ("BYTES", 4000, 413)]:
        with monkeypatch.context() as patch:
            patch.setattr(limits, limit, value)
            assert status_after(shared, *chunked) == status
    assert shared.post("api/learn", content=bytes(limits.JSON_BYTES + 1)).status_code == 413


def test_a_full_queue_is_refused_at_once_and_recovers(shared, monkeypatch):
    monkeypatch.setattr(limits, "QUEUE", 2)
    batcher, gate = shared.service.batcher, threading.Event()
    batcher.network.submit(gate.wait)
    with ThreadPoolExecutor(2) as pool:
        asked = [pool.submit(shared.post, "api/predict", files=photos("a")) for _ in range(2)]
        until(lambda: len(batcher._waiting) == 2)
        refused, status = shared.post("api/predict", files=photos("a")), health(shared)["status"]
        gate.set()
    assert (refused.status_code, refused.headers["Retry-After"], status) == (503, "1", "ok")
    assert all(ok(each.result()) for each in asked) and ok(shared.post("api/predict", files=photos("a")))


def test_explain(shared):
    Image.fromarray(pictures("c", 1, 3, size=64)[0][:32]).save(content := io.BytesIO(), "TIFF")
    found = ok(shared.post("api/explain?neighbours=3", files={"file": ("c.tif", content.getvalue())}))
    (answer,) = ok(shared.post("api/predict", files={"file": ("c.tif", content.getvalue())}))
    assert (found["path"], found["label"], len(found["neighbours"])) == ("c.tif", answer["label"], 3)
    assert np.ndim(found["heatmap"]) == 2 and found["picture"].startswith("data:image/jpeg;base64,/9j/")
    assert shared.get(f"api/images/{found['neighbours'][0]['id']}").headers["Content-Type"] == "image/jpeg"


def test_new_states_are_taken_up_under_load_and_the_old_ones_freed(model):
    with running(model, read_only=True, device="cpu") as client, ThreadPoolExecutor(1) as pool:
        done, workspace = threading.Event(), twf.Workspace(model)
        first = weakref.ref(client.service.live.current.learner.model.net)

        def load():
            while not done.wait(0.02):
                ok(client.post("api/predict", files=photos("a")))

        loading = pool.submit(load)
        for change, classes in [
            (lambda: workspace.update(labelled("e"), device="cpu"), "abcde"),
            (lambda: workspace.rename("a", "z"), "zbcde"),
            (workspace.rollback, "abcde"),
            (lambda: workspace.forget("b"), "acde"),
        ]:
            change()
            until(lambda: health(client)["version"] == workspace.version)
            (answer,) = ok(client.post("api/predict?top=9", files=photos("a")))
            assert {each["label"] for each in answer["top"]} == set(classes)
        done.set()
        loading.result()
        assert first() is None


@pytest.mark.parametrize("pattern", ["model.json", "student-*"])
def test_a_damaged_state_leaves_the_old_one_serving(model, monkeypatch, pattern):
    monkeypatch.setattr(live, "RETRY_SECONDS", 0.1)
    with running(model, read_only=True, device="cpu") as client:
        version, gate = health(client)["version"], threading.Event()
        client.service.live._loader.submit(gate.wait)
        twf.rename(model, "a", "z")
        contents = {file: file.read_bytes() for file in model.glob(pattern)}
        for file, content in contents.items():
            file.write_bytes(content[:-9])
        gate.set()
        problem = until(lambda: health(client)["problem"])
        assert "damaged" in problem and str(model.parent) not in problem
        assert health(client)["version"] == version and ok(client.post("api/predict", files=photos("a")))
        for file, content in contents.items():
            file.write_bytes(content)
        until(lambda: health(client)["version"] != version)
        assert health(client)["problem"] is None
