"""Shortcuts through a plain ViT."""

from typing import Any

import torch
from timm.layers import Attention
from timm.models.vision_transformer import Block
from torch import Tensor
from torch.nn import functional

from twf.nn.bodies import StagedBody


def reads_class_token(body: Any) -> bool:
    """Whether the body is a plain ViT's, whose pooled features are its class token."""
    vit: Any = getattr(body.finish, "vit", None) if isinstance(body, StagedBody) else None
    return (
        vit is not None and vit.global_pool == "token" and vit.attn_pool is None and type(body.stages[-1][-1]) is Block
    )


def brief_outputs(body: Any, x: Tensor) -> list[Tensor]:
    """The body's outputs, but in such a ViT the patches pass the last block untouched, since nothing reads them."""
    if not reads_class_token(body):
        return body(x)
    *stages, (*blocks, last) = body.stages
    outputs = [x := stage(x) for stage in stages]
    for block in blocks:
        x = block(x)
    token = _class_token(last, x)
    return [*outputs, torch.cat([token, x[:, 1:]], 1), body.finish(token)]


def _class_token(block: Any, x: Tensor) -> Tensor:
    attention = block.attn
    if type(attention) is not Attention or getattr(attention, "gate", None) is not None:
        return block(x)[:, :1]
    q, k, v = attention.qkv(block.norm1(x)).unflatten(2, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4)
    weights = (attention.q_norm(q[:, :, :1]) * attention.scale) @ attention.k_norm(k).transpose(2, 3)
    mixed = (weights.softmax(3) @ v).transpose(1, 2).flatten(2)
    token = x[:, :1] + block.ls1(attention.proj(attention.norm(mixed)))
    return token + block.ls2(block.mlp(block.norm2(token)))


def patch_moments(tokens: Tensor, prefix: int) -> dict[str, Tensor]:
    """Each channel's mean and deviation over the patches, by the names of their blocks."""
    patches = functional.layer_norm(tokens[:, prefix:].float(), tokens.shape[-1:])
    mean = patches.mean(1)
    return {"patches": mean, "spread": ((patches - mean[:, None]).square().mean(1) + 1e-6).sqrt()}


def thinned(tokens: Tensor, prefix: int, share: float) -> Tensor:
    """A random `share` of each image's patches. They carry their positions, so their order is free."""
    chances = torch.rand(tokens.shape[:2], device=tokens.device)[:, prefix:]
    kept = chances.topk(max(1, round(share * chances.shape[1]))).indices + prefix
    return torch.cat([tokens[:, :prefix], tokens.gather(1, kept[:, :, None].expand(-1, -1, tokens.shape[2]))], 1)
