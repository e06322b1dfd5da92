"""SLCA (Zhang et al., 2023): slow fine-tuning of the whole backbone, under the readout `aligned`."""

from twf.methods.base import Group, Task
from twf.methods.local import Local
from twf.nn.net import Net

HEAD_DEVIATION = 0.02


class SLCA(Local):
    def begin(self, task: Task) -> None:
        super().begin(task)
        task.net.head.weight.data[task.first_new :].normal_(std=HEAD_DEVIATION)
        task.net.head.bias.data[task.first_new :].zero_()

    def trained(self, net: Net) -> list[Group]:
        return [Group(net.student.parameters(), self.settings.lr), self.head_group(net)]
