"""Choosing a device and getting the most from it."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from psdbench.errors import PsdbenchError
from psdbench.support.progress import note

CPU = torch.device("cpu")


def candidates(name: str) -> list[torch.device]:
    """The devices that a name may stand for, best first."""
    counts = {"cuda": torch.cuda.device_count(), "mps": torch.mps.device_count(), "cpu": 1}
    present = [kind for kind, count in counts.items() if count]
    if name == "auto":
        return list(map(torch.device, present))
    kind, _, index = name.partition(":")
    if not (index or "0").isdecimal() or int(index or 0) >= counts.get(kind, 0):
        raise PsdbenchError(f"this machine has no device {name!r}; it has {', '.join(present)}")
    return [torch.device(kind, int(index)) if index and kind != "cpu" else torch.device(kind)]


def first_that_works[T](name: str, trial: Callable[[torch.device], T]) -> T:
    """The result of `trial` on the best device that passes it.

    Being listed proves little: PyTorch may not support the GPU, or lack an operation on it.
    """
    *accelerators, last = candidates(name)
    for device in accelerators:
        try:
            return trial(device)
        except PsdbenchError:
            raise
        except Exception as error:
            note(f"Not using {device}, on which a trial failed: {_first_line(error)}")
    try:
        torch.ones(1, device=last).add(1).item()
    except Exception as error:
        raise PsdbenchError(f"PyTorch cannot use {last}: {_first_line(error)}") from error
    return trial(last)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0] or type(error).__name__


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpu = torch.cpu.get_capabilities()
    # Virtual machines give processors of very different speeds one name.
    slow = " without bfloat16" * (fast_dtype(device) != torch.bfloat16)
    return f"{cpu.get('cpu_name') or cpu['architecture']}{slow}, {torch.get_num_threads()} threads"


@cache
def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        features = torch.cpu.get_capabilities() if device.type == "cpu" else {}
        native = bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32


def reduced_precision(device: torch.device) -> torch.autocast:
    """A context in which convolutions and matrix products run in `fast_dtype`."""
    enabled = fast_dtype(device) == torch.bfloat16
    return torch.autocast(device.type if enabled else "cpu", torch.bfloat16, enabled=enabled)


def adjugates(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """...,4 and ...,1: the flat adjugates of ...,2,2 matrices, and their determinants.

    Their ratio is the inverse. It is written out, because PyTorch's makes a GPU wait.
    """
    a, b, c, d = matrices.flatten(-2).unbind(-1)
    return torch.stack([d, -b, -c, a], -1), (a * d - b * c)[..., None]


def _while_unchanged[T](read: Callable[[Tensor], T]) -> Callable[[Tensor], T]:
    """`read`, called again only once the tensor has changed, because reading makes a GPU wait."""
    known = WeakIdKeyDictionary()

    def remembered(buffer: Tensor) -> T:
        if buffer not in known or known[buffer][0] != buffer._version:
            with torch.inference_mode(False):
                known[buffer] = buffer._version, read(buffer)
        return known[buffer][1]

    return remembered


true_places = _while_unchanged(lambda flags: flags.nonzero()[:, 0])
whole_number: Callable[[Tensor], int] = _while_unchanged(int)
