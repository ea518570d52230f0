"""comotion, our own method: parts and their tree from how pairs of pixels move.

docs/comotion.md explains it.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from psdbench.arrays import Ints
from psdbench.batches import Batch
from psdbench.method import Method, geometric, ramp
from psdbench.settings import setting

from .pixels import Draw, draw_pixels, values_at
from .segmenter import BUDGETS, Segmenter, SegmenterSettings
from .velocities import likeliest_tree, pair_log_density

_STILL = 0.05  # Pixels a frame; anything slower is background.
_FIRST_SPEED = 9.0
_FACTOR_GAIN = 70.0  # The factor is stored this much smaller, so that it learns faster.
_UNUSED = 0.03  # Of the busiest slot's usage.
_APART = 0.1  # Two flows differ if they are further apart than this share of their lengths.
_RARELY = 0.3  # Of how often two slots would move apart if they were unrelated parts.
_ALIKE = 0.25  # The relative difference up to which two covariances may be one part's.


@dataclass(frozen=True)
class ComotionSettings(SegmenterSettings):
    first_noise: float = setting(1.0, "deviation of the flow, in pixels, at the start", low=0.01)
    last_noise: float = setting(0.3, "the same after two thirds of the steps", low=0.01)
    spread: float = setting(0.35, "early reward for using every slot", low=0)
    regroup_every: int = setting(60, "steps between merges and splits of slots", low=1)
    split_until: float = setting(0.5, "share of the steps in which slots split", low=0, high=1)


class Comotion(Method[ComotionSettings]):
    """A network assigns pixels to slots, whose velocities follow one Gaussian in every scene."""

    settings_type = ComotionSettings
    budgets = BUDGETS
    remark = "ours"

    def __init__(self, settings: ComotionSettings, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        count = settings.slots
        self.segmenter = Segmenter(settings)
        # Each slot starts with a direction of its own.
        angles = torch.arange(count) * math.pi / count
        factor = torch.randn(count, 2, 2 * count) * 2.1 / math.sqrt(2 * count)
        directions = torch.stack([angles.cos(), angles.sin()], 1)
        factor[range(count), :, range(count)] += _FIRST_SPEED * directions
        self.factor = nn.Parameter(factor / _FACTOR_GAIN)
        self.alive = nn.Buffer(torch.ones(count, dtype=torch.bool))
        # Running means: each slot's share of pixels, and each two slots' share of pairs
        # that move apart.
        self.usage = nn.Buffer(torch.full((count,), 1 / count))
        self.discord = nn.Buffer(torch.full((count, count), 1 / count**2))

    def hidden_layers(self) -> list[nn.Module]:
        return self.segmenter.hidden_layers()

    @property
    def slots(self) -> Tensor:
        return self.alive.nonzero()[:, 0]

    def covariance(self) -> Tensor:
        factor = self.factor[self.slots] * _FACTOR_GAIN
        return torch.einsum("kar,lbr->klab", factor, factor)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        settings, flow = self.settings, batch["flow"]
        speed = torch.hypot(*flow.unbind(3))
        draw = draw_pixels(speed, _STILL, settings.pairs, settings.edge_weight)
        foreground, logits = self.segmenter(batch["frame"], self.slots, draw.pixels, progress)
        log_shares = logits[:, : 2 * settings.pairs].log_softmax(2).unflatten(1, (-1, 2))
        flows = values_at(flow, draw.foreground).view(len(flow), -1, 4)

        noise = geometric(settings.first_noise, settings.last_noise, ramp(progress, 0, 2 / 3))
        joint = pair_log_density(flows, self.covariance(), noise)
        joint = joint + log_shares[:, :, 0, :, None] + log_shares[:, :, 1, None, :]
        pairs = -draw.mean(_log_sum_exp(joint.flatten(2))) / 2
        moving = draw.foreground_loss(foreground)

        shares = log_shares.clamp(min=-20).exp()
        usage = draw.mean(shares.mean(2))
        self._track(draw, shares.detach(), usage.detach(), flows)
        # Pairs within a part favour few slots, before the network can tell the parts apart.
        crowding = (usage * (usage + 1e-9).log()).sum()
        spread = settings.spread * (1 - ramp(progress, 0.25, 0.35))
        return {"loss": pairs + moving + spread * crowding, "pairs": pairs, "moving": moving}

    def after_step(self, step: int) -> None:
        progress = step / self.settings.steps
        if step % self.settings.regroup_every == 0 and 0.05 < progress < 0.9:
            self._drop_spare_slots()
            if progress < self.settings.split_until and not self.alive.all():
                self._split_worst_slot()

    def predict(self, batch: Batch) -> Tensor:
        return self.segmenter.labels(batch["frame"], self.slots)

    def tree(self) -> Ints:
        covariance = self.covariance().detach().cpu().double().numpy()
        return likeliest_tree(covariance, self.settings.last_noise)

    def _track(self, draw: Draw, shares: Tensor, usage: Tensor, flows: Tensor) -> None:
        first, second = flows.chunk(2, 2)
        apart = (first - second).norm(dim=2) > _APART * (first.norm(dim=2) + second.norm(dim=2))
        weights = apart * draw.foreground_weight[:, None] / apart.numel()
        discord = torch.einsum("bp,bpk,bpl->kl", weights, *shares.unbind(2))
        slots = self.slots
        both = slots[:, None], slots
        self.usage[slots] = self.usage[slots].lerp(usage, 0.05)
        self.discord[both] = self.discord[both].lerp((discord + discord.T) / 2, 0.05)

    def _drop_spare_slots(self) -> None:
        """Drop slots that are hardly used, or that hold more of a busier slot's part."""
        slots = self.slots
        usage, own = self.usage[slots], self.covariance().diagonal().flatten(0, 1).T
        together = self.discord[slots][:, slots] < _RARELY * usage[:, None] * usage
        # Parts that never share a scene never move apart either, so compare how they move.
        sizes = own.norm(dim=1)
        alike = (own[:, None] - own).norm(dim=2) < _ALIKE * (sizes[:, None] + sizes)
        copies = (together & alike & (usage[:, None] < usage)).any(1)
        self.alive[slots[copies | (usage < _UNUSED * usage.max())]] = False

    def _split_worst_slot(self) -> None:
        """Copy the slot whose pixels most often move apart. Copies of one part merge again."""
        slots = self.slots
        source = int(slots[(self.discord.diagonal()[slots] / self.usage[slots]).argmax()])
        target = int((~self.alive).nonzero()[0])
        self.segmenter.copy_slot(source, target)
        nudge = torch.randn_like(self.factor[0]) * 3 / math.sqrt(self.factor.shape[2])
        self.factor[target] = self.factor[source] + nudge / _FACTOR_GAIN
        self.usage[[source, target]] = self.usage[source] / 2
        self.discord[[source, target]] = self.discord[source] / 2
        self.discord[:, [source, target]] = self.discord[:, [source]] / 2
        self.alive[target] = True


def _log_sum_exp(values: Tensor) -> Tensor:
    # Terms far below the largest change nothing, and would slow `exp` down with denormal numbers.
    peak = values.detach().amax(-1, keepdim=True)
    return (values - peak).clamp(min=-40).exp().sum(-1).log() + peak[..., 0]
