"""Loading tensors into modules whose sizes grow with classes and tasks."""

from collections.abc import Mapping

from torch import Tensor, nn


def restore(module: nn.Module, state: Mapping[str, Tensor]) -> None:
    """Like `load_state_dict`, but parameters and buffers that start empty take the stored shape."""
    for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
        if tensor.numel() == 0 and name in state:
            tensor.data = tensor.new_empty(state[name].shape)
    module.load_state_dict(state)


def section(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(f"{prefix}."): value for name, value in tensors.items() if name.startswith(f"{prefix}.")}


def prefixed(**sections: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": value for prefix, tensors in sections.items() for name, value in tensors.items()}
