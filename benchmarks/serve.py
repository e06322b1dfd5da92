"""Measure `twf serve` on a copy of MODEL, each figure beside what it should be compared to in the same run.

    python benchmarks/serve.py MODEL PHOTOS [--seconds 20] [--rounds 3] [--soak MINUTES]

PHOTOS is a folder; for --soak, which reads Linux's /proc, one of class folders. Everything runs on 127.0.0.1.
"""

import argparse
import contextlib
import http.client
import io
import itertools
import json
import multiprocessing
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import timm
import torch
import uvicorn
from fastapi import FastAPI, UploadFile
from PIL import Image

import twf
from twf.data.folders import scan_directory

CLIENTS, MOST_PHOTOS, PHOTOS_IN_AN_UPDATE = 16, 256, 16
BOUNDARY = "c0a7e5d1b3f94e268d41"
MULTIPART = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
TWF = [sys.executable, "-m", "twf"]


def form(file: Path, label: str = "") -> bytes:
    start = f"--{BOUNDARY}\r\nContent-Disposition: form-data; name="
    field = f'{start}"label"\r\n\r\n{label}\r\n' if label else ""
    head = f'{field}{start}"file"; filename="photo{file.suffix}"\r\n\r\n'
    return head.encode() + file.read_bytes() + f"\r\n--{BOUNDARY}--\r\n".encode()


class Client(http.client.HTTPConnection):
    """Far lighter than httpx, which matters where it shares the server's cores."""

    def __init__(self, port: int) -> None:
        super().__init__("127.0.0.1", port, timeout=300)

    def ask(self, path: str, body: bytes | None = None) -> Any:
        self.request("GET" if body is None else "POST", path, body, MULTIPART if body else {})
        response = self.getresponse()
        content = response.read()
        if response.status >= 400:
            raise http.client.HTTPException(f"{path}: {response.status} {content[:200]!r}")
        return json.loads(content)


def load(port: int, path: str, bodies: list[bytes], clients: int, seconds: float) -> tuple[float, list[float], int]:
    """Answers a second, the wait for each, and how many requests were lost."""
    waits, lost, turns, started = [], [], itertools.cycle(bodies), time.perf_counter()

    def ask() -> None:
        with contextlib.closing(Client(port)) as client:
            while (asked := time.perf_counter()) < started + seconds:
                try:
                    client.ask(path, next(turns))
                    waits.append(time.perf_counter() - asked)
                except (OSError, http.client.HTTPException) as error:
                    lost.append(error)
                    client.close()
                    time.sleep(0.1)

    with ThreadPoolExecutor(clients) as pool:
        for each in [pool.submit(ask) for _ in range(clients)]:
            each.result()
    return len(waits) / (time.perf_counter() - started), waits, len(lost)


def plain_server(listener: socket.socket, backbone: str, size: int, classes: int) -> None:
    """The handler of most tutorials, in both of its usual forms. Its weights are random, which costs the same."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    sized = {"img_size": size} if timm.get_pretrained_cfg(backbone).fixed_input_size else {}
    net = timm.create_model(backbone, num_classes=classes, **sized).eval().to(device)
    config = timm.data.resolve_model_data_config(net) | {"input_size": (3, size, size)}
    transform, app = timm.data.create_transform(**config), FastAPI()

    def classify(content: bytes) -> dict[str, float]:
        image = transform(Image.open(io.BytesIO(content)).convert("RGB"))
        with torch.inference_mode():
            probability, label = net(image[None].to(device)).softmax(1)[0].max(0)
        return {"label": label.item(), "probability": probability.item()}

    @app.post("/async")
    async def on_the_loop(file: UploadFile) -> dict[str, float]:
        return classify(await file.read())

    @app.post("/threads")
    def on_threads(file: UploadFile) -> dict[str, float]:
        return classify(file.file.read())

    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


@contextlib.contextmanager
def plain(learner: twf.Learner) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        arguments = (listener, learner.model.settings.backbone, learner.image_size, len(learner.classes))
        process = multiprocessing.get_context("spawn").Process(target=plain_server, args=arguments)
        process.start()
        try:
            yield listener.getsockname()[1]
        finally:
            process.kill()
            process.join()


@contextlib.contextmanager
def served(model: Path) -> Iterator[tuple[int, int]]:
    """Its port and process id."""
    with subprocess.Popen([*TWF, "serve", model, "--port", "0", "--json"], stdout=subprocess.PIPE) as process:
        try:
            yield int(re.findall(r"\d+", json.loads(process.stdout.readline())["url"])[-1]), process.pid
        finally:
            process.terminate()


def repeated(work: Callable[[], object], seconds: float) -> list[float]:
    times: list[float] = []
    while sum(times) < seconds:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return times


def rates(model: Path, photos: list[Path], seconds: float, rounds: int) -> None:
    """The contenders take turns, so that a slow minute of the machine's hits them alike."""
    learner, bodies, turns = twf.load(model, predict_only=True), list(map(form, photos)), itertools.cycle(photos)
    with served(model) as (port, _), plain(learner) as plain_port:

        def asking(port: int, path: str, clients: int, seconds: float) -> float:
            rate, waits, lost = load(port, path, bodies, clients, seconds)
            assert not lost, f"{lost} requests to {path} were lost"
            return rate if clients > 1 else 1000 * statistics.median(waits)

        def predicting(images: Callable[[], Any], seconds: float) -> float:
            return statistics.median(repeated(lambda: learner.predict(images()), seconds))

        contenders: dict[str, Callable[[float], float]] = {
            "twf predict without its start-up, images/s": lambda s: len(photos) / predicting(lambda: photos, s),
            f"twf serve, {CLIENTS} clients, images/s": lambda s: asking(port, "/api/predict", CLIENTS, s),
            f"plain async handler, {CLIENTS} clients, images/s": lambda s: asking(plain_port, "/async", CLIENTS, s),
            f"plain def handler, {CLIENTS} clients, images/s": lambda s: asking(plain_port, "/threads", CLIENTS, s),
            "Learner.predict of one photo, ms": lambda s: 1000 * predicting(lambda: next(turns), s / 2),
            "twf serve, one client, ms": lambda s: asking(port, "/api/predict", 1, s / 2),
        }
        _, *measured = [[run(length) for run in contenders.values()] for length in [seconds / 10, *[seconds] * rounds]]
    medians = list(map(statistics.median, zip(*measured, strict=True)))
    print(f"{learner.model.settings.backbone} at {learner.image_size} px, {learner.runtime.device}, ", end="")
    print(f"{learner.runtime.precision} (the plain handlers: float32), {torch.get_num_threads()} threads")
    for name, median, values in zip(contenders, medians, zip(*measured, strict=True), strict=True):
        print(f"{name:52}{median:8.1f}  ({min(values):.1f} to {max(values):.1f})")
    alone, ours, on_loop, on_threads, direct, one = medians
    print(f"{CLIENTS} clients against twf predict:              {ours / alone:.2f}  (wanted: 0.8 or more)")
    print(f"{CLIENTS} clients against the better plain handler: {ours / max(on_loop, on_threads):.2f}  (2 or more)")
    print(f"one client's wait against Learner.predict:   {one / direct:.2f}  (1.3 or less)")


def changes(model: Path, port: int, photos: list[Path]) -> Iterator[Callable[[], object]]:
    """Updates by the command line and by the server, and the quick changes, in turn."""
    turns, manifest = itertools.cycle(photos), model.with_name("update.csv")

    def command(*arguments: object) -> None:
        subprocess.run([*TWF, *map(str, arguments)], check=True, capture_output=True)

    def by_command() -> None:
        files = itertools.islice(turns, PHOTOS_IN_AN_UPDATE)
        manifest.write_text("path,label\n" + "".join(f'"{file}","{file.parent.name}"\n' for file in files))
        command("learn", model, manifest)

    def by_server() -> None:
        with contextlib.closing(Client(port)) as client:
            for file in itertools.islice(turns, PHOTOS_IN_AN_UPDATE):
                client.ask("/api/inbox", form(file, file.parent.name))
            job = client.ask("/api/learn", b"")
            while (job := client.ask(f"/api/jobs/{job['id']}"))["state"] == "running":
                time.sleep(0.5)
        assert job["state"] == "done", job

    def rename() -> None:
        command("rename", model, twf.info(model)["classes"][0], "renamed")

    def rollback() -> None:
        command("rollback", model)

    quick = [rename, rollback] * 3
    return itertools.cycle([*quick, by_command, *quick, by_server])


def soak(model: Path, photos: list[Path], minutes: float) -> None:
    delays, sizes, ended = [], [], threading.Event()
    with served(model) as (port, pid), ThreadPoolExecutor(2) as pool:

        def watch() -> None:
            with contextlib.closing(Client(port)) as client:
                version = client.ask("/api/health")["version"]
                while not ended.wait(0.1):
                    if version != (version := client.ask("/api/health")["version"]):
                        delays.append(time.time() - (model / "model.json").stat().st_mtime)
                    sizes.append(int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024)

        loading = pool.submit(load, port, "/api/predict", list(map(form, photos)), CLIENTS, 60 * minutes)
        watching, workspace = pool.submit(watch), twf.Workspace(model)
        try:
            for change in itertools.takewhile(lambda _: not loading.done(), changes(model, port, photos)):
                change()
                with contextlib.closing(Client(port)) as client:  # each state is seen before the next
                    for _ in range(300):
                        if client.ask("/api/health")["version"] == workspace.version:
                            break
                        time.sleep(0.2)
                time.sleep(2)
        finally:
            ended.set()
        watching.result()
        rate, waits, lost = loading.result()
    print(f"{len(waits):,} answers to {CLIENTS} clients in {minutes:g} min ({rate:.1f}/s); {lost} lost")
    print(f"wait: median {statistics.median(waits):.2f} s, longest {max(waits):.2f} s")
    print(f"{len(delays)} states taken up: median {statistics.median(delays):.2f} s, longest {max(delays):.2f} s")
    tenths = [sizes[len(sizes) * part // 10 : len(sizes) * (part + 1) // 10] for part in range(10)]
    medians = " ".join(f"{statistics.median(each):.0f}" for each in tenths if each)
    print(f"the server's RSS in MiB, by tenth of the run: {medians}; peak {max(sizes):.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--seconds", type=float, default=20, help="of each measurement")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--soak", type=float, metavar="MINUTES", help="instead, load with changes in between")
    given = parser.parse_args()
    files = [Path(file.name) for file in scan_directory(given.photos.resolve()).all_images()]
    photos = files[:: -(-len(files) // MOST_PHOTOS)]
    with tempfile.TemporaryDirectory() as home:
        model = shutil.copytree(given.model, Path(home, "model"))
        soak(model, photos, given.soak) if given.soak else rates(model, photos, given.seconds, given.rounds)


if __name__ == "__main__":
    main()
