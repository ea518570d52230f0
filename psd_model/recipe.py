"""PSD, trained so that it works in minutes. docs/psd.md gives the loss and the departures."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.methods.batches import Batch
from psdbench.methods.method import geometric, ramp
from psdbench.methods.synthesis import ImageDecoder
from psdbench.settings import override, setting

from . import migrations
from .components import KERNEL, KernelDecoder, MotionDecoder, StructuralDescriptor, cross_convolve
from .encoders import ImageEncoder, encode_motion
from .maps import Maps, rigid_kernels
from .modes import FREEDOMS, Modes
from .objective import local_motion_penalty
from .two_stage import TwoStagePSD, TwoStageSettings, strongest

_SIZE = 128  # Flow is measured in pixels of a frame this large, whatever the frames' own size.
_ENERGY = 6.5  # Beta is in proportion to the mean squared flow, and as set at this one.
_ENERGY_BATCHES, _PRIOR_BATCHES = 8, 48
_SEEN_VARIANCE = 0.05  # A posterior is this narrow only where its part is in the scene.
_DEAD_KL = 0.02
# Shares of stage 1: dead dimensions restart, soft masks come to cost, and twins are joined.
_SEARCH, _DOUBTING, _JOINING = 0.7, (0.3, 0.7), 0.8
_HANDOVER = 0.6  # The share of stage 2 in which the kernel decoder takes over from the modes.
_AFFINE_TAPS = 6
_AFFINE_GAIN, _WIDE_GAIN, _BEND_GAIN = 0.3, 0.02, 0.02


@dataclass(frozen=True)
class RecipeSettings(TwoStageSettings):
    steps: int = override(TwoStageSettings, "steps", 2400)
    stage_two: float = override(TwoStageSettings, "stage_two", 0.65)
    width: int = setting(48, "channels of the image encoder's finest level", low=4, high=1024)
    first_beta: float = setting(0.045, "weight of the KL at the start", low=1e-6)
    last_beta: float = setting(0.01, "weight of the KL from the end of stage 1", low=1e-6)
    gamma: float = setting(0.1, "weight of the local-motion penalty", low=0)
    doubt: float = setting(0.2, "weight of the penalty on soft masks", low=0)
    colour_from: float = setting(0.7, "share of stage 1 until colour is fully seen", low=0, high=1)
    revive_every: int = setting(50, "steps between new starts for dead dimensions", low=1)
    twins: float = setting(0.9, "cosine of two masks above which they are joined", low=0, high=1)
    frame_samples: int = setting(2, "samples a step for the motion and image decoders", low=2)


class PSD(TwoStagePSD[RecipeSettings]):
    """Parts, Structure and Dynamics (Xu et al., 2019), with a recipe that trains in minutes."""

    settings_type = RecipeSettings
    budgets = {"quick": {"steps": 600}, "long": {"steps": 20_000, "batch_size": 32, "width": 96}}
    revision = 2
    remark = "our recipe"

    def __init__(self, settings: RecipeSettings, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        dimensions = settings.dimensions
        self.image_encoder = ImageEncoder(dimensions, settings.width)
        self.kernel_decoder = KernelDecoder(dimensions, FREEDOMS, KERNEL**2 + _AFFINE_TAPS)
        self.motion_decoder = MotionDecoder(dimensions, kernels=(9, 9, 5, 5))
        self.structure = StructuralDescriptor(dimensions, first_logit=-3, gain=30)
        self.image_decoder = ImageDecoder()
        self.modes = Modes(dimensions)
        self.scaffold = nn.Buffer(torch.ones(dimensions))  # The modes' share in the kernels.
        self.nesting = nn.Buffer(torch.ones(()))  # How far a mask covers its descendants' parts.
        self.latent_spread = nn.Buffer(torch.ones(dimensions, FREEDOMS))
        self.energy = nn.Buffer(torch.ones(()))  # Of the data's flow, in units of _ENERGY.
        self.likeness = nn.Buffer(torch.eye(dimensions))  # A running mean of the masks' products.
        nn.init.zeros_(self.kernel_decoder.weights[-1])
        for values in self.motion_decoder.stack[-1].parameters():
            nn.init.zeros_(values)

    def hidden_layers(self) -> list[nn.Module]:
        return [self.image_encoder.backbone, self.image_decoder.unet]

    def migrated(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        is_old = "direction" in weights
        return migrations.of_recipe(weights, self.state_dict()) if is_old else weights

    def part_maps(self, frame: Tensor) -> Tensor:
        return self._parts_in(frame).masks

    def prepare(self, batches: Iterator[Batch]) -> None:
        flow = torch.cat([batch["flow"] for batch in islice(batches, _ENERGY_BATCHES)])
        scale = _SIZE / max(self.size)
        self.energy.copy_((flow * scale).square().mean() / _ENERGY + 1e-6)
        self.modes.start(flow, scale)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        settings, stage_one = self.settings, ramp(progress, 0, self.settings.stage_two)
        beta = self.energy * geometric(settings.first_beta, settings.last_beta, stage_one)
        colour = ramp(stage_one, settings.colour_from - 0.2, settings.colour_from)
        maps = self.image_encoder(batch["frame"], colour)
        flow = self._shrink(batch["flow"], maps)

        if stage_one < 1:
            self._compare_masks(maps)
            latent, kl = self.sample_latent(*encode_motion(flow, maps, self._modes, beta))
            kernels = self._rigid_kernels(latent)
            predicted, terms = maps.flow(kernels), {}
        else:
            self.scaffold.fill_(1 - ramp(ramp(progress, settings.stage_two, 1), 0, _HANDOVER) ** 2)
            parts, few = self._parts(maps), settings.frame_samples
            subtrees = self._subtrees(parts)
            latent, kl = self.sample_latent(*encode_motion(flow, subtrees, self._modes, beta))
            kernels, wide = self._kernels(latent)
            bends = self._bends(parts.masks[:few], wide[:few])
            predicted = subtrees.flow(kernels) + F.pad(bends, (0,) * 7 + (len(flow) - len(bends),))
            frame, next_frame = batch["frame"][:few], batch["next_frame"][:few]
            moves = self._restore(predicted[:few].detach())
            terms = {
                "local_motion": settings.gamma * self._local_motion(maps, kernels),
                "frame_error": self.image_decoder.error(frame, moves, next_frame),
            }

        terms["flow_error"] = F.mse_loss(predicted, flow)
        terms["doubt"] = settings.doubt * ramp(stage_one, *_DOUBTING) * maps.doubt(kernels.detach())
        return {"loss": sum(terms.values(), beta * kl), "kl": kl, **terms}

    def sample_flow(self, frame: Tensor, count: int) -> Tensor:
        # A soft edge would move more slowly than the rest of its part.
        (masks, pivots), peaks = self._parts_in(frame), self.peaks[:, None, None]
        labels = strongest(masks * self.active[:, None, None] / peaks)
        owned = F.one_hot(labels, len(peaks) + 1)[..., 1:].movedim(3, 1).contiguous()
        parts = Maps(*(each.repeat_interleave(count, 0) for each in (owned * peaks, pivots)))
        spread = self.latent_spread.expand(len(parts.masks), -1, -1)
        latent = spread * torch.randn(spread.shape, device=frame.device)
        return self._decode(parts, latent).unflatten(0, (-1, count))

    def explain_flow(self, frame: Tensor, flow: Tensor) -> Tensor:
        parts = self._parts_in(frame)
        return self._decode(parts, self._posterior(parts, flow)[0])

    def next_frame(self, frame: Tensor, flow: Tensor) -> Tensor:
        return self.image_decoder.draw(frame, flow)

    def calibrate(self, batches: Iterator[Batch]) -> None:
        """Also fit the prior's scale to the posteriors, which training does only slowly."""
        super().calibrate(batches)
        posteriors = [
            self._posterior(self._parts_in(batch["frame"]), batch["flow"])
            for batch in islice(batches, _PRIOR_BATCHES)
        ]
        mean, log_variance = (torch.cat(each) for each in zip(*posteriors, strict=True))
        seen = log_variance.exp() < _SEEN_VARIANCE
        squares = ((mean.square() + log_variance.exp()) * seen).sum(0)
        self.latent_spread.copy_(((squares + 1) / (seen.sum(0) + 1)).sqrt())

    def _posterior(self, parts: Maps, flow: Tensor) -> tuple[Tensor, Tensor]:
        maps, beta = self._subtrees(parts), self.energy * self.settings.last_beta
        return encode_motion(self._shrink(flow, maps), maps, self._modes, beta)

    @property
    def _modes(self) -> Tensor:
        return self.modes() * self.active[:, None, None]

    def _parts_in(self, frame: Tensor) -> Maps:
        return self._parts(self.image_encoder(frame))

    def _parts(self, maps: Maps) -> Maps:
        """Each dimension's own part: its mask, less those of its descendants."""
        own = torch.eye(len(self.active), device=self.active.device)
        masks, pivots = maps.mixed(own - self.nesting * self.structure(self.active))
        return Maps(masks.relu(), pivots)

    def _subtrees(self, parts: Maps) -> Maps:
        """What each dimension moves: its own part, and those of its descendants."""
        return parts.mixed(self.active.diag() + self.structure(self.active))

    def _local_motion(self, maps: Maps, kernels: Tensor) -> Tensor:
        """It teaches S alone: masks would shrink under it."""
        coarse = Maps(F.avg_pool2d(maps.masks.detach(), 4), maps.pivots.detach())
        return local_motion_penalty(self._parts(coarse).motions(kernels.detach()))

    def _decode(self, parts: Maps, latent: Tensor) -> Tensor:
        kernels, wide = self._kernels(latent)
        return self._restore(self._subtrees(parts).flow(kernels) + self._bends(parts.masks, wide))

    def _kernels(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """B,D,2,3 for the maps, and B,D,5,5 for the masks at a quarter of the frame's size."""
        # A batch's own statistics would shake every kernel by a quarter of its size.
        taps = self.kernel_decoder.eval()(latent * self.modes.used) * self.active[:, None]
        wide, affine = taps.split([KERNEL**2, _AFFINE_TAPS], 2)
        affine = _AFFINE_GAIN * affine.unflatten(2, (2, 3))
        affine = affine.lerp(self._rigid_kernels(latent), self.scaffold[:, None, None])
        centred = F.pad((latent[..., 0] * self.scaffold)[..., None, None], (KERNEL // 2,) * 4)
        return affine, _WIDE_GAIN * wide.unflatten(2, (KERNEL, KERNEL)) + centred

    def _rigid_kernels(self, latent: Tensor) -> Tensor:
        return rigid_kernels(torch.einsum("bdf,dfr->bdr", latent, self._modes))

    def _bends(self, masks: Tensor, kernels: Tensor) -> Tensor:
        """B,2,H,W: what the motion decoder adds."""
        bends = self.motion_decoder.eval()(cross_convolve(F.avg_pool2d(masks, 2), kernels))
        bends = _BEND_GAIN * (bends * self.active[:, None, None, None]).sum(1)
        return F.interpolate(bends, masks.shape[2:], mode="bilinear")

    def _shrink(self, flow: Tensor, maps: Maps) -> Tensor:
        height, width = maps.masks.shape[2:]
        small = F.adaptive_avg_pool2d(flow.permute(0, 3, 1, 2), (height, width))
        return small.contiguous() * (_SIZE / max(self.size))

    def _restore(self, flow: Tensor) -> Tensor:
        large = F.interpolate(flow, self.size, mode="bilinear") * (max(self.size) / _SIZE)
        return large.permute(0, 2, 3, 1)

    def after_step(self, step: int) -> None:
        stage_one = self.settings.stage_two * self.settings.steps
        if step < _SEARCH * stage_one and step % self.settings.revive_every == 0:
            self._revive_dead_dimensions()
        if _JOINING * stage_one <= step <= stage_one and step % 5 == 0:
            self._join_twins()
        super().after_step(step)

    def _revive_dead_dimensions(self) -> None:
        """Restart each as a faint copy of a living one, with a new mode.

        A child's pixels lie under its parent's mask, so that is where a missing part is found.
        """
        dead = (self.mean_kl < _DEAD_KL).nonzero()[:, 0]
        living = (self.mean_kl > 5 * _DEAD_KL).nonzero()[:, 0]
        if len(living):
            sources = living[torch.randint(len(living), dead.shape)]
            self.image_encoder.copy_faintly(sources, dead)
            self.modes.restart(sources, dead)
            self.mean_kl[dead] = 2.5 * _DEAD_KL

    def _compare_masks(self, maps: Maps) -> None:
        cells = maps.masks.detach()[..., ::2, ::2].flatten(2)
        self.likeness.lerp_((cells @ cells.mT).mean(0), 0.05)

    def _join_twins(self) -> None:
        """Two dimensions with one mask share the motions of one part. The busier takes them all."""
        sizes, living = self.likeness.diagonal().sqrt(), self.active & (self.mean_kl > _DEAD_KL)
        pairs = living[:, None] & living & (self.mean_kl[:, None] > self.mean_kl)
        cosines = pairs * self.likeness / (sizes[:, None] * sizes)
        if cosines.max() > self.settings.twins:
            kept, gone = divmod(int(cosines.argmax()), len(cosines))
            self.modes.absorb(kept, gone, sizes[gone] / sizes[kept])
            self.active[gone] = False
