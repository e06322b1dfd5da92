"""The reference points: no protection, no training, and retraining on everything."""

from typing import Any

from twf.methods.base import Batch, Feed, Method, Step
from twf.methods.losses import masked_ce
from twf.nn.net import Net


class Finetune(Method):
    """Cross-entropy on the new images alone."""

    def loss(self, net: Net, new: Batch, old: tuple[Batch, ...]) -> Step:
        return Step({"new": masked_ce(net(new.x), new.y, net.live)})


class Joint(Finetune):
    """Keeps every image, and trains on all of them from the pretrained weights."""

    feed = Feed(memory="all", mixes=True, sibling=True, restarts=True)


class Frozen(Method):
    """The pretrained backbone as it is, under the Gaussian readout."""

    feed = Feed(trains=False)

    @classmethod
    def defaults(cls, resnet: bool, pretrained: bool) -> dict[str, Any]:
        return {"readout": "gaussian", "trained_stages": 2}
