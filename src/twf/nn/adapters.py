"""Modules that a method may add to the student. Each wraps a layer that knows nothing of it."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from twf.nn.transformer import after_attention, after_mlp, attend


class Adaptation(nn.Module):
    def __init__(self, layer: Any, **others: Any) -> None:
        super().__init__(**others)
        self.layer = layer

    def added(self) -> list[nn.Parameter]:
        return [parameter for name, parameter in self.named_parameters() if not name.startswith("layer.")]

    def merged(self) -> nn.Module:
        """The cheapest module that computes the same. It may change this one, so call it on a copy."""
        return self


class LowRank(Adaptation):
    """Adds a product of two thin matrices to a linear layer's weight (Hu et al., 2022), from row `first_output` on."""

    def __init__(self, layer: nn.Linear, rank: int = 8, first_output: int = 0) -> None:
        super().__init__(layer)
        self.down, self.first_output = nn.Linear(layer.in_features, rank, bias=False), first_output
        self.up = nn.Parameter(torch.zeros(layer.out_features - first_output, rank))

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x) + functional.linear(self.down(x), functional.pad(self.up, (0, 0, self.first_output, 0)))

    def fold(self) -> None:
        """Move the product into the layer's weight, which leaves this free to learn another."""
        self.layer.weight.data[self.first_output :] += self.up.data @ self.down.weight.data
        self.up.data.zero_()

    def merged(self) -> nn.Module:
        self.fold()
        return self.layer


class Adapter(Adaptation):
    """A narrow network beside a transformer's MLP (Chen et al., 2022)."""

    def __init__(self, layer: Any, width: int = 64, scale: float = 0.1) -> None:
        super().__init__(layer)
        self.down, self.scale = nn.Linear(layer.fc1.in_features, width), scale
        self.up = nn.Parameter(torch.zeros(layer.fc2.out_features, width))

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x) + self.scale * functional.linear(self.down(x).relu(), self.up)


class BlockAdapter(Adaptation):
    """An adapter that reads a ViT block's stream before the MLP's norm, and adds to it after any LayerScale."""

    def __init__(self, layer: Any, width: int = 64, scale: float = 0.1, dropout: float = 0.1) -> None:
        super().__init__(layer)
        stream = layer.attn.qkv.in_features
        self.down, self.up, self.scale = nn.Linear(stream, width), nn.Linear(width, stream), scale
        self.dropout = nn.Dropout(dropout)
        for parameter in (self.down.bias, *self.up.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        x = after_attention(self.layer, x)
        return after_mlp(self.layer, x) + self.scale * self.up(self.dropout(self.down(x).relu()))


class Prefix(Adaptation):
    """Learned keys and values before those of a ViT's attention (Li and Liang, 2021)."""

    def __init__(self, layer: Any, length: int = 5) -> None:
        super().__init__(layer)
        self.prefix = nn.Parameter(torch.empty(2, length, layer.num_heads * layer.head_dim).uniform_(-1, 1))

    def forward(self, x: Tensor, **_: Any) -> Tensor:
        return attend(self.layer, x, self.prefix.expand(x.shape[0], -1, -1, -1))


ADAPTATIONS: dict[str, type[Adaptation]] = {
    "low-rank": LowRank,
    "adapter": Adapter,
    "block-adapter": BlockAdapter,
    "prefix": Prefix,
}


def merged(network: Any) -> Any:
    """A copy with its adaptations merged away, where they can be."""
    network = copy.deepcopy(network)
    for name, module in reversed(list(network.named_modules())):
        if name and isinstance(module, Adaptation):
            network.set_submodule(name, module.merged())
    return network
