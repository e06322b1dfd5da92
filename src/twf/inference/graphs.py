"""A predictor as an ONNX graph that takes images of any size."""

import copy

import onnx
import torch
from onnx import TensorProto, helper

from twf.data.decode import View
from twf.errors import TwfError, first_line
from twf.inference.quantising import quantised
from twf.inference.resizing import resizing
from twf.model.predictor import Predictor

OPSET = 20
OUTPUTS = ["probabilities", "novelty"]


def build_graph(module: Predictor, view: View, int8: bool) -> onnx.ModelProto:
    """From `pixels` as the model sees them. It needs `with_resizing` to run."""
    model = _trace(module, view, batched=not int8)
    readout = {node.name for node in model.graph.node if "'readout'" in _scopes(node)}
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    if int8:
        model = quantised(model, readout)
        model.graph.CopyFrom(_image_by_image(model.graph, len(module.classes)))
    return model


def with_resizing(core: onnx.ModelProto, view: View) -> onnx.ModelProto:
    model, front = copy.deepcopy(core), resizing(view, OPSET)
    for node in reversed(front.node):
        model.graph.node.insert(0, node)
    model.graph.value_info.extend(front.output)
    del model.graph.input[:]
    model.graph.input.extend(front.input)
    return model


def _trace(module: Predictor, view: View, batched: bool) -> onnx.ModelProto:
    try:
        program = torch.onnx.export(
            module,
            (torch.zeros(7 if batched else 1, view.size, view.size, 3, dtype=torch.uint8),),
            input_names=["pixels" if batched else "one.pixels"],
            output_names=OUTPUTS if batched else [f"one.{name}" for name in OUTPUTS],
            dynamic_shapes=({0: "batch"},) if batched else None,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        raise TwfError(f"this backbone cannot be exported: {first_line(error.__cause__ or error)}") from error
    assert program is not None
    return program.model_proto


def _scopes(node: onnx.NodeProto) -> str:
    """The modules within which torch met this node."""
    return "".join(entry.value for entry in node.metadata_props if entry.key == "pkg.torch.onnx.name_scopes")


def _image_by_image(body: onnx.GraphProto, classes: int) -> onnx.GraphProto:
    """Activations are scaled by their range over a batch, so an answer would depend on the images beside it."""
    nodes = [
        helper.make_node("Constant", [], ["each.axis"], value_ints=[1]),
        helper.make_node("Unsqueeze", ["pixels", "each.axis"], ["each.pixels"]),
        helper.make_node("Scan", ["each.pixels"], [f"each.{name}" for name in OUTPUTS], body=body, num_scan_inputs=1),
        *(helper.make_node("Squeeze", [f"each.{name}", "each.axis"], [name]) for name in OUTPUTS),
    ]
    shapes: dict[str, list[str | int]] = {"probabilities": ["batch", classes], "novelty": ["batch"]}
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shapes[name]) for name in OUTPUTS]
    return helper.make_graph(nodes, "twf", [], outputs)
