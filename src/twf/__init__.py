"""Teach a pretrained image classifier new classes, update after update, without forgetting."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from twf.bench.suite import benchmark as benchmark
    from twf.data.check import check as check
    from twf.edits import history as history
    from twf.edits import info as info
    from twf.edits import rename as rename
    from twf.edits import rollback as rollback
    from twf.erasure import forget as forget
    from twf.errors import TwfError as TwfError
    from twf.errors import UpdateRefusedError as UpdateRefusedError
    from twf.learner import Learner as Learner
    from twf.learner import load as load
    from twf.onnx_export import export as export
    from twf.pretraining import pretrain as pretrain
    from twf.progress import Progress as Progress

__version__ = "0.1.2"

# Imported on first use, so that `twf --help` does not wait for torch.
_HOMES = {
    "Learner": "learner",
    "Progress": "progress",
    "TwfError": "errors",
    "UpdateRefusedError": "errors",
    "benchmark": "bench.suite",
    "check": "data.check",
    "export": "onnx_export",
    "forget": "erasure",
    "history": "edits",
    "info": "edits",
    "load": "learner",
    "pretrain": "pretraining",
    "rename": "edits",
    "rollback": "edits",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'twf' has no attribute '{name}'")
    return getattr(importlib.import_module(f"twf.{_HOMES[name]}"), name)
