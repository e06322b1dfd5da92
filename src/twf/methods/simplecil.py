"""SimpleCIL (Zhou et al., 2023)."""

from twf.methods.base import Group, Method
from twf.nn.net import Net


class SimpleCIL(Method):
    """Nothing trains. The readout `prototypes` does it all."""

    def trained(self, net: Net) -> list[Group]:
        return []
