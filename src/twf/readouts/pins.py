"""Photos that a user has fixed. Each is one more prototype of its class."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from twf.nn.state import prefixed, section


class Pins(NamedTuple):
    """Oldest first."""

    ids: Tensor
    slots: Tensor
    features: Tensor  # the readout's blocks, joined

    @classmethod
    def among(cls, sums: Mapping[str, Tensor]) -> "Pins":
        none = torch.empty(0, dtype=torch.int64)
        return cls(**section(sums, "pins") or {"ids": none, "slots": none, "features": torch.empty(0)})

    def into(self, sums: Mapping[str, Tensor]) -> dict[str, Tensor]:
        others = {name: value for name, value in sums.items() if not name.startswith("pins.")}
        return others | (prefixed(pins=self._asdict()) if len(self.ids) else {})

    def select(self, which: Tensor | np.ndarray | slice) -> "Pins":
        return Pins(*(column[which] for column in self))

    def join(self, later: "Pins") -> "Pins":
        """An image that is pinned again loses its earlier pin."""
        earlier = self.select(~torch.isin(self.ids, later.ids))
        return Pins(*(torch.cat(columns) for columns in zip(earlier, later, strict=True)))
