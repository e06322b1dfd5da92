"""Cutting a classifier into stages whose outputs are the taps.

A backbone is a frozen `trunk` followed by a `Body`. Student and sibling each have a body and share the trunk.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from timm.models import ConvNeXt, EfficientNet, MobileNetV3, ResNet, VisionTransformer
from torch import Tensor, nn

from twf.errors import SettingsError

TOKEN_STAGES = 6
HOOKED_TAPS = 5


class Body(nn.Module):
    """Maps the trunk's output to a list: each stage's output, and last the pooled features for the head."""

    def __init__(self, rectified: bool, prefix_tokens: int = 0, channels_last: bool = False) -> None:
        super().__init__()
        self.rectified = rectified  # a ReLU follows each tap
        self.prefix_tokens = prefix_tokens
        self.channels_last = channels_last

    def as_map(self, output: Tensor) -> Tensor:
        """A stage's output as n×C×H×W."""
        if output.ndim == 4:
            return output.permute(0, 3, 1, 2) if self.channels_last else output
        if output.ndim == 2:
            return output[:, :, None, None]
        patches = output[:, self.prefix_tokens :]
        side = math.isqrt(patches.shape[1])
        return patches.unflatten(1, (side if side**2 == patches.shape[1] else 1, -1)).permute(0, 3, 1, 2)

    def pool(self, output: Tensor) -> Tensor:
        """One vector for a stage's output: its class token, or else its mean."""
        if output.ndim == 3 and self.prefix_tokens:
            return nn.functional.layer_norm(output[:, 0].float(), output.shape[-1:])
        maps = self.as_map(output)
        return (maps.relu() if self.rectified else maps).float().mean((2, 3))

    def sidedness(self, output: Tensor) -> Tensor:
        """How far each channel leans to the right. Mirrored pretraining leaves pooled features blind to this."""
        columns = self.as_map(output).float().mean(2)
        ramp = (torch.arange(columns.shape[2], device=columns.device) * 2 + 1) / columns.shape[2] - 1
        return (columns * ramp).mean(2)

    def summary(self, outputs: list[Tensor], sided: bool) -> list[Tensor]:
        """The blocks of features that the Gaussian readout works on: the last two stages."""
        *stages, pooled = outputs
        return [*map(self.pool, stages[-2:-1]), pooled.float(), *([self.sidedness(stages[-2:][0])] if sided else [])]


class StagedBody(Body):
    def __init__(self, stages: Sequence[nn.Module], finish: nn.Module, **layout: Any) -> None:
        super().__init__(**layout)
        self.stages = nn.ModuleList(stages)
        self.finish = finish

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs = [x := stage(x) for stage in self.stages]
        return [*outputs, self.finish(x)]


class HookedBody(Body):
    """Any module that returns pooled features, tapped at named submodules. It cannot share a trunk."""

    def __init__(self, model: nn.Module, taps: Sequence[str], **layout: Any) -> None:
        super().__init__(**layout)
        missing = [name for name in taps if name not in dict(model.named_modules())]
        if missing or not taps:
            raise SettingsError(f"a backbone's `taps` must name some of its submodules; got {list(taps)}")
        self.model = model
        self.taps = list(taps)

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs: list[Tensor] = []
        # A copy, since an in-place activation may follow.
        hooks = [
            self.model.get_submodule(name).register_forward_hook(lambda _, __, out: outputs.append(out.clone()))
            for name in self.taps
        ]
        try:
            pooled = self.model(x)
        finally:
            for hook in hooks:
                hook.remove()
        return [*outputs, pooled.flatten(1)]


class _TokenStem(nn.Module):
    """A ViT's embedding of patches, prefix tokens and positions."""

    def __init__(self, vit: Any) -> None:
        super().__init__()
        self.vit = _without(vit, "blocks", "norm", "fc_norm", "attn_pool")

    def forward(self, x: Tensor) -> Tensor:
        return self.vit.forward_features(x)


class _TokenPool(nn.Module):
    def __init__(self, vit: Any) -> None:
        super().__init__()
        self.vit = _without(vit, "patch_embed", "norm_pre", "blocks")
        self.vit._parameters = {}

    def forward(self, x: Tensor) -> Tensor:
        return self.vit.forward_head(self.vit.norm(x), pre_logits=True)


def _without(model: Any, *children: str) -> Any:
    """A view of `model` that shares its weights, in which `children` do nothing."""
    view = object.__new__(type(model))
    view.__dict__.update(model.__dict__)
    view._modules = {name: nn.Identity() if name in children else child for name, child in model._modules.items()}
    return view


def _resnet_stages(model: Any) -> list[nn.Module]:
    """Each stage's last activation moves to the front of the next, so that the outputs are the pre-ReLU taps."""
    stages: list[nn.Module] = [nn.Sequential(model.conv1, model.bn1)]
    activation, pool = model.act1, [model.maxpool]
    for layer in (model.layer1, model.layer2, model.layer3, model.layer4):
        stages.append(nn.Sequential(activation, *pool, layer))
        name = "act3" if hasattr(layer[-1], "act3") else "act2"
        activation.inplace = False
        activation, pool = getattr(layer[-1], name), []
        setattr(layer[-1], name, nn.Identity())
    activation.inplace = False
    return [*stages, nn.Sequential(activation, model.global_pool)]


def _grouped(blocks: Sequence[nn.Module], ends: Sequence[int]) -> list[nn.Module]:
    return [nn.Sequential(*blocks[start:end]) for start, end in pairwise([0, *ends])]


def _stages(model: Any) -> list[nn.Module] | None:
    """A known family's stages, and last its pooling."""
    kind = type(model)  # subclasses may compute differently
    if kind is ResNet:
        return _resnet_stages(model)
    if kind is ConvNeXt:
        return [model.stem, *model.stages, nn.Sequential(model.norm_pre, model.head)]
    if kind in (EfficientNet, MobileNetV3):
        ends = [info["stage"] for info in model.feature_info if info["module"].startswith("blocks")]
        first, *rest = _grouped(list(model.blocks), [*ends[:-1], len(model.blocks)])
        stem = nn.Sequential(model.conv_stem, model.bn1, first)
        return [stem, *rest, _without(model, "conv_stem", "bn1", "blocks")]
    if kind is VisionTransformer:
        depth = len(model.blocks)
        ends = sorted({math.ceil(depth * (stage + 1) / TOKEN_STAGES) for stage in range(TOKEN_STAGES)})
        first, *rest = _grouped(list(model.blocks), ends)
        return [nn.Sequential(_TokenStem(model), first), *rest, _TokenPool(model)]
    return None


def _spread_taps(model: Any) -> list[str]:
    infos = getattr(model, "feature_info", [])
    names = [info["module"] for info in getattr(infos, "info", infos)]
    names = [name for name in names if name] or [f"blocks.{i}" for i in range(len(getattr(model, "blocks", [])))]
    return names[:: -max(1, len(names) // HOOKED_TAPS)][:HOOKED_TAPS][::-1]


def split(model: Any, trained_stages: int) -> tuple[nn.Sequential, Body]:
    """Cut `model` so that its last `trained_stages` (0 for all) are the body. The parts share its weights."""
    layout = {
        "prefix_tokens": getattr(model, "num_prefix_tokens", 0),
        "channels_last": getattr(model, "output_fmt", None) == "NHWC",
    }
    stages = _stages(model)
    if stages is None:
        taps = getattr(model, "taps", None) or _spread_taps(model)
        return nn.Sequential(), HookedBody(model, taps, rectified=getattr(model, "relu_taps", False), **layout)
    *stages, finish = stages
    rectified = type(model) is ResNet and isinstance(model.act1, nn.ReLU)
    cut = max(0, len(stages) - trained_stages) if trained_stages else 0
    return nn.Sequential(*stages[:cut]), StagedBody(stages[cut:], finish, rectified=rectified, **layout)
