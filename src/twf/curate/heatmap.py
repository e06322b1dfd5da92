"""Where in an image the evidence for an answer lies."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from twf.model.model import Model
from twf.model.predictor import Predictor

SIDE = 28


def heatmap(model: Model, pixels: np.ndarray, label: str) -> np.ndarray:
    """From 0 to 1: at each place, the features times the gradient of the label's log-odds, over the trained stages."""
    net = model.net
    predictor = Predictor(net, model.blocks, model.knowledge.readout, model.knowledge.state.slots, torch.float32)
    with torch.inference_mode(False), torch.enable_grad():
        image = torch.tensor(pixels[None], dtype=torch.float32, device=net.mean.device, requires_grad=True)
        outputs = net.outputs(image, model.blocks)
        logits = predictor.score(net.blocks_of(outputs, model.blocks, image))[0][0]
        own = torch.arange(len(logits), device=logits.device) == predictor.classes.index(label)
        odds = logits[own].sum() - (logits[~own].logsumexp(0) if len(logits) > 1 else 0)
        taps = [tap for stages in outputs.values() for tap in stages[:-1]]
        gradients = torch.autograd.grad(odds, taps, materialize_grads=True)
    maps = [net.student.as_map((tap * slope).detach()) for tap, slope in zip(taps, gradients, strict=True)]
    parts = [_smooth(each.sum(1, keepdim=True)).relu()[0, 0] for each in maps]
    heat = torch.stack([part / part.norm().clamp(min=1e-12) for part in parts]).sum(0)
    return (heat / heat.max().clamp(min=1e-12)).cpu().numpy()


def _smooth(cells: Tensor) -> Tensor:
    blurred = functional.avg_pool2d(functional.avg_pool2d(cells, 2, 1, padding=1), 2, 1)
    return functional.interpolate(blurred, SIDE, mode="bilinear")
