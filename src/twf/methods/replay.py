"""Methods that replay a reservoir."""

import torch
from torch import Tensor

from twf.methods.base import Batch, Feed, Method, Step, Task
from twf.methods.losses import forward_together, masked_ce
from twf.methods.stored_logits import StoredLogitOptions, logit_columns, logit_mse, remember_logits, store_final_logits
from twf.nn.net import Net
from twf.settings import Weight


class ER(Method):
    """Experience replay (Chaudhry et al., 2019)."""

    feed = Feed(memory="reservoir", draws=1)

    def loss(self, net: Net, new: Batch, old: tuple[Batch, ...]) -> Step:
        logits, labels = torch.cat(forward_together(net, new, *old)), torch.cat([batch.y for batch in (new, *old)])
        return Step({"labels": masked_ce(logits, labels, net.live)})


class ERACE(Method):
    """Experience replay with asymmetric cross-entropy (Caccia et al., 2022)."""

    feed = Feed(memory="reservoir", draws=1)

    def begin(self, task: Task) -> None:
        self.first = task.number == 0

    def loss(self, net: Net, new: Batch, old: tuple[Batch, ...]) -> Step:
        if self.first or not old:
            return Step({"new": masked_ce(net(new.x), new.y, net.live)})
        logits, replayed = forward_together(net, new, *old)
        competing = (net.live & ~net.seen).index_fill(0, new.y, True)
        return Step({"new": masked_ce(logits, new.y, competing), "labels": masked_ce(replayed, old[0].y, net.live)})


class DERpp(Method):
    """Dark Experience Replay++ (Buzzega et al., 2020)."""

    class Config(StoredLogitOptions):
        alpha: Weight = 0.2
        beta: Weight = 0.5

    feed = Feed(memory="reservoir", draws=2)

    def columns(self, net: Net) -> dict[str, Tensor]:
        return logit_columns(net)

    def loss(self, net: Net, new: Batch, old: tuple[Batch, ...]) -> Step:
        logits, *replayed = forward_together(net, new, *old)
        terms = {"new": masked_ce(logits, new.y, net.live)}
        if old:
            terms["logits"] = self.config.alpha * logit_mse(replayed[0], old[0].kept, self.config.fewest_logits)
            terms["labels"] = self.config.beta * masked_ce(replayed[1], old[1].y, net.live)
        return Step(terms, remember_logits(logits, net.live, self.config.late_logits))

    def finish(self, task: Task) -> None:
        if self.config.late_logits:
            store_final_logits(task)
