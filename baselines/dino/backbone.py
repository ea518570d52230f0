"""Frozen DINOv2 (Oquab et al., 2023), as every method here uses it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.errors import PsdbenchError, naming_extras
from psdbench.methods.devices import reduced_precision
from psdbench.methods.frozen import Frozen

DINOV2 = "facebook/dinov2-small"
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's colours.
_PATCHES_AT_ONCE = 1024  # On a CPU. More of them do not fit its cache.


class Dino(nn.Module):
    """B,H,W,3 bytes to B,h,w,C float16 features, one for each patch.

    `weights` is a name on the Hugging Face hub, or a folder. A frame's longer side is resized to
    about `side`. Only the first `blocks` blocks run, and then the network's last layer norm.
    """

    def __init__(self, weights: str, side: int, blocks: int) -> None:
        super().__init__()
        network = _load(weights)
        if blocks > (depth := len(network.encoder.layer)):
            raise PsdbenchError(f"{weights} has {depth} blocks, not {blocks}")
        del network.encoder.layer[blocks:]
        self.network, self._side = Frozen(network), side
        self._patch: int = network.config.patch_size
        self.channels: int = network.config.hidden_size
        self.mean = nn.Buffer(255 * torch.tensor(_MEAN)[:, None, None], persistent=False)
        self.deviation = nn.Buffer(255 * torch.tensor(_DEVIATION)[:, None, None], persistent=False)

    def grid(self, size: tuple[int, ...]) -> tuple[int, int]:
        """The rows and columns of patches for frames of a size. They cover the whole frame."""
        rows, columns = (max(1, round(self._side * n / max(size) / self._patch)) for n in size)
        return rows, columns

    @torch.no_grad()
    def forward(self, frame: Tensor) -> Tensor:
        rows, columns = self.grid(frame.shape[1:3])
        size, found = (rows * self._patch, columns * self._patch), []
        at_once = max(1, _PATCHES_AT_ONCE // (rows * columns)) if frame.is_cpu else len(frame)
        with reduced_precision(frame.device):  # Around the loop, so that weights are cast once.
            for some in frame.permute(0, 3, 1, 2).split(at_once):
                colours = (some - self.mean) / self.deviation
                shrinks = self._side < max(frame.shape[1:3])
                colours = F.interpolate(colours, size, mode="bicubic", antialias=shrinks)
                found.append(self.network(colours).last_hidden_state[:, 1:].half())
        return torch.cat(found).unflatten(1, (rows, columns))


def _load(weights: str) -> Any:
    with naming_extras():
        from transformers import Dinov2Model

    source = str(folder) if (folder := Path(weights).expanduser()).is_dir() else weights
    for offline in (True, False):  # Once it is downloaded, a run asks the hub nothing.
        try:
            with _quietly():
                loaded: Any = Dinov2Model.from_pretrained(
                    source, use_safetensors=True, local_files_only=offline, output_loading_info=True
                )
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            reason = str(error).partition("\n")[0]
        else:
            network, report = loaded
            if not report["missing_keys"]:
                return network.float()
            reason = "they are another network's"
    raise PsdbenchError(
        f"cannot load DINOv2's weights from {weights} (without a network, --set weights=FOLDER "
        f"takes a folder with config.json and model.safetensors): {reason}"
    )


@contextmanager
def _quietly() -> Iterator[None]:
    from huggingface_hub.utils import logging as hub
    from transformers.utils import logging

    levels = {library: library.get_verbosity() for library in (hub, logging)}
    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    for library in levels:
        library.set_verbosity_error()
    try:
        yield
    finally:
        for library, level in levels.items():
            library.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()
