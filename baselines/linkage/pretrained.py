"""linkage's network for footage: a small head over frozen DINOv2 features.

A few hundred frames cannot teach a network what an arm looks like. These features know it, so
motion has only to say where one part ends. B is the batch and C the channels.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from skimage.filters import threshold_otsu
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.methods.batches import Batch
from psdbench.methods.devices import reduced_precision
from psdbench.methods.method import Inputs
from psdbench.methods.networks import to_colours
from psdbench.methods.pixels import interpolate_at, patches_at
from psdbench.methods.segmenter import Answers, Head, SegmenterSettings
from psdbench.settings import Value, setting

from ..dino.backbone import DINOV2, Dino
from ..dino.clusters import k_means
from ..rigid.method import STILL, without_camera

ON_FOOTAGE: dict[str, Value] = {
    "weights": DINOV2,
    "steps": 700,
    "batch_size": 8,
    # A slot is one part, so that it can be followed through a clip.
    "copies": 0,
    # Cloth, blur and changing light defeat comparing colours, and what builds on exact fits.
    "frame_weight": 0.0,
    "turning": 0.0,
    "steadiness": 0.0,
    "habit": 0.0,
    "last_noise": 0.15,
    "merge_slack": 0.25,
    "merge_cost": 1.15,
    # Motion is then too weak to keep slots in shape, or on the few limbs that move.
    "shape": 0.0,
    "compactness": 3.0,
    "lasting": 1.0,
    "focus": 0.7,
    "rent": 0.03,
}
MOST_SAMPLES = 1000
_DIMENSIONS, _PATCH = 128, 5
_FIRST_SCENES, _DRAWN = 192, 8000  # Patches are drawn from them, to find the axes and the clusters.
_SENSOR_NOISE = 2  # Levels of colour.
_SHARPNESS = 0.08  # Of the first votes. Softer ones lose what the features know of limbs.
_DROPOUT = 0.2
_GAIN = 3.0  # On the figure's logit, so that it learns faster.
_SURE, _LEEWAY = 20.0, 6.0  # Logits: for each unit of the subject's score, and the most to learn.


@dataclass(frozen=True)
class PretrainedSettings(SegmenterSettings):
    weights: str = setting("", "DINOv2's name or folder, or nothing to train a U-Net")
    side: int = setting(252, "the longer side of a frame as DINOv2 sees it", low=14, high=1022)
    blocks: int = setting(8, "how many of DINOv2's blocks run", low=1)


def with_features(inputs: Inputs, weights: str) -> Inputs:
    if not weights:
        return inputs
    return Inputs((*inputs.train, "features"), (*inputs.test, "features"), (weights,))


class PretrainedSegmenter(nn.Module):
    def __init__(self, settings: PretrainedSettings) -> None:
        super().__init__()
        self.dino = Dino(settings.weights, settings.side, settings.blocks)
        self._first_batches = math.ceil(_FIRST_SCENES / settings.batch_size)
        width, dimensions = settings.head_width, min(_DIMENSIONS, self.dino.channels)
        self.mean = nn.Buffer(torch.zeros(self.dino.channels))
        self.axes = nn.Buffer(torch.eye(dimensions, self.dino.channels))
        self.subject = nn.Buffer(torch.zeros(dimensions + 1))  # Weights, and a bias.
        self.vote = nn.Linear(dimensions, settings.slots)
        self.context = nn.Linear(dimensions, width)
        self.patch = nn.Linear(3 * _PATCH**2, width)
        self.hidden = nn.Linear(width, width)
        self.refine = nn.Linear(width, 1 + settings.slots)
        self.refine.weight.data.mul_(0.1)

    def hidden_layers(self) -> list[nn.Module]:
        return []  # Muon's large steps would soon learn the clip by heart.

    def prepare(self, batches: Iterator[Batch]) -> None:
        """Find the features' main axes and the subject, and start each slot as a cluster of it."""
        patches, changes = [], []
        for batch in islice(batches, self._first_batches):
            patches.append(batch["features"].flatten(0, 2).cpu())
            grid = batch["features"].shape[1:3]
            changes.append(F.interpolate(_change(batch), grid, mode="area").flatten().cpu())
        features, change = torch.cat(patches), torch.cat(changes)
        anywhere = torch.randint(len(features), (_DRAWN,))
        moving = torch.multinomial(change + 1e-9, _DRAWN, replacement=True)
        sample = features[torch.cat([anywhere, moving])].float()
        axes = _main_axes(sample, len(self.axes))
        usual, moved = ((sample - sample.mean(0)) @ axes.T).split(_DRAWN)
        centres = _cluster_means(moved, self.vote.out_features)
        self.mean.copy_(sample.mean(0))
        self.axes.copy_(axes)
        self.subject.copy_(_subject(usual, change[anywhere].sqrt()))
        self.vote.weight.copy_(_SHARPNESS * centres)
        self.vote.bias.copy_(-_SHARPNESS / 2 * centres.square().sum(1))

    def forward(self, frame: Tensor, features: Tensor | None) -> Head:
        features = self.dino(frame) if features is None else features
        padded = F.pad(2 * to_colours(frame), (_PATCH // 2,) * 4, mode="replicate")
        with reduced_precision(frame.device):
            reduced = F.linear(features - self.mean, self.axes)
            subject = F.linear(reduced, self.subject[None, :-1], self.subject[-1:]).float()
            reduced = F.dropout(reduced, _DROPOUT, self.training)
            learnt = self.vote(reduced), self.context(reduced)
        core = -F.max_pool2d(-subject.permute(0, 3, 1, 2), 3, 1, 1).permute(0, 2, 3, 1)
        cells = torch.cat([subject, core, *learnt], 3).float()

        def head(pixels: Tensor) -> Answers:
            near = interpolate_at(cells, pixels, frame.shape[1:3])
            subject, core, votes, context = near.tensor_split([1, 2, 2 + self.vote.out_features], 2)
            with reduced_precision(frame.device):
                seen = self.patch(patches_at(padded, pixels, _PATCH))
                hidden = self.hidden(seen.add_(context.to(seen.dtype)).relu_()).relu_()
                own = self.refine(hidden).float()
            # Only the outline is learnt. Motion says nothing of plain cloth, or of a limb at rest.
            settled = _SURE * (core.relu() - (-subject).relu())
            foreground = settled + _LEEWAY * (_GAIN * own[..., :1] / _LEEWAY).tanh()
            return Answers(foreground[..., 0], votes + own[..., 1:], votes[..., :0])

        return head


def _change(batch: Batch) -> Tensor:
    """B,1,H,W: by how many levels each pixel changes, where it moves otherwise than the camera."""
    change = (batch["next_frame"].float() - batch["frame"]).abs().mean(3) - _SENSOR_NOISE
    return (change.relu() * (without_camera(batch["flow"]).abs().sum(3) > STILL))[:, None]


def _main_axes(features: Tensor, count: int) -> Tensor:
    """`count`,C: principal axes, half way to whitening, that give a mean variance of 1."""
    variances, axes = (each[..., -count:] for each in torch.linalg.eigh(features.T.cov()))
    deviations = variances.clamp(min=1e-6).sqrt()
    return (axes / (deviations * deviations.mean()).sqrt()).T


def _subject(points: Tensor, change: Tensor) -> Tensor:
    """Weights and a bias that give about 1 for what looks like things that move, and 0 at the edge.

    The ridge is so stiff that a limb at rest scores as it does in motion.
    """
    covariance = points.T.cov()
    ridge = torch.linalg.matrix_norm(covariance, 2) + 1e-6
    weights = torch.linalg.solve(
        covariance + ridge * torch.eye(len(covariance)), points.T @ (change - change.mean())
    )
    scores = points @ weights
    edge = float(threshold_otsu(scores.numpy()))
    return F.pad(weights, (0, 1), value=-edge) / (scores[scores >= edge].mean() - edge + 1e-6)


def _cluster_means(points: Tensor, count: int) -> Tensor:
    members = F.one_hot((points @ k_means(F.normalize(points), count).T).argmax(1), count).T.float()
    return members @ points / members.sum(1, keepdim=True).clamp(min=1)
