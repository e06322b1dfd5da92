"""A finished model as a plain module."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from twf.nn.net import Blocks, Net
from twf.readouts import Readout


class Predictor(nn.Module):
    """uint8 images (N×H×W×3, at the model's size) in; probabilities in the order of `classes`, and novelty, out."""

    known: Tensor
    members: Tensor

    def __init__(
        self, net: Net, blocks: Sequence[str], readout: Readout, slots: Sequence[str | None], dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.net, self.blocks, self.dtype = net, blocks, dtype
        self.readout = copy.deepcopy(readout, {id(readout.sums): {}})
        groups: dict[str, list[int]] = {}
        for slot, name in enumerate(slots):
            if name is not None:
                groups.setdefault(name, []).append(slot)
        self.classes = list(groups)
        # Merged classes keep their slots. −1 pads the table, and points at a logit of −∞.
        most = max(map(len, groups.values()))
        self.register_buffer("members", torch.tensor([group + [-1] * (most - len(group)) for group in groups.values()]))
        self.register_buffer("known", self.members[self.members >= 0])
        self.to(net.mean.device).eval()

    def score(self, blocks: Blocks) -> tuple[Tensor, Tensor]:
        """Logits by class, and novelty. The pooled features may stand in for the head's logits."""
        blocks = {name: blocks[name].to(self.known.device) for name in blocks}
        read = {
            name: blocks[name] if name in blocks else self.net.head(blocks["student.features"]) for name in self.blocks
        }
        logits, novelty = self.readout(read, self.known)
        if self.members.shape[1] == 1:
            return logits[:, self.known], novelty
        return nn.functional.pad(logits, (0, 1), value=-torch.inf)[:, self.members].logsumexp(2), novelty

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(pixels.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            blocks = self.net.blocks(pixels, self.blocks)
        logits, novelty = self.score(blocks)
        return logits.softmax(1), novelty
