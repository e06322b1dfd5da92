"""Time the commands and the Python entry points on small and large inputs, each beside what it should be compared to.

    python benchmarks/commands.py [--only scale,readers,research,update,fast,wide,rates]

All images are generated. The pretrained backbones are downloaded.
"""

import argparse
import io
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet
import timm
import torch
import torchvision
from PIL import Image
from steps import apart
from yardstick import yardstick

import twf
from twf.settings import DEFAULT_BACKBONE, DEFAULT_IMAGE_SIZE

TINY = ["--backbone", "test_resnet", "--set", "pretrained=false", "--image-size", 32, "--epochs", 1]
TINY += ["--batch-size", 128]


def write_photos(root: Path, classes: int, each: int, size: tuple[int, int], seed: int = 0) -> Path:
    """Smooth colour with grain. Large ones share their pixels, to spare the time of making them."""
    rng, content = np.random.default_rng(seed), b""
    for index in range(classes * each):
        if not content or size[0] < 1000:
            smooth = Image.fromarray(rng.integers(0, 240, (6, 8, 3), np.uint8)).resize(size, Image.Resampling.BILINEAR)
            buffer = io.BytesIO()
            Image.fromarray(smooth + rng.integers(0, 16, (*size[::-1], 1), np.uint8)).save(buffer, "JPEG", quality=90)
            content = buffer.getvalue()
        folder = root / f"class{seed}-{index % classes}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{index}.jpg").write_bytes(content)
    return root


def timed(work: Callable[[], object], repeats: int = 1) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def python(*arguments: object) -> bytes:
    """Run Python; return its stderr."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True).stderr


def command(*arguments: object, repeats: int = 1) -> float:
    return timed(lambda: python("-m", "twf", *arguments), repeats)


def row(what: str, ours: str, beside: str = "") -> None:
    print(f"| {what} | {ours} | {beside} |", flush=True)


def learn_a_week(work: Path, effort: str) -> None:
    model, weeks = work / effort, [write_photos(work / f"week{n}", 10, (53, 30)[n], (348, 348), n) for n in (0, 1)]
    command("learn", model, weeks[0], "--effort", effort, "--epochs", 1)
    seconds = command("learn", model, weeks[1], "--epochs", twf.Learner(effort=effort).recipe().settings.epochs)
    yardsticks = seconds / apart(yardstick)
    row(f"{effort} `learn` of 300 photos, memory full", f"{seconds:.0f} s", f"{yardsticks:.0f} yardsticks")


def update(work: Path) -> None:
    learn_a_week(work, "default")
    start(work)


def fast(work: Path) -> None:
    learn_a_week(work, "fast")


def wide(work: Path) -> None:
    """The readout's cost grows with the cube of the features' number, and a ResNet-50 gives it 7,168."""
    model, weeks = work / "wide", [write_photos(work / f"few{n}", 4, 16, (348, 348), n) for n in (0, 1)]
    command("learn", model, weeks[0], "--backbone", "resnet50.tv_in1k", "--epochs", 1)
    row("`learn` of 64 photos, one epoch of ResNet-50 at 224 px", f"{command('learn', model, weeks[1]):.0f} s")


def start(work: Path) -> None:
    model, photo = work / "default", next((work / "week1").glob("*/*"))
    row("`--help`", f"{command('--help', repeats=3):.2f} s")
    imports, seconds = timed(lambda: python("-c", "import torch, timm"), 3), command("predict", model, photo, repeats=3)
    row("`predict`, one image", f"{seconds:.1f} s", f"{seconds / imports:.2f} × importing torch and timm")
    row("`export`", f"{command('export', model, work / 'model.onnx'):.1f} s")
    for words in (["info"], ["history"], ["forget", "class0-0"], ["rename", "class0-1", "x"], ["rollback"]):
        row(f"`{words[0]}`", f"{command(words[0], model, *words[1:]):.2f} s")
    row("`twf.load`", f"{timed(lambda: twf.load(model), 2):.2f} s")
    learner = twf.load(model)
    row("`Learner.save`", f"{timed(lambda: learner.save(work / 'copy')):.2f} s")
    row("`Learner.predict`, one image", f"{1000 * timed(lambda: learner.predict(photo), 5):.0f} ms")


def plain_seconds(backbone: str, size: int, networks: int, folder: Path) -> float:
    """The loop that anyone would write: timm's transform, a DataLoader with workers, float32."""
    sized: dict[str, Any] = {"img_size": size} if "vit" in backbone else {}
    nets = [timm.create_model(backbone, **sized).eval() for _ in range(networks)]
    data = torchvision.datasets.ImageFolder(
        folder, timm.data.create_transform(size, crop_pct=1.0, interpolation="bicubic")
    )
    loader = torch.utils.data.DataLoader(data, 32, num_workers=2, multiprocessing_context="fork")
    with torch.inference_mode():
        return timed(lambda: [net(images).softmax(1) for images, _ in loader for net in nets])


def rates(work: Path) -> None:
    photos = write_photos(work / "photos", 4, 64, (500, 375))
    phone, few = write_photos(work / "phone", 4, 16, (4000, 3000)), write_photos(work / "few", 4, 1, (64, 64))
    cases = [
        (DEFAULT_BACKBONE, DEFAULT_IMAGE_SIZE, "twf-plus", photos),
        (DEFAULT_BACKBONE, DEFAULT_IMAGE_SIZE, "twf-plus", phone),
        (DEFAULT_BACKBONE, DEFAULT_IMAGE_SIZE, "frozen", photos),
        ("resnet50.tv_in1k", 224, "finetune", photos),
        ("resnet18.tv_in1k", 224, "twf-plus", photos),
    ]
    for backbone, size, method, folder in cases:
        learner = twf.Learner(method, backbone, image_size=size, epochs=1, batch_size=4)
        learner.learn(few)
        learner.predict(few)
        count, networks = len(list(folder.glob("*/*"))), 1 if learner.model.net.sibling is None else 2
        plain = apart(plain_seconds, backbone, size, networks, folder)
        ours = [timed(lambda call=call, folder=folder: call(folder)) for call in (learner.predict, learner.evaluate)]
        row(
            f"`predict`; `evaluate`: {method}, {backbone}, {'12-megapixel' if folder is phone else '500 px'} JPEGs",
            "; ".join(f"{count / seconds:.0f}" for seconds in ours) + " images/s",
            "; ".join(f"{plain / seconds:.1f}" for seconds in ours) + f" × a plain loop over {networks} network(s)",
        )


def scale(work: Path) -> None:
    first: dict[str, tuple[float, float]] = {}
    for each in (10, 100):
        data, model = write_photos(work / f"files{each}", 1000, each, (32, 32)), work / f"model{each}"
        for name, *words in (
            ["check", data],
            ["learn", model, data, "--method", "finetune", "--set", "readout=gaussian", *TINY],
            ["predict", model, data, "--json"],
            ["evaluate", model, data],
        ):
            began = time.perf_counter()
            peak = float(python(Path(__file__).with_name("peak.py"), name, *words).split()[-1]) / 1e9
            seconds = time.perf_counter() - began
            base = first.setdefault(name, (seconds, peak))
            if each == 100:
                growth = f"{seconds / base[0]:.1f} × the time and {peak / base[1]:.2f} × the memory of 10,000"
                row(f"`{name}`, 100,000 files in 1,000 classes", f"{seconds:.0f} s, {peak:.2f} GB", growth)


def readers(work: Path) -> None:
    folder = write_photos(work / "forms", 200, 100, (32, 32))
    files = sorted(folder.glob("*/*"))
    manifest, table = work / "forms.csv", work / "forms.parquet"
    manifest.write_text("path,label\n" + "".join(f"{file},{file.parent.name}\n" for file in files))
    rows = [{"image": {"bytes": file.read_bytes()}, "label": file.parent.name} for file in files]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), table)
    forms = {"a zip": shutil.make_archive(str(folder), "zip", folder), "a manifest": manifest, "Parquet": table}
    usual = timed(lambda: twf.check(folder))
    for name, data in forms.items():
        seconds = timed(lambda data=data: twf.check(data))
        row(f"`twf.check`, 20,000 images in {name}", f"{seconds:.1f} s", f"{seconds / usual:.2f} × class folders")


def research(work: Path) -> None:
    data, out = write_photos(work / "stream", 200, 50, (32, 32)), work / "runs"
    for tasks in (5, 50):
        bench = ["bench", data, "--validation", "--tasks", tasks, "--method", "er", "--out", out / str(tasks), *TINY]
        row(f"`bench`, 10,000 files in {tasks} tasks", f"{command(*bench):.0f} s")
        row(f"`report` of {tasks} tasks", f"{command('report', out / str(tasks)):.1f} s")
    row("`pretrain`, 10,000 files", f"{command('pretrain', data, '--out', out / 'tiny.safetensors', *TINY):.0f} s")


def main() -> None:
    parts = {part.__name__: part for part in (scale, readers, research, update, fast, wide, rates)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default=",".join(parts))
    print("| What | Takes | Beside |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        for name in parser.parse_args().only.split(","):
            parts[name](Path(work))


if __name__ == "__main__":
    main()
