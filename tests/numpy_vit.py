"""A small ViT with LayerScale and registers, and the same network in NumPy, one image at a time."""

import numpy as np
import torch
from scipy.special import erf, softmax
from timm.models import VisionTransformer

WIDTH, DEPTH, HEADS = 16, 6, 2


def small_vit():
    vit = VisionTransformer(
        32, 16, num_classes=0, embed_dim=WIDTH, depth=DEPTH, num_heads=HEADS, init_values=0.5, reg_tokens=2
    )
    generator = torch.Generator().manual_seed(0)
    for name, parameter in vit.named_parameters():
        parameter.data.normal_(
            float("norm" in name and "weight" in name), 0.05 if "patch" in name else 0.3, generator=generator
        )
    vit.pretrained_cfg = {"mean": (0.5,) * 3, "std": (0.5,) * 3}
    return vit


W = {name: value.double().numpy() for name, value in small_vit().state_dict().items()}


def array(tensor):
    return tensor.detach().double().numpy()


def cosine(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def linear(x, name):
    return x @ W[f"{name}.weight"].reshape(len(W[f"{name}.bias"]), -1).T + W[f"{name}.bias"]


def norm(x, name):
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
    return x * W[f"{name}.weight"] + W[f"{name}.bias"]


def embedded(image):
    patches = (image / 127.5 - 1).reshape(2, 16, 2, 16, 3).transpose(0, 2, 4, 1, 3).reshape(4, -1)
    return (
        np.concatenate([W["cls_token"][0], W["reg_token"][0], linear(patches, "patch_embed.proj")]) + W["pos_embed"][0]
    )


def encoded(x, prefixes=(), beside_mlp=None, inputs=None):
    """All tokens after the final norm. `prefixes` are the first blocks' keys and values."""
    for index in range(DEPTH):
        name = f"blocks.{index}"
        normed = norm(x, f"{name}.norm1")
        if inputs is not None:
            inputs[index].append(normed)
        q, k, v = np.split(linear(normed, f"{name}.attn.qkv"), 3, 1)
        if index < len(prefixes):
            keys, values = np.split(prefixes[index].reshape(-1, WIDTH), 2)
            k, v = np.concatenate([keys, k]), np.concatenate([values, v])
        heads = zip(*(np.split(each, HEADS, 1) for each in (q, k, v)), strict=True)
        mixed = np.hstack([softmax(q @ k.T / np.sqrt(WIDTH / HEADS), 1) @ v for q, k, v in heads])
        x = x + W[f"{name}.ls1.gamma"] * linear(mixed, f"{name}.attn.proj")
        hidden = linear(norm(x, f"{name}.norm2"), f"{name}.mlp.fc1")
        added = W[f"{name}.ls2.gamma"] * linear(hidden * (1 + erf(hidden / np.sqrt(2))) / 2, f"{name}.mlp.fc2")
        x = x + added + (beside_mlp(index, x) if beside_mlp else 0)
    return norm(x, "norm")


def features(image, **added):
    return encoded(embedded(image), **added)[0]
