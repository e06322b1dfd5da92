"""Creating a backbone by name, and loading weights into it."""

import copy
import difflib
import hashlib
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from twf.errors import SettingsError, first_line
from twf.nn.checkpoints import fitting_state
from twf.runtime.plugins import import_plugin, is_plugin, plugin_name
from twf.settings import DEFAULT_IMAGE_SIZE, Settings

CIFAR_RESNET = "cifar-resnet18"
CIFAR_STATISTICS = {"mean": (0.4914, 0.4822, 0.4465), "std": (0.247, 0.2435, 0.2616)}
IMAGENET_STATISTICS = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}

BackboneSpec = str | nn.Module | Callable[[], nn.Module]


def backbone_name(spec: BackboneSpec) -> str:
    if not isinstance(spec, str):
        return plugin_name(spec)
    if is_plugin(spec):
        return spec
    name = spec.strip().lower()
    if name != CIFAR_RESNET:
        _timm_config(name)
    return name


def _timm_config(name: str) -> Any:
    """timm's registry entry. Names that point at a hub or a folder are not in the registry, and never reach timm."""
    if ":" not in name and timm.is_model(name):
        try:
            return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
        except RuntimeError:
            pass
    close = difflib.get_close_matches(name, [CIFAR_RESNET, *timm.list_pretrained()], 3)
    raise SettingsError(f"unknown backbone '{name}'" + (f"; close names: {', '.join(close)}" if close else ""))


def is_resnet(name: str) -> bool:
    return name == CIFAR_RESNET or (not is_plugin(name) and timm.models.is_model_in_modules(name, ["resnet"]))


def comes_pretrained(name: str) -> bool:
    return name != CIFAR_RESNET


def licence(name: str) -> str | None:
    """The licence of the pretrained weights, as timm names it."""
    named = _timm_config(name).license if comes_pretrained(name) and not is_plugin(name) else None
    return None if named == "unknown" else named


def default_image_size(name: str) -> int:
    if name == CIFAR_RESNET:
        return 32
    return DEFAULT_IMAGE_SIZE if is_plugin(name) else min(_timm_config(name).input_size[-1], DEFAULT_IMAGE_SIZE)


def inner_size(settings: Settings) -> int:
    """The side at which the backbone runs. A ViT drops what does not fill a patch, so a whole image is stretched."""
    patch = re.search(r"_patch(\d+)", settings.backbone) if not is_plugin(settings.backbone) else None
    step = int(patch[1]) if patch and settings.framing == "whole" else 1
    return math.ceil(settings.image_size / step) * step


def create_backbone(spec: BackboneSpec, image_size: int, pretrained: bool, blank: bool = False) -> nn.Module:
    """A network that returns pooled features. A `blank` one is about to be overwritten, and may skip initialising."""
    model: Any
    if isinstance(spec, str) and is_plugin(spec):
        spec = import_plugin(spec)
    if not isinstance(spec, str):
        model = copy.deepcopy(spec) if isinstance(spec, nn.Module) else spec()
        if not isinstance(model, nn.Module):
            raise SettingsError(f"backbone {plugin_name(spec)} is not a torch.nn.Module")
        return model
    if spec == CIFAR_RESNET:
        model = timm.create_model("resnet18", num_classes=0, zero_init_last=False)
        model.conv1, model.maxpool = nn.Conv2d(3, 64, 3, padding=1, bias=False), nn.Identity()
        model.pretrained_cfg = CIFAR_STATISTICS
        return model
    sized: dict[str, Any] = {"img_size": image_size} if _timm_config(spec).fixed_input_size else {}
    if blank and timm.models.is_model_in_modules(spec, ["vision_transformer"]):
        sized["weight_init"] = "skip"
    try:
        return timm.create_model(spec, pretrained=pretrained, num_classes=0, **sized)
    except Exception as error:
        hint = "; if its weights cannot be downloaded, give a file as `weights`" if pretrained else ""
        raise SettingsError(f"cannot create backbone {spec} ({first_line(error)}){hint}") from error


def pixel_statistics(model: nn.Module, settings: Settings) -> tuple[Tensor, Tensor]:
    """The mean and deviation that are given, or else those that the backbone was trained with."""
    config = getattr(model, "pretrained_cfg", IMAGENET_STATISTICS)
    return torch.tensor(settings.pixel_mean or config["mean"]), torch.tensor(settings.pixel_std or config["std"])


def weights_digest(path: Path) -> str:
    if not path.is_file():
        raise SettingsError(f"weights file {path} does not exist")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def load_weights(model: nn.Module, path: Path) -> None:
    """Load a safetensors or torch checkpoint without running code from it. Its classifier is ignored."""
    model.load_state_dict(fitting_state(model, path), strict=False)
