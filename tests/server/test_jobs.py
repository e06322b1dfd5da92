"""Each server here starts a worker, which takes seconds."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import onnxruntime
import pytest
from helpers import TINY, TINY_FLAGS, files_of, labelled, write_classes
from running import connect, ended, health, inbox, ok, photos, running, sorted_inbox, until, upload

import twf
from twf.server.listening import Server

pytestmark = pytest.mark.slow


def learn(client, state="done", **body):
    return ended(client, client.post("api/learn", json=body), state)


def labels(client):
    return sorted(str(photo["label"]) for photo in inbox(client).values())


def uploads(client):
    return {file.name for file in client.service.workspace.path.with_suffix(".inbox").glob("uploads/*")}


def test_from_no_model_to_a_corrected_and_rolled_back_one(tmp_path, folder):
    model = tmp_path / "new"
    with running(model, inbox=folder, **TINY) as client:
        assert client.post("api/learn", json={}).status_code == 409
        first, _, (unlabelled,) = upload(client, "a", 12, "a"), upload(client, "b", 12, "b"), upload(client, "z")
        job = learn(client)
        assert job["result"]["new_classes"] == ["a", "b"] and job["version"] == twf.Workspace(model).version
        assert health(client)["version"] == job["version"] and list(inbox(client)) == [unlabelled]
        assert client.get(f"api/inbox/{job['examples']['a'][0]}/thumbnail").status_code == 200
        assert {each.source for each in twf.images(model, "a")} == {f"a{index}.png" for index in range(12)}

        files = set(write_classes(folder, "c", 12) and sorted_inbox(client, 13)) - {unlabelled}
        decision = {"ids": list(files), "action": "label", "label": "c"}
        ok(client.post("api/inbox/decisions", json={"decisions": [decision]}))
        job = learn(client)
        assert labels(client) == ["None"] and client.post("api/inbox/undo").status_code == 409
        assert client.post("api/rollback", json={"version": "another"}).status_code == 409
        ok(client.post("api/rollback", json={"version": job["version"]}))
        assert labels(client) == ["None", *"c" * 12] and ok(client.get("api/info"))["classes"] == ["a", "b"]

        fixed = ended(client, client.post("api/fix", files=photos("q"), data={"label": "B"}))
        assert (fixed["kind"], fixed["result"]["new_classes"], len(inbox(client))) == ("fix", [], 13)
        assert not fixed["result"]["trained"]
        (image,) = (each["id"] for each in ok(client.get("api/images?label=b")) if each["source"] == "q0.png")
        relabelled = ended(client, client.post("api/images/relabel", json={"labels": {image: "a"}}))
        assert relabelled["result"]["relabelled"] == 1 and image in {each.id for each in twf.images(model, "a")}
        twf.rollback(model)
        twf.rollback(model)
        until(lambda: labels(client) == ["None", "b", *"c" * 12])

        assert set(first) <= uploads(client)
        for old, new in zip("awxy", "wxyz", strict=True):
            ok(client.post("api/classes/rename", json={"old": old, "new": new}))
        assert len(uploads(client)) == 2 and ok(client.get("api/inbox"))["learned"] == 0


def test_what_is_forgotten_does_not_linger(model, folder):
    with running(model, inbox=folder, device="cpu", memory=200) as client:
        secret, kept = upload(client, "secret", 6, "hush"), upload(client, "e", 6, "e")
        (folder / "gone.png").write_bytes(photos("g")[0][1][1])
        (gone,) = sorted_inbox(client, 13).keys() - {*secret, *kept}
        ok(client.post("api/inbox/decisions", json={"decisions": [{"ids": [gone], "action": "label", "label": "e"}]}))
        assert learn(client) and not inbox(client)
        exported = ended(client, client.post("api/export", json={}))
        download = client.get(f"api/jobs/{exported['id']}/file")
        assert 'filename="model.onnx"' in download.headers["Content-Disposition"]
        about = onnxruntime.InferenceSession(download.content).get_modelmeta().custom_metadata_map
        assert "hush" in json.loads(about["classes"])

        images = {each["source"]: each["id"] for each in ok(client.get("api/images"))}
        assert (
            ok(client.post("api/images/remove", json={"ids": [images["e0.png"], images["gone.png"]]}))["removed"] == 2
        )
        assert uploads(client) == {*secret, *kept[1:]}
        assert client.get(f"api/jobs/{exported['id']}/file").status_code == 404
        twf.forget(model, "hush")
        until(lambda: uploads(client) == set(kept[1:]))
        assert client.get(f"api/inbox/{secret[0]}/thumbnail").status_code == 404
        ok(client.post("api/rollback", json={}))
        assert list(inbox(client)) == kept[1:]
    everything = b"".join(file.read_bytes() for file in model.with_suffix(".inbox").rglob("*") if file.is_file())
    assert b"hush" not in everything and b"secret" not in everything


def test_forgetting_reaches_uploads_while_no_server_runs(model):
    with running(model, device="cpu", memory=200) as client:
        upload(client, "secret", 6, "hush")
        kept = upload(client, "e", 6, "e")
        assert learn(client)
    twf.forget(model, "hush")
    assert {file.name for file in (model.with_suffix(".inbox") / "uploads").iterdir()} == set(kept)


def test_a_cancelled_or_crashed_job_leaves_all_as_it_was(model):
    before = files_of(model)
    with running(model, device="cpu", epochs=5000) as client:
        upload(client, "e", 12, "e")
        for state in ("cancelled", "failed"):
            started = client.post("api/learn", json={})
            until(lambda: (job := health(client)["job"])["total"] > 1000 and job["done"])
            assert ok(client.post("api/predict", files=photos("a"))) and upload(client, "f", 1, seed=len(state))
            for path in ("api/learn", "api/rollback", "api/export"):
                assert "job is running" in ok(client.post(path, json={}), 409)["detail"]
            if state == "cancelled":
                (model / "resume.safetensors").touch()
                assert ok(client.delete(f"api/jobs/{started.json()['id']}"))["state"] == state
            else:
                client.service.desk.jobs.worker.process.kill()
            ended(client, started, state)
            assert files_of(model) == before and labels(client).count("e") == 12
        assert ok(client.post("api/classes/rename", json={"old": "a", "new": "z"}))


def test_a_job_that_fails_says_why_and_an_unreadable_photo_stays(client, model):
    good = upload(client, "e", 12, "e")
    with twf.Workspace(model).locked():
        assert learn(client, "failed")["error"].startswith("another process is changing MODEL;")
    sorted_inbox(client, 12)
    (model.with_suffix(".inbox") / "uploads" / good[0]).write_bytes(b"damaged")
    assert learn(client, ids=good[:-1])["result"]["skipped"] == 1
    assert {key: bool(photo["error"]) for key, photo in inbox(client).items()} == {good[0]: True, good[-1]: False}
    assert ok(client.delete("api/inbox/learned"))["removed"] == 10 and uploads(client) == {good[0], good[-1]}
    small = ended(client, client.post("api/export", json={"int8": True}))
    assert len(client.get(f"api/jobs/{small['id']}/file").content) == small["result"]["bytes"]


@pytest.mark.skipif(os.name != "posix", reason="signals")
@pytest.mark.parametrize(("stop", "code"), [("SIGTERM", 0), ("SIGINT", 130), ("SIGKILL", -9)])
def test_the_command_ends_with_its_worker(model, stop, code):
    command = [sys.executable, "-m", "twf", "serve", model, "--port", "0", "--json", *TINY_FLAGS, "--epochs", "5000"]
    options = {"env": {**os.environ, "TWF_TOKEN": "secret"}, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
    ) as server:
        try:
            with connect(json.loads(server.stdout.readline())["url"]) as client:
                assert client.get("api/health").status_code == 401
                client.headers["Authorization"] = "Bearer secret"
                upload(client, "e", 12, "e")
                ok(client.post("api/learn", json={}), 202)
                until(lambda: health(client)["job"]["total"] > 1000)
            server.send_signal(getattr(signal, stop))
            errors = server.communicate(timeout=120)[1]  # the worker holds these pipes too
        finally:
            server.kill()
    assert server.returncode == code and b"Traceback" not in errors
    assert twf.Workspace(model).update(labelled("f"), device="cpu").number == 3


def test_the_demo_opens_on_photos_to_sort_and_leaves_nothing(command, monkeypatch):
    seen, run = {}, Server.run

    def visit(server):
        with ThreadPoolExecutor(1) as pool, connect(server.url) as client:
            pool.submit(run, server)
            try:
                seen.update(photos=sorted_inbox(client, 240), classes=ok(client.get("api/classes")))
                seen["home"] = server.service.workspace.path.parent
            finally:
                server.stop()

    monkeypatch.setattr(Server, "run", visit)
    assert command("demo", "--serve", "--port", 0, "--json").json["url"].startswith("http://127.0.0.1:")
    assert len(seen["classes"]) == 7 and not seen["home"].exists()
    assert all(any(photo[key] for photo in seen["photos"].values()) for key in ("suggestion", "group"))
