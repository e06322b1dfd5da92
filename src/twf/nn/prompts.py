"""Adaptations of a whole ViT, which runs twice: plainly for a query, and then with the prompts that this chooses.

Each image chooses for itself, so no answer depends on the others in its batch.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from twf.errors import SettingsError
from twf.nn.adapters import Adaptation
from twf.nn.bodies import Body
from twf.nn.tokens import brief_outputs
from twf.nn.transformer import after_attention, after_mlp, is_block, parts_of


def uniform(*shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-1, 1)


class Growing(nn.Module):
    """Rows that come update by update. Only the latest update's train."""

    earlier: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("earlier", torch.empty(0, *shape))
        self.latest = nn.Parameter(torch.empty(0, *shape))

    def forward(self) -> Tensor:
        return torch.cat([self.earlier, self.latest]) if len(self.earlier) else self.latest

    def append(self, rows: Tensor) -> None:
        self.earlier = self().detach()
        self.latest = nn.Parameter(rows.detach().to(self.earlier.device, copy=True).contiguous())


class Prompted(Adaptation, Body):
    def __init__(self, layer: Any) -> None:
        super().__init__(layer, rectified=False, prefix_tokens=layer.prefix_tokens)
        self.width: int = layer.finish.vit.embed_dim

    def query(self, x: Tensor) -> Tensor:
        return brief_outputs(self.layer, x)[-1].detach().float()


class PromptPool(Prompted):
    """The prompts with the nearest keys join the tokens, and their mean output is the features (Wang et al., 2022)."""

    def __init__(self, layer: Any, prompts: int = 10, length: int = 5, chosen: int = 5) -> None:
        super().__init__(layer)
        self.prompts = nn.Parameter(uniform(prompts, length, self.width))
        self.keys, self.chosen = nn.Parameter(uniform(prompts, self.width)), chosen

    def forward(self, x: Tensor) -> list[Tensor]:
        return self.matched(x)[0]

    def matched(self, x: Tensor) -> tuple[list[Tensor], Tensor]:
        """The outputs, and each image's cosines to the keys that it chose."""
        cosines, chosen = functional.cosine_similarity(self.query(x)[:, None], self.keys, dim=2).topk(self.chosen)
        prompts = self.prompts.index_select(0, chosen.flatten()).unflatten(0, (-1, self.chosen)).flatten(1, 2)
        count, outputs = prompts.shape[1], []
        for stage in self.layer.stages:
            blocks = parts_of(stage)
            if not is_block(blocks[0]):
                stem = blocks.pop(0)
                x, prompts = stem(x), _as_class_token(stem.vit, prompts)
            x = torch.cat([prompts.to(x.dtype), x], 1)  # attention is blind to order
            for block in blocks:
                x = block(x)
            prompts, x = x[:, :count], x[:, count:]
            outputs.append(x)
        vit = self.layer.finish.vit
        return [*outputs, vit.fc_norm(vit.norm(prompts).mean(1))], cosines


def _as_class_token(vit: Any, prompts: Tensor) -> Tensor:
    """What the embedding does to its class token."""
    placed = vit.cls_token is not None and vit.pos_embed is not None and not vit.no_embed_class
    return vit.norm_pre(prompts + vit.pos_embed[:, :1] if placed else prompts)


class Prefixed(Prompted):
    """Each image has its own prefix in each of the first `blocks` blocks."""

    def __init__(self, layer: Any, blocks: int, length: int) -> None:
        super().__init__(layer)
        found = [part for stage in layer.stages for part in parts_of(stage) if is_block(part)]
        if blocks > len(found):
            raise SettingsError(
                f"prefixes are asked for in {blocks} blocks, and the trained stages have {len(found)}; "
                "ask for fewer, or give `trained_stages=0`"
            )
        self.prefix_shape = (2, length, found[0].attn.num_heads * found[0].attn.head_dim)
        self.prefix_size = 2 * length * self.prefix_shape[2]

    def prefixed(self, x: Tensor, prefixes: Tensor) -> list[Tensor]:
        """The outputs. `prefixes` is n × blocks × `prefix_size`."""
        waiting, outputs = list(prefixes.unflatten(2, self.prefix_shape).unbind(1)), []
        for stage in self.layer.stages:
            for part in parts_of(stage):
                x = after_mlp(part, after_attention(part, x, waiting.pop(0))) if waiting and is_block(part) else part(x)
            outputs.append(x)
        return [*outputs, self.layer.finish(x)]


class TaskPrefixes(Prefixed):
    """Shared prefixes in the first blocks, and in the next those of the update whose key is nearest."""

    def __init__(self, layer: Any, shared_blocks: int = 2, task_blocks: int = 3, length: int = 5) -> None:
        super().__init__(layer, shared_blocks + task_blocks, length)
        self.shared = nn.Parameter(uniform(shared_blocks, self.prefix_size))
        self.prefixes, self.keys = Growing(task_blocks, self.prefix_size), Growing(self.width)

    def grow(self) -> None:
        latest = self.prefixes.latest
        self.prefixes.append(latest if len(latest) else uniform(1, *latest.shape[1:]))
        self.keys.append(uniform(1, self.width))

    def forward(self, x: Tensor) -> list[Tensor]:
        nearest = functional.cosine_similarity(self.query(x)[:, None], self.keys(), dim=2).argmax(1)
        return self._with_shared(x, self.prefixes().index_select(0, nearest))

    def matched(self, x: Tensor) -> tuple[list[Tensor], Tensor]:
        """The outputs under the latest prefixes, and each image's cosine to the latest key."""
        cosines = functional.cosine_similarity(self.query(x), self.keys.latest)
        return self._with_shared(x, self.prefixes.latest.expand(x.shape[0], -1, -1)), cosines

    def _with_shared(self, x: Tensor, own: Tensor) -> list[Tensor]:
        return self.prefixed(x, torch.cat([self.shared.expand(x.shape[0], -1, -1), own], 1))


class PrefixMixture(Prefixed):
    """Each block's prefix is a sum of components, weighted by the cosine of the masked query to their keys."""

    def __init__(self, layer: Any, blocks: int = 5, length: int = 4) -> None:
        super().__init__(layer, blocks, length)
        self.prefixes = Growing(blocks, self.prefix_size)
        self.keys, self.masks = Growing(blocks, self.width), Growing(blocks, self.width)

    def tables(self) -> list[Growing]:
        return [self.prefixes, self.keys, self.masks]

    def grow(self, components: int) -> None:
        """They start orthonormal to each other, and to as many of the latest before them as the width allows."""
        if components > self.width:
            raise SettingsError(f"`components` can be at most this backbone's width, {self.width}")
        for table in self.tables():
            rows = table().detach().cpu()
            rows = torch.cat([rows, torch.randn(components, *rows.shape[1:])])[-rows.shape[2] :]
            table.append(torch.linalg.qr(rows.permute(1, 2, 0)).Q.permute(2, 0, 1)[-components:])

    def forward(self, x: Tensor) -> list[Tensor]:
        query, masks, keys = self.query(x), self.masks(), functional.normalize(self.keys(), dim=2)
        with torch.autocast(x.device.type, enabled=False):
            # As products, the masked query need not be formed for each image, component and block.
            lengths = torch.einsum("nd,mbd->nmb", query.square(), masks.square()).clamp(min=1e-16).sqrt()
            weights = torch.einsum("nd,mbd->nmb", query, masks * keys) / lengths
            prefixes = torch.einsum("nmb,mbp->nbp", weights, self.prefixes())
        return self.prefixed(x, prefixes)


PROMPTS: dict[str, type[Adaptation]] = {
    "prompt-pool": PromptPool,
    "task-prefixes": TaskPrefixes,
    "prefix-mixture": PrefixMixture,
}
