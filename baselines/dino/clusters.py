"""k-means on frozen DINOv2 features, once for a whole dataset."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.methods.batches import Batch
from psdbench.settings import Untrained, setting

from .method import MOST_FRAMES, DinoMethod, DinoSettings

_STARTS, _ITERATIONS = 8, 25


@dataclass(frozen=True)
class ClusterSettings(Untrained, DinoSettings):
    samples: int = setting(256, "the most training frames to cluster", low=1, high=MOST_FRAMES)


class DinoClusters(DinoMethod[ClusterSettings]):
    """A slot is a cluster of the training frames' foreground patches."""

    settings_type = ClusterSettings

    def __init__(self, settings: ClusterSettings, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        self.centres = nn.Buffer(torch.zeros(settings.slots, self.dino.channels))

    def calibrate(self, batches: Iterator[Batch]) -> None:
        batch = self.some_frames(batches)
        covered = F.interpolate(
            self.foreground(batch)[:, None].float(), self.dino.grid(self.size), mode="area"
        )
        # At least one patch is chosen, even if the frames are blank.
        chosen = covered[:, 0] >= covered.max() / 2
        self.centres.copy_(k_means(self.directions(batch["features"][chosen]), len(self.centres)))

    def slot_scores(self, features: Tensor) -> Tensor:
        cosines = (self.directions(features) @ self.centres.T).permute(0, 3, 1, 2)
        # Blurred by 1, 2, 1, or a limb's edges and middle would go to different clusters.
        return F.avg_pool2d(F.avg_pool2d(cosines, 2, 1, 1, count_include_pad=False), 2, 1)


def k_means(points: Tensor, count: int) -> Tensor:
    """`count` unit vectors for N,C unit vectors, by cosine: the best of several random starts."""
    centres = points[torch.randint(len(points), (_STARTS * count,), device=points.device)]
    for _ in range(_ITERATIONS):
        cosines = (points @ centres.T).view(-1, _STARTS, count)
        best = cosines.amax(2, keepdim=True)
        members = torch.zeros_like(cosines).scatter_(2, cosines.argmax(2, keepdim=True), 1)
        # An empty cluster keeps its place.
        centres = F.normalize(members.flatten(1).T @ points + 1e-6 * centres)
    return centres.view(_STARTS, count, -1)[best.sum(0).argmax()]
