"""Motion-supervised co-part segmentation (Siarohin et al., 2020).

B is the batch, K the slots and P the cells. Images are B,C,H,W, places are (x, y) from -1 to 1,
and affine maps are ...,2,3.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.methods.batches import Batch
from psdbench.methods.devices import adjugates, reduced_precision
from psdbench.methods.method import Method
from psdbench.methods.mixtures import trim
from psdbench.methods.networks import Backbone, to_colours
from psdbench.methods.pixels import as_rows
from psdbench.scoring.prediction_files import MAX_SLOTS
from psdbench.settings import Settings, override, setting

_SCALES = 4
_HEAT_GAIN, _LINEAR_GAIN = 2.0, 0.5
_BACKGROUND = -2.0  # Its logit at the start, against 0 for a segment at its keypoint.


@dataclass(frozen=True)
class CoPartSettings(Settings):
    steps: int = override(Settings, "steps", 1200)
    batch_size: int = override(Settings, "batch_size", 8)
    slots: int = setting(16, "segments, besides the background", low=1, high=MAX_SLOTS)
    width: int = setting(24, "channels of the U-Net's finest level", low=4, high=512)
    equivariance: float = setting(2.0, "weight of the equivariance loss", low=0)
    jitter: float = setting(0.05, "deviation of the random affine map's entries", low=0, high=0.2)
    keypoint_pull: float = setting(16.0, "how near a keypoint keeps to its usual place", low=0)
    mask_pull: float = setting(30.0, "how near a segment keeps to its keypoint", low=0)


class CoPart(Method[CoPartSettings]):
    """Each frame of a pair is redrawn from the other, whose segments move by affine maps."""

    settings_type = CoPartSettings
    train_inputs = ("frame", "next_frame")
    budgets = {"quick": {"steps": 300}, "long": {"steps": 50_000, "batch_size": 20, "width": 64}}

    def __init__(self, settings: CoPartSettings, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        width, slots = settings.width, settings.slots
        self.backbone = Backbone(width)
        self.masks = nn.Linear(width, 1 + slots)
        self.heat = nn.Linear(width, slots, bias=False)
        self.linear = nn.Parameter(torch.zeros(slots, width, 4))
        self.usual_places = nn.Parameter(torch.empty(slots, 2).uniform_(-0.6, 0.6))

    def hidden_layers(self) -> list[nn.Module]:
        return [self.backbone]

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        frames = to_colours(torch.cat([batch["frame"], batch["next_frame"]]))
        count, some = len(frames), frames[: len(frames) // 4].float()
        jitter = self.settings.jitter * torch.randn(len(some), 2, 3, device=frames.device)
        jitter += torch.eye(2, 3, device=frames.device)
        jittered = _sample(some, F.affine_grid(jitter, list(some.shape), align_corners=False))
        logits, poses = self._segment(torch.cat([frames, jittered.to(frames.dtype)]))

        targets = F.avg_pool2d(frames.float(), 2)
        redrawn = warp(
            _other(targets), logits[:count].softmax(1), _other(poses[:count]), poses[:count]
        )
        unmoved = _pyramid_error(_other(targets) - targets).clamp(min=1e-3)
        redrawing = _pyramid_error(redrawn - targets) / unmoved

        expected, found = _compose(jitter[:, None], poses[count:]), poses[: len(some)]
        turn = _inverse(found)[..., :2] @ expected[..., :2] - torch.eye(2, device=frames.device)
        equivariance = (expected - found)[..., 2].abs().mean() + turn.abs().mean()
        loss = redrawing + self.settings.equivariance * equivariance
        return {"loss": loss, "redrawing": redrawing, "equivariance": equivariance}

    def predict(self, batch: Batch) -> Tensor:
        logits, _ = self._segment(to_colours(batch["frame"]))
        labels = F.interpolate(logits, self.size, mode="bilinear").max(1).indices
        return labels * trim(labels > 0, batch["frame"])

    def _segment(self, colours: Tensor) -> tuple[Tensor, Tensor]:
        """B,1+K,h,w logits, and B,K poses: affine maps from each segment's own frame."""
        with reduced_precision(colours.device):
            maps = self.backbone(colours)
        features, places = as_rows(maps).float(), _places(maps.shape[2:], maps.device)
        strays = self.settings.keypoint_pull * _squared_distances(self.usual_places, places)
        heat = (_HEAT_GAIN * self.heat(features).mT - strays).softmax(2)
        keypoints = heat @ places
        # A mean over the heat map commutes with a linear layer, which so runs once a segment.
        linear = torch.einsum("bkc,kcd->bkd", heat @ features, self.linear).unflatten(2, (2, 2))
        linear = _LINEAR_GAIN * linear + torch.eye(2, device=maps.device)
        near = -self.settings.mask_pull * _squared_distances(keypoints.detach(), places)
        logits = self.masks(features).mT + F.pad(near, (0, 0, 1, 0), value=_BACKGROUND)
        return logits.unflatten(2, maps.shape[2:]), torch.cat([linear, keypoints[..., None]], 3)


def warp(sources: Tensor, masks: Tensor, source_poses: Tensor, poses: Tensor) -> Tensor:
    """The sources, with their segments moved to `poses`, where they have B,1+K,h,w `masks`."""
    coarse, fine, device = masks.shape[2:], sources.shape[2:], sources.device
    motions = _compose(source_poses, _inverse(poses)) - torch.eye(2, 3, device=device)
    mixed = (masks[:, 1:].flatten(2).mT @ motions.flatten(2)).unflatten(2, (2, 3))
    flow = (mixed[..., :2] * _places(coarse, device)[:, None]).sum(3) + mixed[..., 2]
    flow = F.interpolate(flow.mT.unflatten(2, coarse), fine, mode="bilinear")
    return _sample(sources, flow.permute(0, 2, 3, 1) + _places(fine, device).view(*fine, 2))


def _other(pairs: Tensor) -> Tensor:
    """Exchange a batch's first frames with its second ones."""
    return pairs.roll(len(pairs) // 2, 0)


def _places(size: torch.Size, device: torch.device) -> Tensor:
    """P,2: each cell's centre."""
    y, x = ((torch.arange(side, device=device) + 0.5) * (2 / side) - 1 for side in size)
    return torch.cartesian_prod(y, x).flip(1)


def _sample(images: Tensor, grid: Tensor) -> Tensor:
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _compose(outer: Tensor, inner: Tensor) -> Tensor:
    return outer[..., :2] @ inner + F.pad(outer[..., 2:], (2, 0))


def _inverse(maps: Tensor) -> Tensor:
    linear = torch.div(*adjugates(maps[..., :2])).unflatten(-1, (2, 2))
    return torch.cat([linear, -linear @ maps[..., 2:]], -1)


def _pyramid_error(difference: Tensor) -> Tensor:
    total = difference.abs().mean()
    for _ in range(_SCALES - 1):
        difference = F.avg_pool2d(difference, 2, ceil_mode=True)
        total = total + difference.abs().mean()
    return total


def _squared_distances(points: Tensor, places: Tensor) -> Tensor:
    """...,K,P, from ...,K,2 points."""
    return (points[..., :1] - places[:, 0]).square() + (points[..., 1:] - places[:, 1]).square()
