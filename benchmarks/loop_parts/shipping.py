"""The int8 export beside the float32 one, in ONNX Runtime."""

import json
import time

import numpy as np
import onnxruntime
import torch

import twf
from loop_parts.shop import Figures, Shop, percent
from twf.data.decode import View, decode

TIMED = 40


def int8(shop: Shop) -> Figures:
    (paths, truth, known), learner = shop.scored, twf.load(shop.path, device="cpu", precision="float32")
    options, sessions, sizes = onnxruntime.SessionOptions(), {}, {}
    options.intra_op_num_threads = torch.get_num_threads()
    for kind in ("float32", "int8"):
        twf.export(learner, file := shop.work / f"{kind}.onnx", int8=kind == "int8")
        sessions[kind], sizes[kind] = onnxruntime.InferenceSession(file, options), file.stat().st_size
    images = [decode(path, View.of(learner.model.settings))[None] for path in paths]
    seconds: dict[str, list[float]] = {kind: [] for kind in sessions}
    for image in images[:TIMED]:
        for kind, session in sessions.items():
            began = time.perf_counter()
            session.run(None, {"images": image})
            seconds[kind].append(time.perf_counter() - began)

    exact = list(learner.answers(paths, shop.rows))  # the export has checked that the float32 file agrees
    chances, novelty = map(
        np.concatenate, zip(*(sessions["int8"].run(None, {"images": each}) for each in images), strict=True)
    )
    limit = json.loads(sessions["int8"].get_modelmeta().custom_metadata_map["max_novelty"])
    answers = {
        "float32": ([each.label for each in exact], np.array([each.novelty for each in exact]) > learner.max_novelty),
        "int8": (np.array(learner.classes)[chances.argmax(1)], novelty > limit),
    }
    for kind, (labels, unfamiliar) in answers.items():
        yield {
            "file": kind,
            "MB": round(sizes[kind] / 1e6, 1),
            "ms": round(1000 * float(np.median(seconds[kind])), 1),
            "accuracy": percent((labels == truth)[known].mean()),
            "none of these, new": percent(unfamiliar[~known].mean()),
            "none of these, known": percent(unfamiliar[known].mean()),
        }
