"""Cutting a classifier into stages whose outputs are the taps.

A backbone is a frozen `trunk` followed by a `Body`. Student and sibling each have a body and share the trunk.
"""

import math
from collections.abc import Sequence
from typing import Any, Self

import torch
from timm.models import CoaT, CrossVit
from torch import Tensor, nn

from twf.errors import SettingsError, first_line
from twf.nn import hooks
from twf.nn.stages import known_stages, taps_before_relu
from twf.settings import DEFAULT_IMAGE_SIZE

# Marks a body whose taps are laid out otherwise than its model declares. One saved without it learned the declared way.
MEASURED = "measured"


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
            raise SettingsError(f"the taps of backbone {_name(model)} must name its submodules; got {list(taps)}")
        self.model = model
        self.taps = list(taps)
        self.frozen: list[str] = []
        self.patches_only = False
        for name in taps:
            hooks.tap(model.get_submodule(name))
        self.register_state_dict_post_hook(_copy_shared_tensors)

    def forward(self, x: Tensor) -> list[Tensor]:
        with hooks.listening() as heard:
            pooled = self.model(x)
        outputs = _main_outputs(heard, x)
        if self.patches_only:
            outputs = [each[:, -(math.isqrt(each.shape[1]) ** 2) :] if each.ndim == 3 else each for each in outputs]
        return [*outputs, pooled.flatten(1)]

    def train(self, mode: bool = True) -> Self:
        """Frozen modules keep their statistics, as a trunk does."""
        super().train(mode)
        for name in self.frozen:
            self.model.get_submodule(name).eval()
        return self

    def probe(self, image_size: int, trained_stages: int, measure: bool) -> None:
        """One pass shows what comes before the last `trained_stages` taps, and how the taps are laid out."""
        image = torch.zeros(1, 3, image_size, image_size)
        try:
            with hooks.listening() as heard, torch.enable_grad():
                pooled = self.model.eval()(image)
            outputs = _main_outputs(heard, image)
        except Exception as error:
            problem = f"cannot take {image_size} px images: {first_line(error)}"
            raise SettingsError(f"backbone {_name(self.model)} {problem}") from error
        if not outputs or not isinstance(pooled, Tensor):
            raise SettingsError(f"backbone {_name(self.model)} must run its taps and return one tensor")
        if measure and not hasattr(self.model, "taps") and pooled.squeeze().ndim > 1:
            raise SettingsError(f"backbone {_name(self.model)} does not pool its features; choose its classifier")
        if measure:
            self._correct_layout(outputs)
        if 0 < trained_stages < len(heard):
            self._freeze_sources([each for tensors in heard[:-trained_stages] for each in tensors])

    def _correct_layout(self, outputs: list[Tensor]) -> None:
        """Images are square, so maps are too. Some models add their class token late, or put channels last unsaid."""
        grids = [each.shape[1:] for each in outputs if each.ndim == 4]
        channels_last = not self.channels_last and any(a == b != c for a, b, c in grids)
        counts = [each.shape[1] for each in outputs if each.ndim == 3]
        self.patches_only = any(_is_square(count) and not _is_square(count - self.prefix_tokens) for count in counts)
        self.channels_last |= channels_last
        self.prefix_tokens *= not self.patches_only
        if channels_last or self.patches_only:
            self.register_buffer(MEASURED, torch.tensor(True))

    def _freeze_sources(self, outputs: list[Tensor]) -> None:
        """Freeze the parameters that `outputs` were computed from."""
        pending: list[Any] = [output.grad_fn for output in outputs]
        seen = {None}
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                pending += [source for source, _ in node.next_functions]
                if hasattr(node, "variable"):
                    node.variable.requires_grad_(False)
        trains = {name: {each.requires_grad for each in part.parameters()} for name, part in self.model.named_modules()}
        self.frozen = [name for name, kinds in trains.items() if kinds == {False}]


def _copy_shared_tensors(module: nn.Module, state: dict[str, Tensor], prefix: str, metadata: Any) -> None:
    """CoaT's blocks share modules, and safetensors refuses one tensor under two names."""
    first_names: dict[int, str] = {}
    for name, tensor in state.items():
        detached = name.startswith(prefix) and type(tensor) is Tensor
        if detached and first_names.setdefault(tensor.data_ptr(), name) != name:
            state[name] = tensor.clone()


def _main_outputs(heard: list[list[Tensor]], images: Tensor) -> list[Tensor]:
    """Of a module that returns several tensors, the first with a row for each image."""
    return [next(each for each in tensors if each.shape[0] == images.shape[0]) for tensors in heard]


def _is_square(count: int) -> bool:
    return count > 0 and math.isqrt(count) ** 2 == count


def _name(model: nn.Module) -> str:
    return getattr(model, "pretrained_cfg", {}).get("architecture") or type(model).__name__


def split(
    model: Any, trained_stages: int, image_size: int = DEFAULT_IMAGE_SIZE, measure: bool = True
) -> tuple[nn.Sequential, Body]:
    """Cut `model` so that only its last `trained_stages` (0 for all) train. The parts share its weights.

    A model that cannot be cut is all body, with its earlier parameters frozen. Unless told to `measure` the layout of
    its taps, this believes what the model declares.
    """
    layout = {
        "prefix_tokens": getattr(model, "num_prefix_tokens", int(type(model) in (CoaT, CrossVit))),
        "channels_last": getattr(model, "output_fmt", None) == "NHWC",
    }
    stages = known_stages(model)
    if stages is None:
        taps = getattr(model, "taps", None) or hooks.spread_taps(model)
        body = HookedBody(model, taps, rectified=getattr(model, "relu_taps", False), **layout)
        body.probe(image_size, trained_stages, measure)
        return nn.Sequential(), body
    *stages, finish = stages
    cut = max(0, len(stages) - trained_stages) if trained_stages else 0
    return nn.Sequential(*stages[:cut]), StagedBody(stages[cut:], finish, rectified=taps_before_relu(model), **layout)
