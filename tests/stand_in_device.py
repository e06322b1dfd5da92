"""A second device, acted out on the CPU, which objects where a GPU would."""

import weakref

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cpu", 0)  # a tensor that is really on the CPU has no index
MAY_MIX = {"copy_", "to", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as", "type_as"}


def tensors_in(values):
    if isinstance(values, torch.Tensor):
        return [values]
    parts = values.values() if isinstance(values, dict) else values if isinstance(values, list | tuple) else ()
    return [tensor for part in parts for tensor in tensors_in(part)]


class Transfers(TorchFunctionMode):
    """Keeps track of what is on `DEVICE`."""

    def __init__(self):
        super().__init__()
        self.on_device = weakref.WeakSet()

    def holds(self, values):
        return any(each.untyped_storage() in self.on_device for each in tensors_in(values))

    def mark(self, values):
        self.on_device.update(each.untyped_storage() for each in tensors_in(values))

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        there = self.holds((args, kwargs))
        if there and name == "__get__" and function.__self__.__name__ in ("device", "is_cpu"):
            return DEVICE if function.__self__.__name__ == "device" else False
        if there:
            self._check(name, args, kwargs)
        out, target = function(*args, **kwargs), self._target(name, args, kwargs)
        if not torch.is_tensor(out):
            return out
        if target is False and self.holds(out):
            out = out.clone()
            self.on_device.discard(out.untyped_storage())
        elif target or (there and name == "__deepcopy__"):
            out = out if self.holds(out) else out.clone()
            self.mark(out)
        return out

    def _target(self, name, args, kwargs):
        """True for the device, False for the host, None if the call names neither."""
        if name == "cpu":
            return False
        named = [kwargs.get("device"), *(args[1:2] if name == "to" else ())]
        for each in named:
            if isinstance(each, torch.device | str):
                return torch.device(each) == DEVICE
            if torch.is_tensor(each):
                return self.holds(each)
        return None

    def _check(self, name, args, kwargs):
        if name in ("numpy", "__array__"):
            raise TypeError("cannot convert a tensor on the device to NumPy")
        given = (args, kwargs)
        if name in ("__getitem__", "__setitem__"):  # indices may come from the host, and slices are copied
            gathers = any(isinstance(each, torch.Tensor | np.ndarray) for each in tree_leaves(args[1]))
            given = (args[0], args[1] if not self.holds(args[0]) else (), args[2:] if gathers else ())
        places = {self.holds(each) for each in tensors_in(given) if each.ndim or self.holds(each)}
        if len(places) > 1 and name not in MAY_MIX:
            raise RuntimeError(f"{name} expected all tensors to be on the same device")


class Recorder(TorchDispatchMode):
    """The operations that touch a tensor on the device. Their results are there too."""

    def __init__(self, transfers):
        super().__init__()
        self.transfers, self.names, self.float64, self.channels_last = transfers, set(), set(), set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        out, name = operation(*args, **kwargs or {}), operation.name().removeprefix("aten::")
        with torch._C.DisableTorchFunction():
            if operation.namespace == "aten" and self.transfers.holds((args, kwargs)):
                self.transfers.mark(() if name == "copy_" else out)
                self.names.add(name)
                if any(each.dtype == torch.float64 for each in tensors_in((args, out))):
                    self.float64.add(name)
                if name in ("native_batch_norm_backward", "convolution_backward"):
                    checked = args[1 if "norm" in name else 2]  # the input, or the weight
                    self.channels_last |= set() if checked.is_contiguous() else {name}
        return out
