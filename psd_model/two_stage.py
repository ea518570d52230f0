"""What every configuration of PSD shares: the two stages, and reading parts and tree out."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.methods.batches import Batch
from psdbench.methods.dynamics import ACTIVE_KL, DynamicMethod, kl_divergence
from psdbench.scoring.prediction_files import MAX_SLOTS
from psdbench.settings import Settings, setting
from psdbench.support.arrays import Ints
from psdbench.trees import from_ancestry

from .components import StructuralDescriptor

_CALIBRATION_BATCHES = 16
_PEAK_AREA = 0.002  # A map's peak is the level that this share of an image exceeds.


@dataclass(frozen=True)
class TwoStageSettings(Settings):
    dimensions: int = setting(16, "latent dimensions: the most parts", low=1, high=MAX_SLOTS)
    stage_two: float = setting(0.45, "share of the steps before stage 2 starts", low=0, high=1)


class TwoStagePSD[S: TwoStageSettings](DynamicMethod[S]):
    """Stage 1 leaves one active dimension per part. Stage 2 learns the structure among them."""

    train_inputs = ("frame", "flow", "next_frame")
    structure: StructuralDescriptor

    def __init__(self, settings: S, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        self.mean_kl = nn.Buffer(torch.zeros(settings.dimensions))
        self.active = nn.Buffer(torch.ones(settings.dimensions, dtype=torch.bool))
        self.peaks = nn.Buffer(torch.ones(settings.dimensions))

    def part_maps(self, frame: Tensor) -> Tensor:
        """B,D,h,w maps that are high on each dimension's part and near 0 elsewhere."""
        raise NotImplementedError

    def sample_latent(self, mean: Tensor, log_variance: Tensor) -> tuple[Tensor, Tensor]:
        """A draw from the posterior, and the posterior's total divergence from the prior."""
        kl = kl_divergence(mean, log_variance)
        self.mean_kl.lerp_(kl.detach().view(len(kl), -1).sum(1), 0.05)
        return mean + torch.randn_like(mean) * (log_variance / 2).exp(), kl.sum()

    def after_step(self, step: int) -> None:
        stage_two = self.settings.stage_two
        if (step - 1) / self.settings.steps < stage_two <= step / self.settings.steps:
            self.drop_idle_dimensions()

    def drop_idle_dimensions(self) -> None:
        highest = (self.mean_kl * self.active).max()
        self.active.logical_and_(self.mean_kl >= highest.clamp(max=ACTIVE_KL))

    def calibrate(self, batches: Iterator[Batch]) -> None:
        """Find each map's typical peak, since nothing makes a map reach 1."""
        self.drop_idle_dimensions()
        peaks = []
        for batch in islice(batches, _CALIBRATION_BATCHES):
            maps = self.part_maps(batch["frame"]).flatten(2)
            peaks.append(maps.topk(1 + int(_PEAK_AREA * maps.shape[2])).values[..., -1])
        self.peaks.copy_(torch.cat(peaks).quantile(0.9, dim=0).clamp(min=1e-6))

    def predict(self, batch: Batch) -> Tensor:
        frame = batch["frame"]
        maps = self.part_maps(frame)[:, self.active] / self.peaks[self.active, None, None]
        maps = F.interpolate(maps.contiguous(), frame.shape[1:3], mode="bilinear")
        return strongest(maps)

    def ancestry(self) -> Tensor:
        """The structural matrix among the active dimensions."""
        return self.structure(self.active)[self.active][:, self.active].detach()

    def tree(self) -> Ints:
        return from_ancestry(self.ancestry().cpu().numpy())

    def active_dimensions(self) -> int:
        return int(self.active.sum())


def strongest(maps: Tensor) -> Tensor:
    """B,H,W labels from B,D,H,W maps that peak at 1: 0 for background and d + 1 for map d."""
    return torch.where(maps.sum(1) > 0.5, maps.max(1).indices + 1, 0)
