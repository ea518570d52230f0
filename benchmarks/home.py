"""Training a baseline on its home task, whose samples are held in memory."""

import tempfile
from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from psdbench.methods.batches import Batch, Input
from psdbench.methods.devices import candidates, describe
from psdbench.methods.method import find_method
from psdbench.runs.models import place_model
from psdbench.runs.process import tune_for_torch
from psdbench.runs.training.trainer import Trainer
from psdbench.settings import Value, make_settings
from psdbench.support.arrays import Bools
from psdbench.support.progress import note

TRAIN, VAL, TEST = range(3)  # The seeds of the three sets of samples.
_CURVE_POINTS = 5


class _Samples:
    seconds = 0.0

    def __init__(
        self,
        arrays: Mapping[Input, Tensor],
        device: torch.device,
        before_step: Callable[[int], None],
    ) -> None:
        self._arrays, self._device, self._before_step = arrays, device, before_step

    def shuffled(self, size: int, seed: int, step: int) -> Batch:
        self._before_step(step)
        rows = torch.randint(min(map(len, self._arrays.values())), (size,))
        return {name: values[rows].to(self._device) for name, values in self._arrays.items()}


def black_on_white(masks: Bools) -> Tensor:
    """...,H,W,3 bytes. The shapes of psdbench's flat datasets are darker than their ground too."""
    return torch.from_numpy(~masks).byte().mul_(255)[..., None].expand(*masks.shape, 3)


def check(
    method: str,
    changes: Mapping[str, Value],
    samples: Mapping[Input, Tensor],
    measure: Callable[[Any, int], float],
) -> float:
    """Train a method and return `measure(model, TEST)`. Prints the curve on VAL, and the speed."""
    kind, device = find_method(method), candidates("auto")[0]
    settings = make_settings(kind.settings_type, changes)
    tune_for_torch()
    torch.manual_seed(0)
    frames = samples.get("frame", samples.get("sequence"))
    size = (0, 0) if frames is None else (frames.shape[-3], frames.shape[-2])
    model = place_model(kind(settings, size), device)

    @torch.no_grad()
    def measured(seed: int) -> float:
        return measure(deepcopy(model).cpu().eval(), seed)

    def before_step(step: int) -> None:
        if 0 < step < settings.steps and step % -(-settings.steps // _CURVE_POINTS) == 0:
            note(f"{method} after {step} steps: {measured(VAL):.4f}")

    with tempfile.TemporaryDirectory() as folder:
        trainer = Trainer(model, _Samples(samples, device, before_step), 0, device, Path(folder))
        trainer.train(method)
    note(f"{method} after {settings.steps} steps: {measured(VAL):.4f}")
    speed = settings.steps * settings.batch_size / trainer.seconds
    note(f"{trainer.seconds:.0f} s, {speed:.0f} samples/s, on {describe(device)}")
    return measured(TEST)
