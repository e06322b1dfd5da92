"""Running independent chains of small kernels at once on a GPU."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor


@functools.cache
def _stream(device: torch.device, number: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def side_by_side[T](work: Callable[..., T], inputs: Sequence[Sequence[Tensor]]) -> list[T]:
    """`work(number, *tensors)` for each of `inputs`, on a CUDA stream of its own. Autograd keeps to those streams.

    Any other tensor that the backward pass reads must live until that has ended.
    """
    main, results = torch.cuda.current_stream(), []
    streams = [_stream(main.device, number) for number in range(len(inputs))]
    for number, (stream, tensors) in enumerate(zip(streams, inputs, strict=True)):
        stream.wait_stream(main)
        for tensor in tensors:
            tensor.record_stream(stream)  # or its memory could be reused while this stream still reads it
        with torch.cuda.stream(stream):
            results.append(work(number, *tensors))
    for stream in streams:
        main.wait_stream(stream)
    return results


def in_turn[T](work: Callable[..., T], inputs: Sequence[Sequence[Tensor]]) -> list[T]:
    return [work(number, *tensors) for number, tensors in enumerate(inputs)]
