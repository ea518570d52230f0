"""linkage's network for footage: a small head over frozen DINOv2 features.

A few hundred frames cannot teach a network what an arm looks like. These features know it, so
motion has only to say where one part ends. B is the batch, N patches, C channels and S slots.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.methods.batches import Batch
from psdbench.methods.devices import reduced_precision
from psdbench.methods.method import Inputs
from psdbench.methods.networks import to_colours
from psdbench.methods.pixels import interpolate_at, patches_at
from psdbench.methods.segmenter import Answers, Head, SegmenterSettings
from psdbench.settings import setting

from ..dino.backbone import DINOV2, Dino
from ..rigid.method import without_camera

ON_FOOTAGE = {"weights": DINOV2}
MOST_SAMPLES = 2000
DIMENSIONS = 128
PATCH = 5
FIRST_SCENES, CLUSTERED, ROUNDS = 128, 8000, 20
SHARPNESS = 0.08
DROPOUT = 0.2
GAIN = 3.0
POWER = 1.0


@dataclass(frozen=True)
class PretrainedSettings(SegmenterSettings):
    weights: str = setting("", "DINOv2's name or folder, or nothing to train a U-Net")
    side: int = setting(252, "the longer side of a frame as DINOv2 sees it", low=14, high=1022)
    blocks: int = setting(10, "how many of DINOv2's blocks run", low=1)


def with_features(inputs: Inputs, weights: str) -> Inputs:
    if not weights:
        return inputs
    return Inputs((*inputs.train, "features"), (*inputs.test, "features"), (weights,))


class PretrainedSegmenter(nn.Module):
    def __init__(self, settings: PretrainedSettings) -> None:
        super().__init__()
        self.dino = Dino(settings.weights, settings.side, settings.blocks)
        self._scenes = settings.batch_size
        width, dimensions = settings.head_width, min(DIMENSIONS, self.dino.channels)
        self.mean = nn.Buffer(torch.zeros(self.dino.channels))
        self.axes = nn.Buffer(torch.eye(dimensions, self.dino.channels))
        self.vote = nn.Linear(dimensions, settings.slots)
        self.context = nn.Linear(dimensions, width)
        self.patch = nn.Linear(3 * PATCH**2, width)
        self.hidden = nn.Linear(width, width)
        self.refine = nn.Linear(width, 1 + settings.slots)
        self.refine.weight.data.mul_(0.1)

    def hidden_layers(self) -> list[nn.Module]:
        return [self.context, self.patch, self.hidden]

    def prepare(self, batches: Iterator[Batch]) -> None:
        """Find the features' principal axes, and start each slot as a cluster of what moves."""
        rows, speeds = [], []
        for batch in islice(batches, math.ceil(FIRST_SCENES / self._scenes)):
            speed = without_camera(batch["flow"]).norm(dim=3)[:, None]
            speeds.append(F.interpolate(speed, batch["features"].shape[1:3], mode="area").flatten())
            rows.append(batch["features"].flatten(0, 2).cpu())
        features = torch.cat(rows)
        moving = features[
            torch.multinomial(torch.cat(speeds).cpu() ** POWER + 1e-9, CLUSTERED, True)
        ].float()
        sample = torch.cat([moving, features[torch.randint(len(features), (CLUSTERED,))].float()])
        variances, axes = (
            each[..., -len(self.axes) :] for each in torch.linalg.eigh(sample.T.cov())
        )
        deviations = variances.clamp(min=1e-6).sqrt()
        axes = (axes / (deviations * deviations.mean()).sqrt()).T
        self.mean.copy_(sample.mean(0))
        self.axes.copy_(axes)
        centres = _k_means((moving - sample.mean(0)) @ axes.T, self.vote.out_features)
        self.vote.weight.copy_(SHARPNESS * centres)
        self.vote.bias.copy_(-SHARPNESS / 2 * centres.square().sum(1))

    def forward(self, frame: Tensor, features: Tensor | None) -> Head:
        features = self.dino(frame) if features is None else features
        padded = F.pad(2 * to_colours(frame), (PATCH // 2,) * 4, mode="replicate")
        with reduced_precision(frame.device):
            reduced = F.dropout(F.linear(features - self.mean, self.axes), DROPOUT, self.training)
            cells = torch.cat([self.vote(reduced), self.context(reduced)], 3).float()

        def head(pixels: Tensor) -> Answers:
            near = interpolate_at(cells, pixels, frame.shape[1:3])
            votes, context = near.tensor_split([self.vote.out_features], 2)
            with reduced_precision(frame.device):
                seen = self.patch(patches_at(padded, pixels, PATCH))
                hidden = self.hidden(seen.add_(context.to(seen.dtype)).relu_()).relu_()
                own = self.refine(hidden).float()
            return Answers(GAIN * own[..., 0], votes + own[..., 1:], votes[..., :0])

        return head


def _k_means(points: Tensor, count: int) -> Tensor:
    centres = points[:count]
    for _ in range(ROUNDS):
        members = F.one_hot(torch.cdist(points, centres).argmin(1), count).T.float()
        centres = members @ points / members.sum(1, keepdim=True).clamp(min=1)
    return centres
