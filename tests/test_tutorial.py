import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import TINY_FLAGS, pictures
from PIL import Image

import twf

PRODUCTS = ["Alpro-Vanilla-Soyghurt", "Anjou", "Avocado", "Banana", "Beef-Tomato", "Kiwi", "Pineapple"]
NETWORK = [flag for flag in TINY_FLAGS if flag not in ("--batch-size", "8")]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bash"), reason="the tutorial is written for a POSIX shell")
def test_the_tutorials_commands_run(tmp_path, monkeypatch, command):
    page = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    for seed, split in enumerate(("train", "test")):
        for name in PRODUCTS:
            (folder := Path("grocery", split, name)).mkdir(parents=True)
            for index, image in enumerate(pictures(name, 32 if name == "Anjou" else 14, seed)):
                Image.fromarray(image).save(folder / f"{index:04}.jpg", quality=95)

    said = {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program != "twf":
            subprocess.run(["bash", "-ec", line], check=True)
            continue
        if arguments[0] == "rebuild":  # the suite is offline
            arguments = [*arguments[:2], "--backbone", "test_vit", "--set", "pretrained=false", "--image-size", "32"]
        small = {"learn shop week1": TINY_FLAGS, "audit week2": NETWORK}.get(" ".join(arguments), [])
        said[" ".join(arguments[:3])] = command(*arguments, *small, code=3 if "exits with 3" in line else 0)

    assert re.search(r"slip\.jpg +Beef-Tomato +Banana", said["audit week2"].out)
    assert "a fix without training" in said["learn shop fixes"].out
    assert "'Pear' looks like 'Anjou'" in said["learn shop week4"].err
    assert set(twf.info("shop")["classes"]) == set(PRODUCTS) - {"Beef-Tomato"}
    assert twf.info("handover")["stored_images"] == 0 and all(map(Path.exists, map(Path, ["why.png", "shop.onnx"])))
