"""Every default that depends on the method or on the kind of backbone."""

import math
from collections.abc import Callable, Collection
from typing import Any

from twf.methods import METHODS, Method
from twf.nn.backbones import default_image_size
from twf.runtime.plugins import plugin_name
from twf.settings import DEFAULT_BACKBONE, DEFAULT_IMAGE_SIZE, Settings

DEFAULT_METHOD = "twf-plus"
DEEP_AND_GENTLE = {"trained_stages": 4, "epochs": 3, "warm_up": 0.2, "kept_change": 0.6, "full_rate_loss": 0}
DEEP_AND_GENTLE |= {"lr": 2e-5, "batch_size": 16, "shift": 0, "kept_patches": 0.5, "beta": 1, "lambda_fp": 0}
DEEP_AND_GENTLE |= {"full_rate_steps": 64, "slow_returns": True}
FULL_FINE_TUNE = {"trained_stages": 0, "epochs": 10, "schedule": "cosine", "lr": 8e-6, "head_lr": 1e-3}
FULL_FINE_TUNE |= {"weight_decay": 0.05, "shift": 0, "zoom": 1.4}
ONE_NETWORK = {"blocks": "student.features/student.patches/student.spread/student.sidedness/image.colours"}
MOMENTUM_SGD = {"optimizer": "sgd", "momentum": 0.9, "weight_decay": 5e-4}
RANDOM_CROPS = {"shift": 0, "crop_area": 0.05, "flip": True}

EPOCH_FACTORS = {"fast": 0.5, "default": 1, "best": 2}
# The default backbone's image size at each effort, for small images and for others.
SIZES = {"fast": (112, 154), "default": (168, DEFAULT_IMAGE_SIZE), "best": (196, 252)}
COARSE = max(small for small, _ in SIZES.values())
OTHER_SIZES = {"vit_small_patch16_224.augreg_in21k": 160}

# Who it is for, the kinds that `method_defaults` takes, and the settings. Later rows win. The plain defaults, in
# `Settings`, suit a ResNet under SGD, as in the paper.
TABLE: list[tuple[str, str, dict[str, Any]]] = [
    ("all", "other", {"optimizer": "adamw", "lr": 1e-4, "head_lr": 3e-3, "epochs": 2, "trained_stages": 2}),
    ("all", f"pretrained {DEFAULT_BACKBONE}", {"lr": 2e-5}),  # its features wear down at the usual rate
    ("frozen", "", {"readout": "gaussian", "trained_stages": 2}),
    ("frozen", "", {"blocks": "student.previous/student.features/student.sidedness"}),
    ("twf-plus frozen", "", {"fix_images": 10}),
    ("icarl", "", {"readout": "nearest"}),
    ("icarl", "resnet", {"lr": 0.1, "head_lr": 0.3, "weight_decay": 1e-5}),
    # A mean over few logits is steep. On a pretrained ResNet's large features, SGD overshoots it.
    ("derpp twf icarl", "pretrained resnet", {"fewest_logits": 10}),
    ("derpp twf", "", {"late_logits": True}),  # a short update would store them before it has learned
    ("twf-plus", "", {"readout": "gaussian"}),
    ("twf-plus", "pretrained", {"norm_statistics": "fixed", "min_steps": 16}),
    ("twf-plus", "pretrained other", {"lr": 4e-4, "head_lr": 1e-3, "full_rate_loss": 1}),
    # With fixed norms nothing else bounds SGD's steps, and unfamiliar images make them diverge.
    ("twf-plus", "pretrained resnet", {"lr": 0.004, "head_lr": 0.01, "trained_stages": 3, "clip": 20}),
    ("twf-plus", f"pretrained {DEFAULT_BACKBONE}", DEEP_AND_GENTLE),
    ("twf-plus", f"pretrained {DEFAULT_BACKBONE}", {"memory": 3000, "stored_quality": 90}),  # the bytes of 500 exact
    ("twf-plus", f"pretrained {DEFAULT_BACKBONE} coarse", {"kept_patches": 0.75, "lr": 3e-5}),
    ("twf-plus", f"pretrained {DEFAULT_BACKBONE} fast", {"kept_patches": 0.35, "lr": 3e-5}),
    ("twf-plus", f"pretrained {DEFAULT_BACKBONE} best", {"zoom": 1.3, "min_steps": 32}),
    ("twf-plus frozen", f"pretrained {DEFAULT_BACKBONE}", {**ONE_NETWORK, "shrinkage": 0.3}),
    ("joint", f"pretrained {DEFAULT_BACKBONE}", FULL_FINE_TUNE),
    # As published for ViT-B/16 on CIFAR-100 in ten tasks.
    ("simplecil fecam ranpac slca l2p dualprompt coda-prompt inflora", "", {"memory": 0}),
    ("ranpac slca l2p dualprompt coda-prompt inflora", "", {"trained_stages": 0, "epochs": 20, **RANDOM_CROPS}),
    ("ranpac slca", "", MOMENTUM_SGD),
    ("l2p dualprompt", "", {"epochs": 5, "schedule": "constant", "clip": 1}),
    ("slca coda-prompt inflora", "", {"batch_size": 128, "crop_area": 0.08}),
    ("simplecil", "", {"readout": "prototypes"}),
    ("fecam", "", {"readout": "mahalanobis"}),
    ("ranpac", "", {"readout": "random-ridge", "batch_size": 48}),
    ("ranpac", "", {"lr": 0.01, "head_lr": 0.01, "schedule": "epoch-cosine"}),
    ("slca", "", {"readout": "aligned", "brightness": 63 / 255}),
    ("slca", "", {"lr": 1e-4, "head_lr": 0.01, "schedule": "steps", "milestones": (0.9,)}),
    ("slca", f"pretrained {DEFAULT_BACKBONE}", {"lr": 1e-6, "head_lr": 1e-3}),  # SGD overshoots at those rates
    ("l2p", "", {"lr": 0.001875, "head_lr": 0.001875, "batch_size": 16}),
    ("dualprompt", "", {"lr": 0.0028125, "head_lr": 0.0028125, "batch_size": 24}),
    ("coda-prompt", "", {"lr": 1e-3, "head_lr": 1e-3, "schedule": "slow-cosine"}),
    ("inflora", "", {"lr": 5e-4, "head_lr": 5e-4, "schedule": "slow-cosine"}),
    ("all", "random", {"trained_stages": 0}),
    ("pretraining", "", {"epochs": 30, "batch_size": 128, "schedule": "cosine", "memory": 0, "trained_stages": 0}),
    ("pretraining", "resnet", {"lr": 0.1, "head_lr": 0.1, "momentum": 0.9, "weight_decay": 5e-4}),
    ("pretraining", "other", {"lr": 1e-3, "head_lr": 1e-3, "weight_decay": 0.05}),
]


def defaults(users: set[str], kinds: Collection[str]) -> dict[str, Any]:
    rows = (values for who, needs, values in TABLE if users & set(who.split()) and set(needs.split()) <= set(kinds))
    return {key: value for values in rows for key, value in values.items()}


def method_defaults(method: type[Method], kinds: Collection[str], effort: str, image_size: int) -> dict[str, Any]:
    """`kinds` describe the backbone. A subclass inherits its parents' rows."""
    ancestry = {plugin_name(parent) for parent in method.__mro__}
    users = {"all", *(name for name, home in METHODS.items() if home in ancestry)}
    values = defaults(users, [*kinds, effort, "coarse" if image_size <= COARSE else "fine"])
    epochs = math.ceil(Settings.among(values).epochs * EPOCH_FACTORS[effort])
    return values | {"image_size": image_size, "epochs": epochs}


def image_size_for(backbone: str, effort: str, small_images: Callable[[], bool]) -> int:
    if backbone == DEFAULT_BACKBONE:
        return SIZES[effort][not small_images()]
    return OTHER_SIZES.get(backbone) or default_image_size(backbone)
