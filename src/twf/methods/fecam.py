"""FeCAM (Goswami et al., 2023)."""

from twf.methods.base import Group, Method
from twf.nn.net import Net


class FeCAM(Method):
    """Nothing trains. The readout `mahalanobis` does it all."""

    def trained(self, net: Net) -> list[Group]:
        return []
