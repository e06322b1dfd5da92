"""What may be concluded from the same images being answered before and after an update."""

import math
from typing import NamedTuple

import numpy as np

from twf.results import Change

DEVIATIONS = 1.645  # of a 90% interval
CHANCE = 0.05
USUAL_LOSS = 0.02  # of all images, in any update
USUAL_CLASS_LOSS = 0.1  # one class's photos share a shoot, and go wrong together


class Outcomes(NamedTuple):
    was_right: np.ndarray
    is_right: np.ndarray

    def among(self, rows: np.ndarray) -> "Outcomes":
        return Outcomes(self.was_right[rows], self.is_right[rows])

    @property
    def flips(self) -> tuple[int, int]:
        """The images lost, and those gained."""
        return int((self.was_right & ~self.is_right).sum()), int((self.is_right & ~self.was_right).sum())

    def change(self) -> Change:
        """With the interval of Bonett and Price, which stays honest for few images."""
        count, before, after = len(self.is_right), float(self.was_right.mean()), float(self.is_right.mean())
        lost, gained = ((flips + 1) / (count + 2) for flips in self.flips)
        margin = DEVIATIONS * math.sqrt((gained + lost - (gained - lost) ** 2) / (count + 2))
        low, high = min(gained - lost - margin, after - before), max(gained - lost + margin, after - before)
        return Change(before, after, count, max(low, -1), min(high, 1))

    def gain(self) -> Change:
        """For classes that were not known, whose accuracy before is 0 for certain. The interval is Wilson's."""
        count, after, extra = len(self.is_right), float(self.is_right.mean()), DEVIATIONS**2
        centre = (count * after + extra / 2) / (count + extra)
        margin = DEVIATIONS * math.sqrt(count * after * (1 - after) + extra / 4) / (count + extra)
        return Change(0.0, after, count, max(0.0, centre - margin), min(1.0, centre + margin))

    def show_a_loss(self) -> bool:
        """Whether too many images are lost for luck, against those gained or against what any update loses."""
        lost, gained = self.flips
        return min(_tail(lost, lost + gained, 0.5), _tail(lost - gained, len(self.is_right), USUAL_LOSS)) < CHANCE

    def single_out_a_class(self, classes: int) -> bool:
        """Among many classes some are unlucky, so more is asked."""
        lost, gained = self.flips
        return _tail(lost - gained, len(self.is_right), USUAL_CLASS_LOSS) * classes < CHANCE


def _tail(hits: int, trials: int, chance: float) -> float:
    """The binomial chance of at least this many hits."""
    if hits <= 0:
        return 1
    from scipy.special import bdtrc  # slow to import

    return float(bdtrc(hits - 1, trials, chance))
