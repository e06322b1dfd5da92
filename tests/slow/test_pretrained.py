"""Default settings on the real pretrained backbone, which these tests download."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import twf
from twf.demo import sample

pytestmark = pytest.mark.slow


def arrows(direction, colour, count, seed):
    rng, images = np.random.default_rng(seed), []
    for _ in range(count):
        image = Image.fromarray(rng.integers(190, 256, (64, 64, 3), np.uint8))
        corners = np.array([(-20, -5), (2, -5), (2, -15), (22, 0), (2, 15), (2, 5), (-20, 5)]) * (direction, 1)
        ImageDraw.Draw(image).polygon(
            [tuple(p) for p in corners * rng.uniform(0.8, 1.2) + rng.uniform(27, 37, 2)], colour
        )
        images.append(image)
    return images


def test_classes_that_differ_only_by_mirroring_or_colour():
    classes = {"right": (1, "red"), "left": (-1, "red"), "green right": (1, "green")}
    learner = twf.Learner()
    for seed, (name, look) in enumerate(classes.items()):
        learner.learn(arrows(*look, 20, seed), [name] * 20)
    for name, look in classes.items():
        assert learner.evaluate(arrows(*look, 20, 99), [name] * 20).accuracy >= 0.9, name


def test_the_demo_shows_forgetting_beside_keeping(command):
    plain, ours = (run["class_il"]["faa"] for run in command("demo", "--json").json)
    assert plain < 35 and ours > 75


def test_without_a_memory_the_default_method_keeps_up_with_the_frozen_backbone(tmp_path):
    options = {"backbone": "resnet18.tv_in1k", "image_size": 64, "compile": "never", "memory": 0}
    ours, frozen = twf.benchmark(sample(), tmp_path, ["twf-plus", "frozen"], tasks=5, **options)
    assert ours["class_il"]["faa"] > frozen["class_il"]["faa"] - 2


def test_stored_logits_of_few_classes_do_not_wreck_a_pretrained_resnet(tmp_path):
    options = {"backbone": "resnet18.tv_in1k", "image_size": 64, "epochs": 2, "compile": "never", "per_class": 50}
    for run in twf.benchmark(sample(), tmp_path, ["twf", "derpp"], tasks=5, **options):
        assert run["task_il"]["faa"] > 85, run["method"]


def test_a_resnet_stays_stable_on_unfamiliar_images(tmp_path):
    options = {"backbone": "resnet18.tv_in1k", "image_size": 64, "epochs": 2, "compile": "never", "per_class": 50}
    (run,) = twf.benchmark(sample(), tmp_path, tasks=5, lr=0.012, **options)  # three times the default rate
    assert run["class_il"]["faa"] > 70
