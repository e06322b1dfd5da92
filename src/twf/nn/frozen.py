"""Fast copies of networks that do not train."""

import copy
from itertools import pairwise

import torch
from timm.layers import BatchNormAct2d
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from twf.nn.bodies import HookedBody
from twf.runtime.device import memory_format


def frozen_copy[ModuleT: nn.Module](module: ModuleT, dtype: torch.dtype) -> ModuleT:
    """A copy with batch norms folded into convolutions and weights cast ahead of time, to run under autocast."""
    module = copy.deepcopy(module).eval().requires_grad_(False)
    if isinstance(module, HookedBody):
        return module  # its order of execution is unknown
    for parent in list(module.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d) and _is_plain(conv):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, norm.act if isinstance(norm, BatchNormAct2d) else nn.Identity())
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.to(dtype).to(memory_format=memory_format(layer.weight.device))
    return module


def _is_plain(conv: nn.Conv2d) -> bool:
    """Subclasses that standardise their weights would undo the folding."""
    return type(conv).__name__ in ("Conv2d", "Conv2dSame")
