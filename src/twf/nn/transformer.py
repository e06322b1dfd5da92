"""A plain ViT's block, taken apart so that something can be put between its steps."""

from typing import Any

import torch
from timm.layers import Attention
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional


def is_block(module: Any) -> bool:
    """Not by its exact type, since torch's exporter stands a subclass in for it."""
    return isinstance(module, Block) and isinstance(module.attn, Attention)


def is_plain_vit(body: Any) -> bool:
    return hasattr(getattr(body, "finish", None), "vit") and is_block(parts_of(body.stages[-1])[-1])


def parts_of(stage: nn.Module) -> list[Any]:
    """A stage's blocks in order, after any embedding of the patches."""
    return [part for each in stage for part in parts_of(each)] if isinstance(stage, nn.Sequential) else [stage]


def attend(attention: Any, x: Tensor, prefix: Tensor) -> Tensor:
    """Attention with further keys and values for each image. `prefix` is n × (keys, values) × length × width."""
    heads = (attention.num_heads, attention.head_dim)
    q, k, v = attention.qkv(x).unflatten(2, (3, *heads)).permute(2, 0, 3, 1, 4)
    keys, values = prefix.to(v.dtype).unflatten(3, heads).permute(1, 0, 3, 2, 4)
    k, v = torch.cat([keys, attention.k_norm(k).to(v.dtype)], 2), torch.cat([values, v], 2)
    mixed = functional.scaled_dot_product_attention(attention.q_norm(q).to(v.dtype), k, v)
    mixed, gate = attention.norm(mixed.transpose(1, 2).flatten(2)), getattr(attention, "gate", None)
    return attention.proj(mixed if gate is None else mixed * gate(x).sigmoid())


def after_attention(block: Any, x: Tensor, prefix: Tensor | None = None) -> Tensor:
    normed = block.norm1(x)
    return x + block.drop_path1(block.ls1(block.attn(normed) if prefix is None else attend(block.attn, normed, prefix)))


def after_mlp(block: Any, x: Tensor) -> Tensor:
    return x + block.drop_path2(block.ls2(block.mlp(block.norm2(x))))
