"""Where and in which precision the networks run."""

import ctypes
import platform
from contextlib import AbstractContextManager
from dataclasses import dataclass

import torch

from twf.errors import SettingsError, first_line
from twf.runtime.gpu import gpu_works
from twf.runtime.ranks import ALONE, Ranks

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype
    ranks: Ranks = ALONE

    def autocast(self) -> torch.autocast:
        # The weight cache cannot be captured in a CUDA graph.
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16, cache_enabled=False)

    def own_randomness(self) -> AbstractContextManager[None]:
        """Seeding must not disturb the caller's random numbers."""
        return torch.random.fork_rng([self.device] if self.device.type == "cuda" else [])

    def release_memory(self) -> None:
        """Hand freed memory back between phases, whose temporaries differ in size and would not reuse it."""
        if _GLIBC is not None:
            _GLIBC.malloc_trim(0)

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")


def choose_runtime(device: str = "auto", precision: str = "auto", ranks: Ranks = ALONE) -> Runtime:
    chosen = _choose_device(device.lower())
    precision = precision.lower()
    if precision == "auto":
        precision = "bfloat16" if has_bfloat16(chosen) else "float32"
    if precision not in PRECISIONS:
        raise SettingsError(f"unknown precision '{precision}'; choose auto, bfloat16 or float32")
    if chosen.type == "cpu":
        _keep_freed_memory()
    return Runtime(chosen, PRECISIONS[precision], ranks)


def _choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if gpu_works() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.ones(1, device=name).device  # runs a kernel, which torch may lack for this GPU
    except (RuntimeError, AssertionError, ImportError) as error:
        raise SettingsError(f"device '{name}' is not available: {first_line(error)}") from None
    if device.type not in ("cpu", "cuda", "mps"):
        raise SettingsError(f"device '{name}' is not supported; choose cpu, cuda or mps")
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.backends.cudnn.benchmark = True
    return device


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but on MPS batch norm's backward pass crashes on it, or gives wrong gradients."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _keep_freed_memory() -> None:
    """Stop glibc from returning each large temporary to the kernel, only to fault it in again a moment later."""
    if _GLIBC is not None:
        trim_threshold, mmap_threshold = -1, -3
        _GLIBC.mallopt(trim_threshold, 2**31 - 1)
        _GLIBC.mallopt(mmap_threshold, 2**30)
