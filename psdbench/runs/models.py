"""A run's model: building it, feeding it, and loading it once it is trained."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from psdbench.data.dataset import DatasetInfo, Split
from psdbench.errors import PsdbenchError
from psdbench.methods.batches import Input, Loader, spread
from psdbench.methods.frozen import cached_features, frozen_networks
from psdbench.methods.method import Method, find_method
from psdbench.settings import make_settings
from psdbench.support import workdir as folders
from psdbench.support.files import StrPath

from .records import RECORD, Record
from .training import checkpoints, randomness

MODEL = "model.safetensors"


@dataclass(frozen=True)
class Data:
    """A dataset as one run gets it."""

    info: DatasetInfo
    true_flow: bool
    workdir: StrPath | None

    def loader(
        self, model: Method[Any], split: str, inputs: Sequence[Input], device: torch.device
    ) -> Loader:
        frames, features = Split(self.info, split, ["frames"]), None
        samples = spread(len(frames), model.training_samples() if split == "train" else None)
        if "features" in inputs:
            cache = folders.features_folder(self.workdir)
            features = cached_features(model, frames, samples, device, cache)
        return Loader(self.info, split, inputs, device, self.true_flow, features, samples)


def build_model(record: Record, device: torch.device) -> Method[Any]:
    kind = find_method(record.method)
    height, width = record.size
    model = kind(make_settings(kind.settings_type, record.all_settings), (height, width))
    if frozen_networks(model) and not record.pretrained:
        raise PsdbenchError(
            f"{record.method} has a frozen network, so it must declare pretrained_weights"
        )
    return place_model(model, device)


def place_model(model: Method[Any], device: torch.device) -> Method[Any]:
    for module in model.modules():
        if isinstance(module, torch.nn.Conv2d | torch.nn.ConvTranspose2d):
            module.weight.data = module.weight.data.contiguous(memory_format=torch.channels_last)
    return model.to(device)


def load_model(folder: Path, device: torch.device) -> Method[Any]:
    """The trained model of a run."""
    if not (folder / RECORD).is_file():
        raise PsdbenchError(f"{folder} is not a run's folder; `psdbench list` shows them")
    if not (folder / MODEL).exists():
        raise PsdbenchError(f"{folder} has no trained model; finish it with `psdbench run`")
    with randomness.seeded(0, device):
        model = build_model(Record.read(folder / RECORD), device)
    checkpoints.restore(folder / MODEL, model)
    return model.eval()
