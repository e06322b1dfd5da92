"""What the methods share that store no images, and learn each update's classes only against each other."""

import torch
from torch import Tensor

from twf.errors import DataError, SettingsError
from twf.methods.base import Batch, Group, Method, Step, Task
from twf.methods.losses import masked_ce
from twf.nn.net import Net


def require_plain_vit(method: Method, net: Net, way_out: str = "") -> None:
    if not net.is_plain_vit:
        name, backbone = method.settings.method, method.settings.backbone
        raise SettingsError(
            f"{name} adapts the blocks of one of timm's plain ViTs, and {backbone} is not one; "
            f"give another `backbone`, such as the default{way_out}"
        )


class Local(Method):
    """Trains what it adds to the network, and the head's rows for the update's classes."""

    def begin(self, task: Task) -> None:
        if task.net.current.sum() < 2:
            raise DataError(
                f"{self.settings.method} learns by telling an update's classes apart, so this update needs images of "
                "two or more; add some of another class, new or known. The model is unchanged"
            )
        self.head_before = [each.detach().clone() for each in task.net.head.parameters()]

    def trained(self, net: Net) -> list[Group]:
        return [Group(net.added_parameters(), self.settings.lr), self.head_group(net)]

    def head_group(self, net: Net) -> Group:
        return Group(net.head.parameters(), self.settings.head_lr, clipped=True)

    def loss(self, net: Net, new: Batch, old: tuple[Batch, ...]) -> Step:
        return Step(self.local_ce(net, net.features(new.x), new))

    def local_ce(self, net: Net, features: Tensor, new: Batch) -> dict[str, Tensor]:
        return {"new": masked_ce(net.head(features), new.y, net.current)}

    @torch.no_grad()
    def finish(self, task: Task) -> None:
        """The other classes' rows get no gradient, but weight decay would wear them down."""
        others = ~task.net.current
        for rows, before in zip(task.net.head.parameters(), self.head_before, strict=True):
            rows[others] = before[others]
