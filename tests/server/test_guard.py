import mimetypes
import socket

import pytest
from helpers import files_of
from running import connect, health, ok, photos, running

from twf.server import app

TOKEN = "a-token-for-the-tests"


def operations(client):
    paths = ok(client.get("api/openapi.json"))["paths"]
    blanks = {"photo": "0" * 16, "job": "0" * 16, "image": "0" * 16, "which": "discarded"}
    return [(method, path.format(**blanks)) for path, methods in paths.items() for method in methods]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.rebound.example:80"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_another_site_can_neither_read_nor_change(shared, headers):
    assert {shared.request(*each, headers=headers).status_code for each in operations(shared)} == {403}


@pytest.mark.parametrize("host", ["localhost:9", "LOCALHOST", "[::1]:8000", "127.0.0.1"])
def test_its_own_page_is_let_in(shared, host):
    headers = {"Host": host, "Origin": f"http://{host.lower()}", "Sec-Fetch-Site": "same-origin"}
    response = shared.post("api/predict", files=photos("a"), headers=headers)
    assert ok(response) and response.headers["Cross-Origin-Resource-Policy"] == "same-origin"


def test_a_token_is_asked_of_everyone(shared, model, capfd):
    with running(model, TOKEN, device="cpu") as client, connect(client.base_url) as guest:
        closed = [each for each in operations(shared) if each[1] != "/api/session"] + [("get", "/api/openapi.json")]
        for headers in ({}, {"Authorization": f"Bearer {TOKEN}x"}, {"Authorization": "Bearer é".encode()}):
            assert {guest.request(*each, headers=headers).status_code for each in closed} == {401}
        assert guest.post("api/session", json={"token": "wrong"}).status_code == 401 and not guest.cookies
        assert TOKEN not in guest.post("api/session", json={"token": [TOKEN]}).text

        cookie = guest.post("api/session", json={"token": TOKEN}).headers["Set-Cookie"]
        assert "HttpOnly" in cookie and "SameSite=strict" in cookie and TOKEN not in cookie and "Path" not in cookie
        assert health(guest) and guest.get("api/health", headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
        forged = {"Cookie": f"{cookie.partition('=')[0]}={'0' * 64}"}
        assert guest.get("api/health", headers=forged).status_code == 401

        proxied = {"Host": "photos.example", "Origin": "https://photos.example"}
        assert "Secure" in client.post("api/session", json={"token": TOKEN}, headers=proxied).headers["Set-Cookie"]
        assert ok(client.post("api/predict", files=photos("a"), headers=proxied))
    assert TOKEN not in "".join(capfd.readouterr())


def test_another_address_needs_a_token(command, model, monkeypatch):
    monkeypatch.delenv("TWF_TOKEN", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it would have listened"))
    for host in ("0.0.0.0", "::", "", "some-name"):
        assert "give --token" in command("serve", model, "--host", host, code=1).err
    assert "--token must be" in command("serve", model, "--host", "0.0.0.0", "--token", "", code=1).err


def test_mistakes_at_the_start(command, shared, model, tmp_path):
    assert "another --port" in command("serve", model, "--port", shared.base_url.port, code=1).err
    for arguments, message in [
        ([shared.service.workspace.path], "another server has the inbox"),
        ([tmp_path / "new", "--read-only"], "there is no model"),
        ([model, "--read-only", "--inbox", tmp_path], "--read-only has no --inbox"),
        ([model, "--inbox", model / "model.json"], "not a folder"),
        ([model, "--image-size", 64], "fixed image_size"),
        ([tmp_path], "not a twf model"),
    ]:
        assert message in command("serve", *arguments, "--port", 0, code=1).err
    assert [each.name for each in tmp_path.iterdir()] == ["model"]


def test_read_only_serves_predictions_alone(shared, model):
    before = files_of(model)
    with running(model, read_only=True, device="cpu") as client:
        admitted = {path for method, path in operations(shared) if client.request(method, path).status_code != 403}
        assert admitted == {"/api/health", "/api/info", "/api/predict", "/api/session"}
        assert health(client)["read_only"] and ok(client.post("api/predict", files=photos("a")))
    assert files_of(model) == before and list(model.parent.iterdir()) == [model]


def test_the_page_has_its_types_and_policy_and_no_way_out(model, tmp_path, monkeypatch):
    (tmp_path / "static").mkdir()
    for name in ("index.html", "app.js"):
        (tmp_path / "static" / name).write_text("text")
    monkeypatch.setattr(app, "STATIC", tmp_path / "static")
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    with running(model, TOKEN, read_only=True, device="cpu") as client:
        del client.headers["Authorization"]
        page = client.get("", headers={"Sec-Fetch-Site": "cross-site"})  # a link to it
        assert page.text == "text" and "default-src 'none'" in page.headers["Content-Security-Policy"]
        assert client.get("app.js").headers["Content-Type"].startswith("text/javascript")
        for path in ("docs", "redoc", "%2e%2e/model/model.json", "a%00", "x" * 5000):
            assert client.get(path).status_code == 404


def test_errors_name_no_path(client, model, monkeypatch):
    assert ok(client.post("api/rollback", json={}))
    assert ok(client.post("api/rollback", json={}), 409)["detail"] == "MODEL keeps no earlier state to go back to"
    monkeypatch.setattr(client.service.workspace, "history", lambda: (model / "missing").read_bytes())
    assert str(model) not in client.get("api/history").text
    monkeypatch.setattr(client.service.workspace, "history", lambda: int(str(model)))
    assert str(model) not in ok(client.get("api/history"), 500)["detail"]
