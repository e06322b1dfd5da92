"""The network that learns: a shared frozen trunk, the student with its growing head, and the frozen sibling."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from twf.errors import SettingsError, first_line
from twf.nn.adapters import ADAPTATIONS, Adaptation, merged
from twf.nn.backbones import inner_size, pixel_statistics
from twf.nn.bodies import Body, split
from twf.nn.colours import BINS, COLOURS, colour_shares
from twf.nn.convolution import speed_up_convolutions
from twf.nn.frozen import frozen_copy
from twf.nn.prompts import PROMPTS
from twf.nn.tokens import brief_outputs, patch_moments, reads_class_token
from twf.nn.transformer import is_block, is_plain_vit
from twf.runtime.device import memory_format
from twf.settings import Settings

Blocks = dict[str, Tensor]


class Tapped(NamedTuple):
    logits: Tensor
    student: list[Tensor]
    sibling: list[Tensor]


class Net(nn.Module):
    """Takes uint8 images, n×H×W×3, or what `stem` has made of them.

    Three masks over the head's outputs describe the update under way: `current` (its classes), `seen` (all so far)
    and `live` (those, and any reserved for later).
    """

    mean: Tensor
    std: Tensor
    current: Tensor
    seen: Tensor
    live: Tensor

    def __init__(self, backbone: nn.Module, settings: Settings, sibling: bool, measure: bool = True) -> None:
        super().__init__()
        mean, std = pixel_statistics(backbone, settings)
        self.register_buffer("mean", mean * 255)
        self.register_buffer("std", std * 255)
        image_size, self.inner_size = settings.image_size, inner_size(settings)
        self.image_shape = (image_size, image_size, 3)
        self.adaptations: list[dict[str, Any]] = []
        self._fast_copies: dict[torch.dtype, list[Any]] = {}  # of the trunk and the sibling
        self.trunk, self.student = split(backbone, settings.trained_stages, self.inner_size, measure)
        self.trunk.requires_grad_(False)
        # Asked before any adaptation hides the answers.
        self.is_plain_vit, self.has_class_token = is_plain_vit(self.student), reads_class_token(self.student)
        speed_up_convolutions(self)
        self.sibling: Body | None = copy.deepcopy(self.student).requires_grad_(False) if sibling else None
        self.place(self.mean.device).eval()
        try:
            with torch.no_grad():
                outputs = self.student(self.stem(torch.zeros(1, *self.image_shape, dtype=torch.uint8)))
        except (RuntimeError, AssertionError) as error:
            raise SettingsError(f"the backbone cannot take {image_size} px images: {first_line(error)}") from error
        self.tap_shapes = [tuple(self.student.as_map(output).shape[1:]) for output in outputs[:-1]]
        self.width: int = outputs[-1].shape[1]
        self.head = _Head(self.width)
        for mask in ("current", "seen", "live"):
            self.register_buffer(mask, torch.zeros(0, dtype=torch.bool), persistent=False)

    def place(self, device: torch.device) -> "Net":
        return self.to(device).to(memory_format=memory_format(device))

    def open_task(self, slots: Sequence[str | None], current: np.ndarray, reserved: int) -> None:
        self.head.grow(max(len(slots), reserved))
        spare, device = len(self.head.bias) - len(slots), self.mean.device
        named = [name is not None for name in slots]
        self.seen, self.live = (torch.tensor(named + [live] * spare, device=device) for live in (False, True))
        self.current = torch.zeros_like(self.seen).index_fill(0, torch.from_numpy(current).to(device), True)

    def adapt(self, kind: str, layers: str, **options: float) -> None:
        """Wrap the student's layers whose names end with `layers`, unless an earlier update did the same.

        A ViT's blocks, which have only numbers, answer to "block", and the whole to "student".
        """
        record = {"kind": kind, "layers": layers, **options}
        if record in self.adaptations:
            return
        parts = dict(self.student.named_modules(prefix="student"))
        found = [
            name for name in parts if f".{name}".endswith(f".{layers}") or (layers == "block" and is_block(parts[name]))
        ]
        try:
            wrapped = {name: (ADAPTATIONS | PROMPTS)[kind](parts[name], **options) for name in found}
        except (KeyError, AttributeError, TypeError):
            wrapped = {}
        if not wrapped:
            raise SettingsError(f"the trained stages have no layers '{layers}' that take {kind} with {options}")
        for name, module in wrapped.items():
            self.set_submodule(name, module.to(self.mean.device).eval())
        self.adaptations.append(record)

    def added_parameters(self) -> list[nn.Parameter]:
        return [each for part in self.student.modules() if isinstance(part, Adaptation) for each in part.added()]

    def stem(self, x: Tensor) -> Tensor:
        if x.shape[1:] != self.image_shape:
            return x
        images = ((x - self.mean) / self.std).permute(0, 3, 1, 2)
        if self.inner_size != self.image_shape[0]:
            images = nn.functional.interpolate(images, (self.inner_size,) * 2, mode="bilinear")
        return self.trunk(images.contiguous(memory_format=memory_format(x.device)))

    def features(self, x: Tensor) -> Tensor:
        return brief_outputs(self.student, self.stem(x))[-1].float()

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.features(x))

    def tapped(self, x: Tensor, sibling: Body | None = None) -> Tapped:
        """Logits, with the maps at each tap of the student and of its own `sibling`, or another."""
        *student, pooled = self.student(shared := self.stem(x))
        maps = [self.student.as_map(tap) for tap in student]
        return Tapped(self.head(pooled), maps, self.sibling_taps(shared, sibling))

    def sibling_taps(self, x: Tensor, sibling: Body | None = None) -> list[Tensor]:
        sibling = self.sibling if sibling is None else sibling
        assert sibling is not None
        return [sibling.as_map(tap) for tap in sibling(self.stem(x))[:-1]]

    def block_width(self, name: str) -> int:
        """0 where this network has no such block."""
        if name == COLOURS:
            return BINS**2
        stage = self.tap_shapes[-2:][0][0]
        widths = {"features": self.width, "logits": len(self.head.bias), "sidedness": stage}
        widths["previous"] = stage if len(self.tap_shapes) > 1 else 0
        widths["patches"] = widths["spread"] = self.width if self.has_class_token else 0
        whose, _, what = name.partition(".")
        if whose not in ("student", "sibling") or what not in widths or name == "sibling.logits":
            kinds = ", ".join(widths)
            raise SettingsError(f"unknown block '{name}'; give {COLOURS}, or student or sibling, a dot, and {kinds}")
        return widths[what]

    def blocks(self, x: Tensor, names: Sequence[str]) -> Blocks:
        """Features by name, such as `student.features`, `sibling.previous` or `student.logits`."""
        return self.blocks_of(self.outputs(x, names), names, x)

    def outputs(self, x: Tensor, names: Sequence[str]) -> dict[str, list[Tensor]]:
        """Those of the networks that the named blocks come from."""
        shared, networks = self.stem(x), dict.fromkeys(name.split(".")[0] for name in names if name != COLOURS)
        return {whose: brief_outputs(getattr(self, whose), shared) for whose in networks}

    def blocks_of(self, outputs: dict[str, list[Tensor]], names: Sequence[str], pixels: Tensor) -> Blocks:
        blocks, moments = {}, {}
        for name in names:
            if name == COLOURS:
                blocks[name] = colour_shares(pixels)
                continue
            whose, what = name.split(".")
            *stages, pooled = outputs[whose]
            if what in ("features", "logits"):
                blocks[name] = self.head(pooled) if what == "logits" else pooled.float()
            elif what in ("patches", "spread"):
                if whose not in moments:
                    moments[whose] = patch_moments(stages[-1], self.student.prefix_tokens)
                blocks[name] = moments[whose][what]
            else:
                blocks[name] = (self.student.pool if what == "previous" else self.student.sidedness)(stages[-2:][0])
        return blocks

    def fork(self) -> "Net":
        """A copy that shares what never changes."""
        return copy.deepcopy(self, {id(part): part for part in (self.trunk, self.sibling, self._fast_copies)})

    def accelerated(self, dtype: torch.dtype, training: bool = False) -> "Net":
        """A twin whose frozen parts are fast copies. For `training` it shares this net's student and head."""
        if dtype not in self._fast_copies:
            self._fast_copies[dtype] = [part and frozen_copy(part, dtype) for part in (self.trunk, self.sibling)]
        twin = copy.copy(self)
        twin._modules, twin._buffers, twin._fast_copies = dict(self._modules), dict(self._buffers), {}
        twin.trunk, twin.sibling = self._fast_copies[dtype]
        if not training:
            twin.student = frozen_copy(merged(self.student) if self.adaptations else self.student, dtype)
            twin.head = copy.deepcopy(self.head).requires_grad_(False)
        for module in twin.modules():
            if hasattr(module, "fused_attn"):  # on a CPU, two plain bfloat16 products beat the fused kernel
                vars(module)["fused_attn"] = not (self.mean.is_cpu and dtype == torch.bfloat16)
        return twin


class _Head(nn.Module):
    """A linear layer that can gain outputs. It always computes in float32."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(0, width))
        self.bias = nn.Parameter(torch.empty(0))

    def clear(self) -> None:
        self.weight, self.bias = nn.Parameter(self.weight.detach()[:0]), nn.Parameter(self.bias.detach()[:0])

    def grow(self, outputs: int) -> None:
        if outputs > len(self.bias):
            fresh = nn.Linear(self.weight.shape[1], outputs - len(self.bias)).to(self.weight.device)
            self.weight = nn.Parameter(torch.cat([self.weight.detach(), fresh.weight.detach()]))
            self.bias = nn.Parameter(torch.cat([self.bias.detach(), fresh.bias.detach()]))

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return nn.functional.linear(features.float(), self.weight, self.bias)
