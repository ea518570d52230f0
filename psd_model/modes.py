"""The rigid motions that the numbers of z stand for. Each of D dimensions has up to F numbers."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .maps import SIDE

FREEDOMS = 3  # Those of a rigid part in the plane.
_SPEED = 1.2  # A unit of z at first, over the data's usual motion.
_MIX = 0.1  # A new mode that turns also slides by this share, and the reverse.
_LEAST = 0.2  # Where parts turn, a new mode has at least this chance to turn, and to slide.
_TURNING = 0.25  # The chance is less if turns are under this share of the speed.


class Modes(nn.Module):
    """Each dimension starts with one mode: it slides in a direction of its own, or it turns."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        self.values = nn.Parameter(torch.zeros(dimensions, FREEDOMS, 3))
        self.used = nn.Buffer((torch.arange(FREEDOMS) == 0).repeat(dimensions, 1))
        self.units = nn.Buffer(torch.ones(3))

    def forward(self) -> Tensor:
        """D,F,3: across, down and round."""
        return self.values * self.units * self.used[..., None]

    def start(self, flow: Tensor, scale: float) -> None:
        """Give sliding and turning the sizes that they have in B,H,W,2 flow, times `scale`.

        Turns that the data lacks would help to explain a scene by places, and not by parts.
        """
        across, down = flow.unbind(3)
        curls = (down.diff(dim=2)[:, 1:] - across.diff(dim=1)[..., 1:]).abs() / 2
        speeds = torch.hypot(across, down)[:, 1:, 1:]
        moving = speeds >= speeds.mean()
        speed = speeds[moving].median()
        turn = curls[moving].median() * (max(flow.shape[1:3]) / SIDE)
        self.units.copy_(_SPEED * torch.stack([speed, speed, turn.minimum(speed)]) * scale + 1e-6)
        numbers = torch.arange(len(self.values), device=flow.device)
        self._draw(numbers, numbers / len(numbers), 1 - _LEAST)

    def restart(self, sources: Tensor, dimensions: Tensor) -> None:
        """What hangs from a part that turns will probably turn too."""
        turning = F.normalize(self.values[sources, 0])[:, 2].square()
        half_turns = torch.rand(len(dimensions), device=dimensions.device)
        self._draw(dimensions, half_turns, _LEAST + (1 - 2 * _LEAST) * turning)

    def _draw(self, dimensions: Tensor, half_turns: Tensor, chance: Tensor | float) -> None:
        share = (self.units[2] / _TURNING / self.units[0]).clamp(max=1)
        turn = _MIX + (1 - 2 * _MIX) * (torch.rand_like(half_turns) < chance * share)
        angles = half_turns * math.pi
        self.values[dimensions, 0] = torch.stack(
            [(1 - turn) * angles.cos(), (1 - turn) * angles.sin(), turn], 1
        )

    def absorb(self, kept: int, gone: int, weight: Tensor) -> None:
        """Let one dimension move as both did, as far as its numbers allow."""
        both = torch.cat([self.values[kept], weight * self.values[gone]])
        _, sizes, axes = torch.linalg.svd(both.cpu(), full_matrices=False)
        self.used[kept, : int(self.used[[kept, gone]].sum())] = True
        self.values[kept] = (sizes[:, None] * axes).to(both.device)
