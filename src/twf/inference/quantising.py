"""An ONNX network in 8 bits."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic

FEWEST_VALUES = 4096  # smaller tensors are left as they are
HALF_ERROR = 1e-3  # of a row's largest value; more means that float16 lacks the range


def quantised(network: onnx.ModelProto, spared: set[str]) -> onnx.ModelProto:
    """Linear layers compute in integers, and convolutions are stored as such. Nodes named in `spared` do neither."""
    constants = {tensor.name for tensor in network.graph.initializer if len(tensor.dims) == 2}
    layers = [node for node in network.graph.node if node.op_type == "MatMul" and node.input[1] in constants]
    if names := [node.name for node in layers if node.name not in spared]:
        del network.graph.value_info[:]  # the quantiser transposes some weights, and would trip on their old shapes
        with tempfile.TemporaryDirectory() as directory:
            # Weights get 7 bits, since x86 without VNNI saturates on 8. Unsigned ones are safe too, but slower.
            file = Path(directory, "quantised.onnx")
            quantize_dynamic(network, file, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_quantize=names)
            network = onnx.load(file)
    _pack(network.graph)
    return network


def _pack(graph: onnx.GraphProto) -> None:
    """Store the other large tensors small. ONNX Runtime widens them once, as it loads the file.

    Its integer convolutions are slower than float ones, and a readout's matrices need more than 8 bits.
    """
    kernels = {node.input[1] for node in graph.node if node.op_type == "Conv"}
    widening = []
    for tensor in list(graph.initializer):
        if tensor.data_type != TensorProto.FLOAT or np.prod(tensor.dims) < FEWEST_VALUES:
            continue
        name, values = tensor.name, numpy_helper.to_array(tensor)
        peaks = np.abs(values).max(tuple(range(1, values.ndim)), keepdims=True)
        if name in kernels:
            scales = np.where(peaks > 0, peaks / 127, 1)
            packed = np.rint(values / scales).astype(np.int8)
            graph.initializer.append(numpy_helper.from_array(scales, f"{name}.scales"))
            widening.append(helper.make_node("Cast", [f"{name}.packed"], [f"{name}.steps"], to=TensorProto.FLOAT))
            widening.append(helper.make_node("Mul", [f"{name}.steps", f"{name}.scales"], [name]))
        else:
            packed = values.astype(np.float16)
            if not (np.abs(packed - values) <= HALF_ERROR * peaks).all():
                continue
            widening.append(helper.make_node("Cast", [f"{name}.packed"], [name], to=TensorProto.FLOAT))
        tensor.CopyFrom(numpy_helper.from_array(packed, f"{name}.packed"))
    for node in reversed(widening):
        graph.node.insert(0, node)
