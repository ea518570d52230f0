"""How well a motion explains a pixel's flow and colours, and so whether the pixel is figure.

B is the batch, K the motions and P the pixels.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .motions import Evidence, Scenes, log_t

_FIRST = (
    0.05,  # The flow's error, as a share of its length.
    1.5,  # The sensor's noise, in levels of colour.
    0.2,  # The blur, in pixels.
    1.5,  # The odds that an estimator gives the ground a body's flow,
    0.1,  # and those that it gives a body the ground's.
)
_GAIN = 10.0  # Their logarithms are stored this much smaller, so that they learn faster.
_ROUNDING = 0.25  # The variance of a difference of whole levels of colour.
_LEAST_BLUR = 0.1
_HIDDEN, _ANY_CHANGE = 0.05, 40.0  # The chance that a pixel is covered, and what it may then do.
_WILD, _ANY_MOVE = 0.1, 3.0  # The same for a limb that is too fast for the estimator.
_MOST_TOLD = 2.5  # Nats, by the frames of one pixel. Without noise, resampling would decide.


class Likelihood(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.log_scales = nn.Parameter(torch.zeros(len(_FIRST)))
        self.first = nn.Buffer(torch.tensor(_FIRST), persistent=False)

    def flow_variance(self, squared_speed: Tensor, least_noise: float) -> Tensor:
        return least_noise**2 + self._scales()[0] ** 2 * squared_speed

    def of_frames(self, evidence: Evidence, moves: Tensor) -> Tensor:
        """B,K,P: the log likelihood of the second frame, if pixels make B,K,2,P moves."""
        noise, blur = self._scales()[1:3]
        smeared = evidence.steepness * moves.square().sum(2).clamp(max=1)
        changes = evidence.changes(moves).square().sum(1)
        return log_t(changes, _ROUNDING + noise**2 + (_LEAST_BLUR**2 + blur**2) * smeared, 3)

    def as_ground_and_figure(
        self,
        scenes: Scenes,
        here: Evidence,
        camera: Tensor,
        body: Tensor,
        body_flow: Tensor,
        variance: Tensor,
    ) -> Tensor:
        """B,2,P: the log likelihood of pixels that go with the camera, and with their part.

        `camera` is a motion, `body` B,1,2,P moves, and `body_flow` the flow's log likelihood then.
        """
        ground = here.moves(camera)
        # Ground just ahead of a limb is covered, but the place that it would move to is not.
        ahead = (body - ground)[:, 0].round().long().unbind(1)
        there = scenes.at(scenes.shifted(here.pixels, *ahead))
        stays = self.of_frames(here, ground).logaddexp(self.of_frames(there, there.moves(camera)))
        hidden = log_t(here.changes(ground).square().sum(1), _ANY_CHANGE**2, 3) + math.log(_HIDDEN)
        frames = torch.cat([stays - math.log(2), self.of_frames(here, body)], 1).logaddexp(hidden)
        frames = frames.maximum(frames.amax(1, keepdim=True).detach() - _MOST_TOLD)

        speeds = here.flow_errors(ground)
        wild = log_t(speeds, _ANY_MOVE**2, 2) + math.log(_WILD)
        flows = torch.cat([log_t(speeds, variance, 2), body_flow.logaddexp(wild)], 1)
        odds = self._scales()[3:, None]
        return frames + flows.logaddexp(flows.flip(1) + odds.log()) - odds.log1p()

    def _scales(self) -> Tensor:
        return self.first * (_GAIN * self.log_scales).exp()


def figure_loss(logits: Tensor, likelihoods: Tensor, rent: Tensor) -> Tensor:
    """From B,P logits of being figure, and what `as_ground_and_figure` gives."""
    ground, figure = likelihoods.unbind(1)
    as_ground, as_figure = F.logsigmoid(-logits) + ground, F.logsigmoid(logits) + figure - rent
    return -as_ground.logaddexp(as_figure).mean()
