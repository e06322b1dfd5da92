"""The geometry of `decode` as ONNX nodes. ONNX's own Resize can neither average blocks first nor crop half a pixel."""

import onnx
import onnx.inliner
import onnx.parser

from twf.data.decode import CROP, REDUCING_GAP, View

# Tensors are N×H×W×3 throughout. `sides` and `factors` hold two numbers: down, and across.
# Casts are to 1, float, or to 2, uint8.
SOURCE = """
<ir_version: 10, opset_import: ["": {opset}, "twf": 1]>
resizing (uint8[batch, height, width, 3] images) => (uint8[batch, {size}, {size}, 3] pixels) {{
    size = Constant <value_int = {size}> ()
    sides = Shape <start = 1, end = 3> (images)
    fitting = Equal(sides, size)
    high, wide = Split <num_outputs = 2> (fitting)
    sized = And(high, wide)
    uncut = Constant <value = bool {{{uncut}}}> ()
    ready = And(sized, uncut)
    pixels = If(ready) <
        then_branch = passing () => (uint8[?, ?, ?, 3] passed) {{ passed = Identity(images) }},
        else_branch = squaring () => (uint8[?, ?, ?, 3] square) {{ square = twf.Square(images) }}
    >
}}

{function}
Square (images) => (pixels) {{
    one = Constant <value_int = 1> ()
    gap = Constant <value_int = {gap}> ()
    framed = twf.Framed(images)
    ratios = Div(framed, gap)
    factors = Max(ratios, one)
    most = ReduceMax <keepdims = 0> (factors)
    large = Greater(most, one)
    small = If(large) <
        then_branch = reducing () => (uint8[?, ?, ?, 3] reduced) {{ reduced = twf.Reduced(images, factors) }},
        else_branch = keeping () => (uint8[?, ?, ?, 3] kept) {{ kept = Identity(images) }}
    >
    spans = twf.Framed(small)
    down, across = Split <num_outputs = 2> (spans)
    narrow = twf.TransposedAndResized(small, across)
    pixels = twf.TransposedAndResized(narrow, down)
}}

{function}
Framed (images) => (framed) {{
    sides = Shape <start = 1, end = 3> (images)
    limit = {limit}(sides)
    framed = Min(sides, limit)
}}

# Pillow's `reduce`: the mean of each block. Blocks at the far edges may be cut short.
{function}
Reduced (images, factors) => (reduced) {{
    any = Constant <value_ints = [-1]> ()
    three = Constant <value_ints = [3]> ()
    none = Constant <value_ints = [0, 0]> ()
    axes = Constant <value_ints = [1, 2]> ()
    batch = Shape <end = 1> (images)
    sides = Shape <start = 1, end = 3> (images)
    negative = Neg(sides)
    lacking = Mod(negative, factors)
    pads = Concat <axis = 0> (none, lacking)
    padded = Pad(images, pads, , axes)
    full = Add(sides, lacking)
    blocks = Div(full, factors)
    rows, columns = Split <num_outputs = 2> (blocks)
    down, across = Split <num_outputs = 2> (factors)

    # An integer product adds up the rows without a wider copy of the photo.
    band_shape = Concat <axis = 0> (batch, rows, down, any)
    bands = Reshape(padded, band_shape)
    single = Neg(any)
    ones_shape = Concat <axis = 0> (single, down)
    ones = ConstantOfShape <value = uint8[1] {{1}}> (ones_shape)
    band_sums = MatMulInteger(ones, bands)
    values = Cast <to = 1> (band_sums)
    run = Mul(across, three)
    runs_shape = Concat <axis = 0> (any, run)
    runs = Reshape(values, runs_shape)
    identity = Constant <value = float[3, 3] {{1, 0, 0, 0, 1, 0, 0, 0, 1}}> ()
    repeats = Concat <axis = 0> (across, single)
    by_channel = Tile(identity, repeats)
    flat_sums = MatMul(runs, by_channel)
    sums_shape = Concat <axis = 0> (batch, blocks, three)
    sums = Reshape(flat_sums, sums_shape)

    height, width = Split <num_outputs = 2> (sides)
    heights = twf.BlockLengths(height, down)
    widths = twf.BlockLengths(width, across)
    tall = Unsqueeze(heights, any)
    wide = Expand(widths, three)
    counts = Mul(tall, wide)
    means = Div(sums, counts)
    reduced = twf.Bytes(means)
}}

{function}
Bytes (values) => (bytes) {{
    half = Constant <value_float = 0.5> ()
    black = Constant <value_float = 0.0> ()
    white = Constant <value_float = 255.0> ()
    raised = Add(values, half)
    clipped = Clip(raised, black, white)
    whole = Floor(clipped)
    bytes = Cast <to = 2> (whole)
}}

{function}
BlockLengths (length, factor) => (lengths) {{
    zero = Constant <value_int = 0> ()
    last = Constant <value_ints = [-1]> ()
    start = Squeeze(length)
    backwards = Neg(factor)
    step = Squeeze(backwards)
    left = Range(start, zero, step)
    flat = Min(left, factor)
    numbers = Cast <to = 1> (flat)
    lengths = Unsqueeze(numbers, last)
}}

# One of Pillow's two passes, over the central `span` of the width.
{function}
TransposedAndResized (images, span) => (resized) {{
    zero = Constant <value_int = 0> ()
    two = Constant <value_int = 2> ()
    axis = Constant <value_ints = [2]> ()
    flat_shape = Constant <value_ints = [0, 0, -1]> ()
    shape = Constant <value_ints = [0, 0, -1, 3]> ()

    # Of a long strip, the filter reaches less than half a span and two pixels beyond the centre.
    length = Shape <start = 2, end = 3> (images)
    needed = Mul(span, two)
    spare = Sub(length, needed)
    each_side = Div(spare, two)
    unreached = Sub(each_side, two)
    start = Max(unreached, zero)
    end = Sub(length, start)
    middle = Slice(images, start, end, axis)
    kept = Sub(end, start)

    weights = twf.Weights(kept, span)
    turned = Transpose <perm = [0, 2, 1, 3]> (middle)
    flat = Reshape(turned, flat_shape)
    values = Cast <to = 1> (flat)
    mixed = MatMul(weights, values)
    bytes = twf.Bytes(mixed)
    resized = Reshape(bytes, shape)
}}

# The share of each of `length` pixels in each new one: Keys' cubic with a = −0.5, or a triangle, widened to shrink.
{function}
Weights (length, span) => (weights) {{
    half = Constant <value_float = 0.5> ()
    one = Constant <value_float = 1.0> ()
    two = Constant <value_float = 2.0> ()
    size = Constant <value_float = {size}.0> ()
    last = Constant <value_ints = [-1]> ()
    old = twf.Centres(length)
    new = twf.Centres(size)
    share = Constant <value_float = {share}> ()
    framed = Cast <to = 1> (span)
    covered = Mul(framed, share)
    scale = Div(covered, size)
    stretch = Max(scale, one)
    scaled = Mul(new, scale)
    places = Unsqueeze(scaled, last)
    offsets = Sub(places, old)
    gaps = Abs(offsets)
    x = Div(gaps, stretch)

    # With p = max(2 − x, 0) and q = max(1 − x, 0), twice the cubic is p²(p − 1) − 4q²(q − ½).
    to_two = Sub(two, x)
    p = Relu(to_two)
    to_one = Sub(one, x)
    q = Relu(to_one)
    p_squared = Mul(p, p)
    outer = Mul(p_squared, to_one)
    twice_q = Add(q, q)
    four_q_squared = Mul(twice_q, twice_q)
    q_less_half = Sub(q, half)
    inner = Mul(four_q_squared, q_less_half)
    cubic = Sub(outer, inner)
    total = ReduceSum({kernel}, last)
    weights = Div({kernel}, total)
}}

# Of pixels, as seen from the middle of their row.
{function}
Centres (count) => (centres) {{
    half = Constant <value_float = 0.5> ()
    one = Constant <value_float = 1.0> ()
    number = Cast <to = 1> (count)
    scalar = Squeeze(number)
    end = Mul(scalar, half)
    start = Sub(half, end)
    centres = Range(start, end, one)
}}
"""


def resizing(view: View, opset: int) -> onnx.GraphProto:
    """From `images` of any height and width to the square `pixels` that the model sees."""
    source = SOURCE.format(
        opset=opset,
        size=view.size,
        gap=REDUCING_GAP * view.size if view.decoding == "exact" else 2**62,
        limit="ReduceMax" if view.framing == "whole" else "ReduceMin",
        share=CROP if view.framing == "crop" else 1.0,
        uncut=int(view.framing != "crop"),
        kernel="cubic" if view.interpolation == "bicubic" else "q",
        function=f'<domain: "twf", opset_import: ["": {opset}, "twf": 1]>',
    )
    return onnx.inliner.inline_local_functions(onnx.parser.parse_model(source)).graph
