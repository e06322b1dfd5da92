import numpy as np
import onnx
import onnxruntime
import pytest

from twf.data.decode import View, decode
from twf.inference.resizing import resizing

SIZES = [(32, 32), (1, 1), (3, 7), (32, 33), (90, 71), (191, 192), (197, 611), (1000, 205), (5, 3001)]


@pytest.mark.parametrize(
    ("view", "sizes"),
    [
        (View(32, "whole"), SIZES),
        (View(32, "centre"), SIZES),
        (View(8, "centre", "quick"), SIZES),
        (View(32, "crop"), SIZES),
        (View(32, "whole", interpolation="bilinear"), SIZES),
        (View(8, "crop", interpolation="bilinear"), SIZES),
        (View(168, "whole"), [(3001, 4003)]),
    ],
)
def test_the_graph_resizes_as_decode_does(view, sizes):
    model = onnx.helper.make_model(resizing(view, 20), opset_imports=[onnx.helper.make_opsetid("", 20)], ir_version=10)
    session, rng = onnxruntime.InferenceSession(model.SerializeToString()), np.random.default_rng(0)
    for size in sizes:
        batch = rng.integers(0, 256, (2, *size, 3), np.uint8)  # noise shows a shift of a fraction of a pixel
        gaps = session.run(None, {"images": batch})[0].astype(int) - [decode(image, view) for image in batch]
        assert np.abs(gaps).max() <= (0 if size == (view.size,) * 2 and view.framing != "crop" else 2), size
