"""Pretrained networks, and the cache of what they make of a dataset."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import xxhash
from numpy.lib import format as npy
from torch import Tensor, nn

from psdbench.data.dataset import Split
from psdbench.support.arrays import Array
from psdbench.support.files import atomic, locked
from psdbench.support.progress import progress_bar
from psdbench.support.threads import blocks_of

from .method import Method

_FRAMES_AT_ONCE = 16
_ROUNDING = 0.02  # How far the same features may differ between devices, relative to their norm.


class Frozen(nn.Module):
    """A network that is never trained, stays in eval mode and is left out of checkpoints."""

    network: nn.Module

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        # Not a submodule, so that `train`, `parameters` and `state_dict` never reach it.
        vars(self)["network"] = network.eval().requires_grad_(False)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.network(*args, **kwargs)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self.network._apply(fn)  # It still moves with the method.
        return self


def frozen_networks(model: nn.Module) -> list[nn.Module]:
    return [module.network for module in model.modules() if isinstance(module, Frozen)]


def cached_features(
    model: Method[Any], split: Split, samples: range, device: torch.device, folder: Path
) -> Array:
    """The features of those samples' first frames, mapped from a file that other runs may share."""

    @torch.no_grad()
    def compute(indices: range) -> Array:
        frames = torch.from_numpy(split.read("frames", indices, 1)[:, 0]).to(device)
        features = model.frozen_features(frames).cpu().contiguous()
        return (features.float() if features.dtype == torch.bfloat16 else features).numpy()

    first, digest = compute(range(1)), xxhash.xxh3_64()
    for network in frozen_networks(model):
        for weight in network.state_dict().values():
            digest.update(weight.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    digest.update(f"{first.shape} {first.dtype} {samples}".encode())
    # The same weights can give other features, such as another layer's. The first frame tells.
    for number in count():
        name = f"{split.info.fingerprint}-{split.split}-{digest.hexdigest()}-{number}.npy"
        with locked(path := folder / name):
            if is_new := not path.exists():
                _write(path, first, samples, compute)
        features = np.load(path, mmap_mode="r")
        expected = first[0].astype(float)
        if is_new or np.linalg.norm(features[0] - expected) <= _ROUNDING * np.linalg.norm(expected):
            break
    return features


def _write(path: Path, first: Array, samples: range, compute: Callable[[range], Array]) -> None:
    rows = len(samples)
    header = npy.header_data_from_array_1_0(first) | {"shape": (rows, *first.shape[1:])}
    bar = progress_bar("computing features", rows, "frames")
    with atomic(path) as scratch, scratch.open("wb") as file, bar:
        npy.write_array_header_1_0(file, header)
        for block in blocks_of(samples, _FRAMES_AT_ONCE):
            file.write(compute(block).data)
            bar.update(len(block))
