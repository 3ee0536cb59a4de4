"""Which device torch computes on, and in what modes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


def resolve_device(device: Any) -> torch.device:
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError):
        resolved = None
    if resolved is None or resolved.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:<index>'; got {device!r}.")
    if not device_is_present(resolved):
        raise ValueError(
            f"device is {device!r}, but torch finds {torch.cuda.device_count()} CUDA devices here. "
            "Use device='cpu', or install a CUDA build of torch on a machine with a GPU."
        )
    return resolved


def device_is_present(device: torch.device) -> bool:
    return device.type == "cpu" or (device.index or 0) < torch.cuda.device_count()


@contextmanager
def default_torch() -> Iterator[None]:
    """Undo, for a while, the caller's default device and dtype, autocast and inference mode."""
    dtype = torch.get_default_dtype()
    with ExitStack() as stack:
        if not torch.empty(0).is_cpu:  # in torch 2.5, get_default_device overlooks a `with` block
            stack.enter_context(torch.device("cpu"))
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        if torch.is_autocast_enabled("cpu"):
            stack.enter_context(torch.autocast("cpu", enabled=False))
        if dtype != torch.float32:
            stack.callback(torch.set_default_dtype, dtype)
            torch.set_default_dtype(torch.float32)
        yield
