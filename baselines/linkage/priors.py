"""What speaks for a slot or a piece at a pixel, apart from how well its motion fits there.

These are the pulls of docs/linkage.md, in nats. B is the batch, S the network's slots, K the merged
ones, M their pieces and P the pixels.
"""

import math

import torch
from torch import Tensor, nn

from .motions import squared_turn
from .pieces import Ellipses

_LEAST_TURN = 0.03  # Radians.
_MEMORY = 0.9
_FIRST_AXES, _LEAST_AXIS = (0.25, 0.1), 0.015
_SLOW = 0.1  # Pixels. Slower flow has no direction.


def turning(motions: Tensor) -> Tensor:
    """B,M,1. Shading does not turn with a knuckle, so the evidence favours the stiller piece."""
    return (squared_turn(motions) + _LEAST_TURN**2).log() / 2


def steadiness(weights: Tensor, slots: Tensor, history: Tensor) -> Tensor:
    """B,M,1: the logarithm of each piece's area, over what is usual for its slot.

    This settles a link that two slots share, and moves no border that lies alike in all scenes.
    `history` is updated: for each slot, fading sums of area times log area, and of area.
    """
    areas = weights.sum(2, keepdim=True) + 1
    sums = torch.cat([areas * areas.log(), areas], 2)
    history.mul_(_MEMORY).index_put_((slots,), sums, accumulate=True)
    return areas.log() - history[slots, :1] / history[slots, 1:]


@torch.no_grad()
def compactness(
    places: Tensor, slots: Tensor, figure: Tensor, to_centre: float, to_ellipse: float
) -> Tensor:
    """B,S,P: the pull to each slot's centre, by the figure's extent, and into its own ellipse."""
    own = Ellipses.of(slots * figure, places)
    extent = Ellipses.of(figure, places).covariances.diagonal(0, 2, 3).sum(2, keepdim=True)
    pulls = -to_centre / extent * (own.centres[..., None] - places[:, None, :2]).square().sum(2)
    return pulls + to_ellipse * own.closeness(places) if to_ellipse else pulls


def crowding(slots: Tensor, weights: Tensor) -> Tensor:
    """The negative entropy of the slots' shares of each scene."""
    usage = (slots * weights).sum(2) / (weights.sum(2) + 1e-3) + 1e-6
    return (usage * usage.log()).sum(1).mean()


class Habits(nn.Module):
    """The directions in which each slot usually moves, so that it means the same in every scene.

    They follow an angular Gaussian. One that also knew speeds would cut limbs into slow and fast.
    """

    def __init__(self, slots: int) -> None:
        super().__init__()
        # Each slot starts with a direction of its own.
        angles = torch.arange(slots) * math.pi / slots
        turns = torch.stack([angles.cos(), -angles.sin(), angles.sin(), angles.cos()], 1)
        self.factors = nn.Parameter(turns.view(-1, 2, 2) * torch.tensor(_FIRST_AXES))

    def forward(self, slots: Tensor, flow: Tensor) -> Tensor:
        """B,K,P: the log density of B,2,P flow under K slots, but for what they all share."""
        factors = self.factors[slots]
        spreads = factors @ factors.mT + _LEAST_AXIS**2 * torch.eye(2, device=flow.device)
        across, both, _, down = spreads.flatten(1).unbind(1)
        forms = (
            torch.stack([down, -both, -both, across], 1) / (across * down - both**2).sqrt()[:, None]
        )
        squared = forms @ (flow[:, :, None] * flow[:, None]).flatten(1, 2)
        return -(squared.clamp(min=0) + _SLOW**2).log()
