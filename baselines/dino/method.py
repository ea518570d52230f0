"""What `dino-clusters` and `dinosaur` share: their features, and going from patches to pixels.

B is the batch, K the slots and C the channels. A frame of H,W pixels has h,w patches.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.methods.batches import Batch
from psdbench.methods.method import Inputs, Method
from psdbench.methods.mixtures import trim
from psdbench.scoring.prediction_files import MAX_SLOTS
from psdbench.settings import Settings, setting

from .backbone import DINOV2, Dino

MOST_FRAMES = 256  # Of those that are held in memory at once.


@dataclass(frozen=True)
class DinoSettings(Settings):
    slots: int = setting(14, "slots", low=1, high=MAX_SLOTS)
    weights: str = setting(DINOV2, "a DINOv2 on the Hugging Face hub, or in a folder")
    side: int = setting(224, "pixels to which a frame's longer side is resized", low=28, high=1036)
    blocks: int = setting(8, "blocks of DINOv2 that run", low=1)
    samples: int = setting(2000, "the most training frames to encode", low=1)


class DinoMethod[S: DinoSettings](Method[S]):
    """A subclass says which slot a patch belongs to. The features say what is foreground."""

    def __init__(self, settings: S, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        self.dino = Dino(settings.weights, settings.side, settings.blocks)
        self.mean = nn.Buffer(torch.zeros(self.dino.channels))
        self.salient = nn.Buffer(torch.zeros(self.dino.channels))
        self.threshold = nn.Buffer(torch.zeros(()))

    @classmethod
    def inputs(cls, settings: S) -> Inputs:
        return Inputs(("frame", "features"), ("frame", "features"), (settings.weights,))

    def frozen_features(self, frame: Tensor) -> Tensor:
        return self.dino(frame)

    def training_samples(self) -> int:
        return self.settings.samples

    def prepare(self, batches: Iterator[Batch]) -> None:
        """Split the first principal component in two, as DINOv2's paper does for its pictures.

        The foreground is the side that the frames' borders are not on.
        """
        features = self.some_frames(batches)["features"]
        self.mean.copy_(features.mean((0, 1, 2), dtype=torch.float32))
        patches = self.directions(features)
        axis = torch.linalg.eigh(patches.flatten(0, 2).T.cov().cpu())[1][:, -1].to(patches.device)
        along = patches @ axis
        border = along[:, [0, -1]].mean() + along[:, :, [0, -1]].mean()
        sign = torch.where(border > 2 * along.mean(), -1, 1)
        self.salient.copy_(sign * axis)
        self.threshold.copy_(_between_two_means(sign * along))

    def predict(self, batch: Batch) -> Tensor:
        slots = _enlarge(self.slot_scores(batch["features"]), self.size).max(1).indices
        return (slots + 1) * self.foreground(batch)

    def slot_scores(self, features: Tensor) -> Tensor:
        """B,K,h,w: a pixel goes to the slot with the highest."""
        raise NotImplementedError

    def some_frames(self, batches: Iterator[Batch]) -> Batch:
        """Training frames and their features, as one batch."""
        count = min(self.settings.samples, MOST_FRAMES)
        some = [dict(batch) for batch in islice(batches, -(-count // self.settings.batch_size))]
        return {name: torch.cat([batch[name] for batch in some]) for name in some[0]}

    def directions(self, features: Tensor) -> Tensor:
        return F.normalize(features - self.mean, dim=-1)

    def foreground(self, batch: Batch) -> Tensor:
        """B,H,W booleans."""
        margin = self.directions(batch["features"]) @ self.salient - self.threshold
        return trim(_enlarge(margin[:, None], self.size)[:, 0] > 0, batch["frame"])


def _between_two_means(values: Tensor) -> Tensor:
    """The threshold of k-means with two clusters.

    >>> _between_two_means(torch.tensor([0.0, 0, 0, 0, 0, 4, 6]))
    tensor(2.5000)
    """
    middle = values.mean()
    for _ in range(20):
        sides = (values > middle, values <= middle)
        upper, lower = ((values * side).sum() / side.sum().clamp(min=1) for side in sides)
        middle = (upper + lower) / 2
    return middle


def _enlarge(maps: Tensor, size: tuple[int, int]) -> Tensor:
    return F.interpolate(maps, size, mode="bilinear")
