"""Affine motions, fitted to the flow and to the two frames, and how well they explain a pixel.

B is the batch, K the motions and P the pixels. A motion is B,K,2,3: it takes a pixel's
(x, y, 1), in units of `_UNIT` pixels from the image's centre, to its displacement in pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from psdbench.methods.pixels import places_of, values_at

_UNIT = 16.0
_FREEDOM = 3.0  # Of Student's t.
_ROUNDS = 3
_FIRST_NOISE = 0.5  # Pixels: how far off the flow may be in the first round.
_COLOUR_NOISE, _BLUR = 3.0, 0.2  # Levels of colour, and pixels by which an edge may be off.
_FLOW_TRUST = 0.1  # Beside the frames: an estimate's errors are alike from one pixel to the next.
# Turning is free. Changing shape costs much, for two limbs in a V are one affine motion.
_BENDS = ((1.0, 0, 0, 0, -1, 0), (0, 1, 0, 1, 0, 0), (0.5, 0, 0, 0, 0.5, 0))
_STIFFNESS = 30.0
_RIDGE = (0.05, 0.05, 1e-4) * 2  # For a slot without pixels.


def log_t(squared: Tensor, variance: Tensor | float, dimensions: int) -> Tensor:
    """The log density of Student's t at a squared distance, up to a constant."""
    variance = torch.as_tensor(variance)
    tail = (_FREEDOM + dimensions) * torch.log1p(squared / (_FREEDOM * variance))
    return (tail + dimensions * variance.log()) / -2


def places_in_units(pixels: Tensor, size: Sequence[int]) -> Tensor:
    """B,3,P: what a motion acts on."""
    return F.pad(places_of(pixels, size) / _UNIT, (0, 1), value=1).mT.contiguous()


def squared_turn(motions: Tensor) -> Tensor:
    """B,K,1, in squared radians. A turn out of the image's plane shows as a stretch, and counts."""
    return motions[..., :2].square().sum((2, 3))[..., None] / (2 * _UNIT**2)


@dataclass(frozen=True)
class Scenes:
    frame: Tensor  # B,H,W,3
    after: Tensor  # B,3,H,W
    flow: Tensor  # B,H,W,2

    def at(self, pixels: Tensor) -> Evidence:
        def colour(right: int, down: int) -> Tensor:
            return values_at(self.frame, self.shifted(pixels, right, down)).mT.float().contiguous()

        places = places_in_units(pixels, self.frame.shape[1:3])
        slopes = torch.stack([colour(1, 0) - colour(-1, 0), colour(0, 1) - colour(0, -1)], 1) / 2
        flow = values_at(self.flow, pixels).mT.contiguous()
        return Evidence(pixels, places, flow, colour(0, 0), slopes, self.after)

    def activity(self, pixels: Tensor) -> Tensor:
        """B,1,P: how much the colours around each pixel change, against the scene's mean."""
        change = (self.after - self.frame.permute(0, 3, 1, 2)).abs_().sum(1)
        around = F.avg_pool2d(change, 5, 1, 2) / (change.mean((1, 2), keepdim=True) + 1e-3)
        return around.flatten(1).gather(1, pixels)[:, None]

    def shifted(self, pixels: Tensor, right: Tensor | int, down: Tensor | int) -> Tensor:
        height, width = self.frame.shape[1:3]
        x, y = pixels % width + right, pixels // width + down
        return y.clamp(0, height - 1) * width + x.clamp(0, width - 1)


@dataclass(frozen=True)
class Evidence:
    """What a pair of frames and its flow say at some pixels."""

    pixels: Tensor  # B,P
    places: Tensor  # B,3,P
    flow: Tensor  # B,2,P
    colour: Tensor  # B,3,P
    slopes: Tensor  # B,2,3,P: of each colour, across and down
    after: Tensor  # B,3,H,W: the whole second frame

    @property
    def steepness(self) -> Tensor:
        """B,1,P: the mean squared change of colour over one pixel."""
        return self.slopes.square().sum(1).mean(1, keepdim=True)

    def moves(self, motions: Tensor) -> Tensor:
        """B,K,2,P displacements."""
        return (motions.flatten(1, 2) @ self.places).unflatten(1, (-1, 2))

    def flow_errors(self, moves: Tensor) -> Tensor:
        """B,K,P squared distances from the flow."""
        across, down = (moves - self.flow[:, None]).square_().unbind(2)
        return across + down

    def changes(self, moves: Tensor) -> Tensor:
        """B,3,K,P: the colour where each pixel has moved to, less its own."""
        x, y = (self.places[:, None, :2] * _UNIT + moves).unbind(2)
        height, width = self.after.shape[2:]
        grid = torch.stack([x * (2 / width), y * (2 / height)], 3)
        found = F.grid_sample(self.after, grid, padding_mode="border", align_corners=False)
        return found.sub_(self.colour[:, :, None])

    def fit(self, weights: Tensor, variance: Tensor | float, to_frames: bool = False) -> Tensor:
        """Robust least squares on the flow with B,K,P weights.

        `to_frames` adds a Gauss-Newton step that also brings the two frames into line.
        """
        places, bends = self.places.mT, weights.new_tensor(_BENDS)
        prior = _STIFFNESS * bends.T @ bends + weights.new_tensor(_RIDGE).diag()
        squares = (places[..., None] * places[..., None, :]).flatten(2)
        pulls = (self.flow.mT[..., None] * places[..., None, :]).flatten(2)
        trust = weights / (variance + _FIRST_NOISE**2)

        def equations(trust: Tensor) -> tuple[Tensor, Tensor]:
            block = (trust @ squares).unflatten(2, (3, 3))
            return F.pad(block, (0, 3, 0, 3)) + F.pad(block, (3, 0, 3, 0)), trust @ pulls

        def solve(matrix: Tensor, vector: Tensor) -> Tensor:
            return torch.linalg.solve_ex(matrix + prior, vector).result.unflatten(2, (2, 3))

        for number in range(_ROUNDS):
            motions = solve(*equations(trust))
            if to_frames or number + 1 < _ROUNDS:
                trust = weights / (variance + self.flow_errors(self.moves(motions)) / _FREEDOM)
        if not to_frames:
            return motions
        on_flow, on_frames = equations(_FLOW_TRUST * trust), self._alignment(motions, weights)
        return solve(*(first + second for first, second in zip(on_flow, on_frames, strict=True)))

    def _alignment(self, motions: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The normal equations under which motions near these would leave no change of colour."""
        places, changes = self.places.mT, self.changes(self.moves(motions))
        # B,3,P,6: how each colour changes with a motion's six numbers.
        rates = (self.slopes.permute(0, 2, 3, 1)[..., None] * places[:, None, :, None]).flatten(3)
        misfit = changes.square().sum(1) / (3 * _FREEDOM)
        trust = weights / (_COLOUR_NOISE**2 + _BLUR**2 * self.steepness + misfit)
        curvature = (rates.permute(0, 2, 3, 1) @ rates.transpose(1, 2)).flatten(2)
        matrix = (trust @ curvature).unflatten(2, (6, 6))
        gradient = ((changes * trust[:, None]) @ rates).sum(1)
        return matrix, (matrix @ motions.flatten(2)[..., None])[..., 0] - gradient
