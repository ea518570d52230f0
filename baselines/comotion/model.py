"""comotion, our own method: parts and their tree from how pairs of pixels move.

docs/comotion.md explains it.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from psdbench.methods.batches import Batch
from psdbench.methods.devices import true_places
from psdbench.methods.method import geometric, ramp
from psdbench.methods.pixels import Draw, draw_pixels, values_at
from psdbench.methods.segmenter import BUDGETS, Segmenter, SegmenterSettings
from psdbench.methods.synthesis import ImageDecoder
from psdbench.settings import override, setting

from ..rigid.method import RigidParts, without_camera
from .moving import speeds
from .rigidity import GAIN, Rigidity
from .velocities import Pairs, pair_log_density, rigid_log_density

_FIRST_SPEED = 9.0
_FACTOR_GAIN = 70.0  # The factor is stored this much smaller, so that it learns faster.
_FIRST_SPIN = 0.02  # Radians.
_UNUSED = 0.03  # Of the busiest slot's usage.
_RARELY = 0.3  # Of how often two slots would move apart if they were unrelated parts.
_AS_OFTEN = 0.12  # How much more often the two slots of one part may move apart than each alone.
_ALIKE = 0.25  # The relative difference up to which two covariances may be one part's.


@dataclass(frozen=True)
class ComotionSettings(SegmenterSettings):
    steps: int = override(SegmenterSettings, "steps", 1600)
    slots: int = override(SegmenterSettings, "slots", 24)
    first_noise: float = setting(1.0, "least deviation of the flow, in pixels, at first", low=0.01)
    last_noise: float = setting(0.3, "the same after two thirds of the steps", low=0.01)
    resting: float = setting(
        0.1, "chance in the Gaussian that two parts move as one", low=1e-6, high=0.9
    )
    rigidity: float = setting(2.0, "weight of the rigidity term", low=0)
    spread: float = setting(0.35, "early reward for using every slot", low=0)
    regroup_every: int = setting(60, "steps between merges and splits of slots", low=1)
    split_until: float = setting(0.5, "share of the steps in which slots split", low=0, high=1)


class Comotion(RigidParts[ComotionSettings]):
    """A network assigns pixels to slots, whose velocities follow one Gaussian in every scene."""

    settings_type = ComotionSettings
    budgets = BUDGETS | {"quick": {"steps": 400, "width": 32}}

    def __init__(self, settings: ComotionSettings, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        count = settings.slots
        self.segmenter: Segmenter = Segmenter(settings)
        # Each slot starts with a direction of its own.
        angles = torch.arange(count) * math.pi / count
        factor = torch.randn(count, 2, 2 * count) * 2.1 / math.sqrt(2 * count)
        directions = torch.stack([angles.cos(), angles.sin()], 1)
        factor[range(count), :, range(count)] += _FIRST_SPEED * directions
        self.factor = nn.Parameter(factor / _FACTOR_GAIN)
        self.log_spin = nn.Parameter(torch.zeros(count))
        self.rigidity = Rigidity()
        self.image_decoder = ImageDecoder()
        self.alive = nn.Buffer(torch.ones(count, dtype=torch.bool))
        # Running means: each slot's share of pixels, and each two slots' share of all pairs and
        # of those that move apart.
        self.usage = nn.Buffer(torch.full((count,), 1 / count))
        self.meetings = nn.Buffer(torch.full((count, count), 1 / count**2))
        self.discord = nn.Buffer(torch.full((count, count), 1 / count**2))

    @property
    def slots(self) -> Tensor:
        return true_places(self.alive)

    def covariance(self) -> Tensor:
        factor = self.factor[self.slots] * _FACTOR_GAIN
        return torch.einsum("kar,lbr->klab", factor, factor)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        settings, frame = self.settings, batch["frame"]
        flow = without_camera(batch["flow"])
        draw = draw_pixels(speeds(frame, flow), settings.pairs, settings.edge_weight)
        colour, rigidity = self._early_weights(progress)
        foreground, logits, _ = self.segmenter(frame, self.slots, progress, colour)(draw.pixels)
        log_shares = logits[:, : 2 * settings.pairs].log_softmax(2).unflatten(1, (-1, 2))
        pairs = Pairs.of(values_at(flow, draw.foreground), draw.foreground, flow.shape[2])
        shares = log_shares.clamp(min=-20).exp()
        colours = values_at(frame, draw.foreground)
        same_colour = (colours[:, ::2] == colours[:, 1::2]).all(2) * ramp(progress, 0.35, 0.4)
        stretching = self.rigidity.cost(pairs, shares.prod(2).sum(2), same_colour)
        velocities = -draw.mean(self._log_likelihood(pairs, shares, progress)) / 2
        terms = {
            # One Gaussian would sort the pixels of turning parts by their speed.
            "pairs": (1 - 0.97 * self.rigidity.turning) * velocities,
            "rigid": rigidity * settings.rigidity * draw.mean(stretching),
            "moving": draw.foreground_loss(foreground),
            **self.decoder_terms(batch, progress),
        }

        usage = draw.mean(shares.mean(2))
        self._track(draw, shares.detach(), usage.detach(), pairs)
        # Pairs within a part favour few slots, before the network can tell the parts apart.
        crowding = (usage * (usage + 1e-9).log()).sum()
        spread = settings.spread * (1 - ramp(progress, 0.25, 0.35))
        return {"loss": sum(terms.values(), spread * crowding), **terms}

    def _early_weights(self, progress: float) -> tuple[Tensor, Tensor]:
        """The weights of colour and of rigidity. Together they would let slots mean colours.

        So one waits: colour if parts turn, and rigidity if the first steps show that they do not.
        """
        waiting, turning = 1 - ramp(progress, 0.25, 0.35), self.rigidity.turning
        return 1 - waiting * turning, 1 - waiting * (progress > 0.02) * (turning == 0)

    def _log_likelihood(self, pairs: Pairs, shares: Tensor, progress: float) -> Tensor:
        settings, covariance = self.settings, self.covariance()
        least = geometric(settings.first_noise, settings.last_noise, ramp(progress, 0, 2 / 3))
        noise = least * self.rigidity.liveliness
        spins = _FIRST_SPIN * (GAIN * self.log_spin[self.slots]).exp()
        as_one = rigid_log_density(pairs, covariance, spins, noise)
        as_two = pair_log_density(pairs.flows, covariance, noise)
        # Terms far below the largest change nothing, and would be slow, denormal numbers.
        peak = torch.maximum(as_one.detach().amax(2), as_two.detach().amax((2, 3)))[..., None]
        as_one, as_two = (as_one - peak).clamp(min=-30), (as_two - peak[..., None]).clamp(min=-30)
        first, second = shares.unbind(2)
        resting = settings.resting
        total = as_one.exp() * (resting * (first + second) / 2 + (1 - resting) * first * second)
        total = total + (1 - resting) * first * (as_two.exp() * second[:, :, None]).sum(3)
        return total.sum(2).log() + peak[..., 0]

    def after_step(self, step: int) -> None:
        progress = step / self.settings.steps
        if step % self.settings.regroup_every == 0 and 0.05 < progress < 0.9:
            self._drop_spare_slots(settled=progress > self.settings.split_until)
            if progress < self.settings.split_until and not self.alive.all():
                self._split_worst_slot()

    def segment(self, frame: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        slots = torch.arange(len(self.slots), device=frame.device).expand(len(frame), -1)
        return self.segmenter.labels(frame, self.slots), slots

    def active_dimensions(self) -> int:
        return len(self.slots)

    def parts_turn(self) -> bool:
        return bool(self.rigidity.turning > 0)

    def _track(self, draw: Draw, shares: Tensor, usage: Tensor, pairs: Pairs) -> None:
        self.rigidity.track(draw, pairs)
        apart = self.rigidity.apart(pairs)
        slots, (first, second) = self.slots, shares.unbind(2)
        first, both = first * draw.foreground_weight[:, None, None], (slots[:, None], slots)
        self.usage[slots] = self.usage[slots].lerp(usage, 0.05)
        for running, counted in ((self.meetings, first), (self.discord, first * apart[..., None])):
            share = counted.flatten(0, 1).T @ second.flatten(0, 1) / apart.numel()
            running[both] = running[both].lerp((share + share.T) / 2, 0.05)

    def _drop_spare_slots(self, settled: bool) -> None:
        """Drop slots that are hardly used, or that hold more of a busier slot's part."""
        slots = self.slots
        usage, own = self.usage[slots], self.covariance().diagonal().flatten(0, 1).T
        discord, meetings = (each[slots][:, slots] for each in (self.discord, self.meetings))
        # Parts that never share a scene never move apart either, so compare how they move.
        sizes, by_chance = own.norm(dim=1), usage[:, None] * usage
        alike = (own[:, None] - own).norm(dim=2) < _ALIKE * (sizes[:, None] + sizes)
        together = alike & (discord < _RARELY * discord.sum() / meetings.sum() * by_chance)
        if settled:
            rates = discord / meetings
            within = (rates.diagonal()[:, None] + rates.diagonal()) / 2
            together |= (meetings > by_chance / 2) & (rates < within + _AS_OFTEN)
        copies = (together & (usage[:, None] < usage)).any(1)
        self.alive[slots[copies | (usage < _UNUSED * usage.max())]] = False

    def _split_worst_slot(self) -> None:
        """Copy the slot whose pixels most often move apart. Copies of one part merge again."""
        slots = self.slots
        source = int(slots[(self.discord.diagonal()[slots] / self.usage[slots]).argmax()])
        target = int((~self.alive).nonzero()[0])
        self.segmenter.copy_slot(source, target)
        nudge = torch.randn_like(self.factor[0]) * self.factor[source].square().mean().sqrt()
        self.factor[target] = self.factor[source] + 0.4 * nudge
        self.log_spin[target] = self.log_spin[source]
        self.usage[[source, target]] = self.usage[source] / 2
        for running in (self.meetings, self.discord):
            running[[source, target]] = running[source] / 2
            running[:, [source, target]] = running[:, [source]] / 2
        self.alive[target] = True
