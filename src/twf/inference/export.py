"""A model as one ONNX file, checked against ONNX Runtime before it is written."""

import contextlib
import json
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from twf.data.decode import View, decode, resize_rule
from twf.errors import TwfError, first_line, require
from twf.model.predictor import Predictor
from twf.runtime.files import StrPath, write_atomically
from twf.runtime.licences import described

if TYPE_CHECKING:
    from twf.learner import Learner

TOLERANCE = 2e-3


def export(learner: "Learner", path: StrPath) -> float:
    """Write `learner` as ONNX; return the largest difference between ONNX Runtime's outputs and torch's."""
    runtime, _ = require("onnxruntime", "export"), require("onnxscript", "export")
    model = learner.model
    module, view = model.module(), View.of(model.settings)
    rng = np.random.default_rng(0)
    probes = np.stack([decode(rng.integers(0, 256, (side, side, 3), np.uint8), view) for side in range(5, 40, 5)])
    graph = _trace(module, torch.from_numpy(probes))
    about = {
        "classes": json.dumps(module.classes, ensure_ascii=False),
        "image_size": str(view.size),
        "resize": resize_rule(view),
        "licence": "; ".join(described(model.knowledge.state.licences or {})),
        "max_novelty": str(float(module.readout.max_novelty)),
    }
    for key, value in about.items():
        graph.metadata_props.add(key=key, value=value)
    content = graph.SerializeToString()

    session, worst = runtime.InferenceSession(content, providers=["CPUExecutionProvider"]), 0.0
    for batch in (probes[:1], probes):
        with torch.no_grad():
            wanted = module(torch.from_numpy(batch))
        for got, want in zip(session.run(None, {"images": batch}), wanted, strict=True):
            worst = float(np.maximum(worst, np.abs(got - want.numpy()).max()))
    if not worst <= TOLERANCE:
        raise TwfError(f"ONNX Runtime's outputs differ from the model's by {worst:.2g}; nothing was written")
    write_atomically(Path(path).expanduser(), content)
    return worst


def _trace(module: Predictor, example: torch.Tensor) -> Any:
    try:
        with _quiet():
            program = torch.onnx.export(
                module,
                (example,),
                input_names=["images"],
                output_names=["probabilities", "novelty"],
                dynamic_shapes=({0: "batch"},),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise TwfError(f"this backbone cannot be exported: {first_line(error.__cause__ or error)}") from error
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return graph


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """What the exporter prints concerns its own internals."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(None):
            yield
    finally:
        logging.disable(logging.NOTSET)
