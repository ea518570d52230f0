"""A first look at each scene, on a lattice: where to draw pixels, and how the camera moves."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from psdbench.methods.pixels import draw_from

from .motions import Scenes
from .pieces import Lattice

_NEAR, _FAR = 0.3, 0.015  # How likely ground is to be drawn, against the figure's 1.
_CAMERA_NOISE = 0.05  # Pixels.
_CAMERA_STEP = 9  # Cells.


class Survey(NamedTuple):
    pixels: Tensor  # B,P
    shelter: Tensor  # B,P: the figure's share of each pixel's surroundings
    camera: Tensor  # B,1,2,3

    @classmethod
    def of(cls, scenes: Scenes, lattice: Lattice, foreground: Tensor, count: int) -> Survey:
        """Draw `count` pixels on and around the figure, from its B,N logits at the cells.

        Drawing by the flow would favour ground that seems to move, and teach the network a halo.
        """
        centres, figure = lattice.pixels(len(foreground)), foreground.sigmoid()[:, None]
        ground = 1.01 - figure[..., ::_CAMERA_STEP]
        camera = scenes.at(centres[:, ::_CAMERA_STEP]).fit(ground, _CAMERA_NOISE**2)
        figure, step = figure.unflatten(2, lattice.cells.shape), lattice.step
        drawn, _ = draw_from(figure + _NEAR * F.max_pool2d(figure, 3, 1, 1) + _FAR, count)
        within = torch.randint(step, (2, *drawn.shape), device=drawn.device) - step // 2
        shelter = F.avg_pool2d(figure, 3, 1, 1).flatten(1).gather(1, drawn)
        return cls(scenes.shifted(centres.gather(1, drawn), *within), shelter, camera)
