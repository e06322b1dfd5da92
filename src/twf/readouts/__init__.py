"""The readouts by name, and what is needed to write another."""

from twf.readouts.base import Lesson, Readout
from twf.runtime.plugins import Registry
from twf.settings import Options

__all__ = ["READOUTS", "Lesson", "Options", "Readout"]

READOUTS = Registry(
    "readout",
    Readout,
    head="head:Head",
    nearest="nearest:NearestMean",
    gaussian="gaussian:Gaussian",
    prototypes="nearest:Prototypes",
    mahalanobis="mahalanobis:Mahalanobis",
    random_ridge="random_ridge:RandomRidge",
    aligned="aligned:AlignedHead",
)
