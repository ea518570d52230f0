"""PSD with the networks of the authors' code, and the paper's loss and schedule."""

from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.errors import PsdbenchError
from psdbench.methods.batches import Batch
from psdbench.settings import override, setting

from . import migrations
from .components import (
    KernelDecoder,
    MotionDecoder,
    StructuralDescriptor,
    cross_convolve,
    leaky_stack,
    rigid_flow,
)
from .objective import lengths, local_motion_penalty
from .two_stage import TwoStagePSD, TwoStageSettings

_SIDE = 128
_SIZE = (_SIDE, _SIDE)
_UNITS_PER_PIXEL = 100 / _SIDE  # Motion is decoded in hundredths of the frame's side.
_FRAME_WEIGHT = 1000.0


@dataclass(frozen=True)
class PaperSettings(TwoStageSettings):
    steps: int = override(TwoStageSettings, "steps", 100_000)
    batch_size: int = override(TwoStageSettings, "batch_size", 32)
    lr: float = override(TwoStageSettings, "lr", 1e-3)
    muon_lr: float = override(TwoStageSettings, "muon_lr", 0.0)
    adam_beta2: float = override(TwoStageSettings, "adam_beta2", 0.999)
    warmup: float = override(TwoStageSettings, "warmup", 0.0)
    cooldown: float = override(TwoStageSettings, "cooldown", 0.0)
    clip: float = override(TwoStageSettings, "clip", 0.0)
    dimensions: int = override(TwoStageSettings, "dimensions", 32)
    stage_two: float = override(TwoStageSettings, "stage_two", 0.5)
    first_weight: float = setting(0.1, "beta at the start of stage 1, gamma of stage 2", low=0)
    threshold: float = setting(0.5, "flow error at which beta or gamma doubles", low=0)
    decoder_width: int = setting(64, "channels of the image decoder's first level", low=1, high=256)
    slope: float = setting(0.01, "of the encoders' and motion decoder's leaky ReLUs", low=0, high=1)
    map_size: int = setting(32, "side of the maps in the cross convolution", low=32, high=_SIDE)
    pointwise_layers: int = setting(0, "1×1 layers that end the motion decoder", low=0, high=8)
    velocity_by_axis: bool = setting(
        True, "take a part's velocity from each axis's extreme, not from its fastest pixel"
    )


class PaperPSD(TwoStagePSD[PaperSettings]):
    """The authors' model, with the paper's loss and schedule. It needs a GPU."""

    settings_type = PaperSettings
    budgets = {"quick": {"steps": 10, "batch_size": 4}, "long": {"steps": 500_000}}
    revision = 2

    def __init__(self, settings: PaperSettings, size: tuple[int, int]) -> None:
        if size != _SIZE:
            raise PsdbenchError(f"the paper's model needs 128×128 frames, not {size[1]}×{size[0]}")
        super().__init__(settings, size)
        self._build_leaky_stacks()
        self.kernel_decoder = KernelDecoder(settings.dimensions)
        self.structure = StructuralDescriptor(settings.dimensions, first_logit=-10, gain=1)
        self.image_decoder = _UNet(settings.decoder_width)
        self.apply(_initialise)
        # Beta and gamma, and the recent flow error in each one's stage.
        self.penalty_weights = nn.Buffer(torch.full((2,), settings.first_weight))
        self.errors = nn.Buffer(torch.full((2,), 10 * settings.threshold))

    def _build_leaky_stacks(self) -> None:
        count, slope = self.settings.dimensions, self.settings.slope
        self.motion_encoder = leaky_stack(
            (2, 16, 16, 32, 32, 64, 64, 2 * count), [5] * 7, [2] * 7, slope
        )
        self.image_encoder = leaky_stack(
            (3, 32, 32, 64, 64, 32, count), [5] * 6, (2, 1, 2, 1, 1, 1), slope
        )
        kernels = [9, 9, 5, 5] + [1] * self.settings.pointwise_layers
        self.motion_decoder = MotionDecoder(count, kernels, slope)

    def migrated(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        if "weights" not in weights:
            return weights
        self.settings = replace(self.settings, **migrations.PAPER_SETTINGS)
        with torch.random.fork_rng(devices=[]):
            self._build_leaky_stacks()
        self.to(self.active.device)
        return migrations.of_paper(weights)

    def part_maps(self, frame: Tensor) -> Tensor:
        maps: Tensor = self.image_encoder(_to_unit(frame))
        background = maps.flatten(2).median(2).values
        return (maps - background[..., None, None]).abs()

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        in_stage_two = progress >= self.settings.stage_two
        image, flow = _to_unit(batch["frame"]), _to_motion(batch["flow"])
        for frozen in (self.motion_encoder, self.kernel_decoder):
            frozen.train(not in_stage_two).requires_grad_(not in_stage_two)

        latent, kl = self.sample_latent(*self.posterior(batch["flow"]))
        local = self.local_motions(image, latent)
        if in_stage_two:
            predicted, penalty = self.compose(local), {"local_motion": local_motion_penalty(local)}
        else:
            predicted, penalty = local.sum(1), {"kl": kl}

        next_image = self._next_image(image, predicted.detach())
        flow_error = F.mse_loss(predicted, flow)
        frame_error = F.mse_loss(next_image, _to_unit(batch["next_frame"]))
        weight = self._adapt_weight(int(in_stage_two), flow_error.detach())
        loss = flow_error + _FRAME_WEIGHT * frame_error + weight * sum(penalty.values())
        return {"loss": loss, "flow_error": flow_error, "frame_error": frame_error, **penalty}

    def posterior(self, flow: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log-variance of z. The encoder sees flow as a share of the frame's side."""
        encoded = self.motion_encoder(flow.permute(0, 3, 1, 2) / _SIDE)
        mean, log_variance = encoded.flatten(1).chunk(2, 1)
        return mean, log_variance

    def local_motions(self, image: Tensor, latent: Tensor) -> Tensor:
        maps = F.interpolate(self.image_encoder(image), self.settings.map_size)
        convolved = cross_convolve(maps, self.kernel_decoder(latent[..., None]))
        local: Tensor = self.motion_decoder(F.interpolate(convolved, _SIZE))
        return local

    def compose(self, local: Tensor) -> Tensor:
        """The sum of every dimension's local motion, and of what the active ones inherit.

        A part's velocity is its largest local motion, and its mask the share of its top speed.
        """
        speeds = lengths(local, least_square=1e-20)
        masks = speeds / (speeds.detach().amax((2, 3), keepdim=True) + 1e-4)
        motions = local.detach()
        sizes = motions.abs() if self.settings.velocity_by_axis else speeds[:, :, None]
        places = sizes.flatten(3).argmax(3, keepdim=True).expand(-1, -1, 2, 1)
        velocities = motions.flatten(3).gather(3, places)[..., 0]
        return local.sum(1) + rigid_flow(masks, velocities, self.structure(self.active))

    def sample_flow(self, frame: Tensor, count: int) -> Tensor:
        latent = torch.randn(len(frame) * count, len(self.active), device=frame.device)
        return self._flow(frame.repeat_interleave(count, 0), latent).unflatten(0, (-1, count))

    def explain_flow(self, frame: Tensor, flow: Tensor) -> Tensor:
        return self._flow(frame, self.posterior(flow)[0])

    def next_frame(self, frame: Tensor, flow: Tensor) -> Tensor:
        drawn = self._next_image(_to_unit(frame), _to_motion(flow))
        return (255 * drawn).round_().clamp_(0, 255).to(torch.uint8).permute(0, 2, 3, 1)

    def _flow(self, frame: Tensor, latent: Tensor) -> Tensor:
        motion = self.compose(self.local_motions(_to_unit(frame), latent))
        return motion.permute(0, 2, 3, 1) / _UNITS_PER_PIXEL

    def _next_image(self, image: Tensor, motion: Tensor) -> Tensor:
        change: Tensor = self.image_decoder(torch.cat([image, motion], 1))
        return image + change

    def _adapt_weight(self, stage: int, flow_error: Tensor) -> Tensor:
        """Double the stage's weight whenever the recent error has fallen to the threshold."""
        self.errors[stage].lerp_(flow_error, 0.01)
        reached = self.errors[stage] <= self.settings.threshold
        self.penalty_weights[stage] *= 1 + reached
        self.errors[stage] *= 1 + 9 * reached  # The new weight needs time to show its effect.
        return self.penalty_weights[stage].clone()


class _UNet(nn.Module):
    """Seven levels of 4×4 convolutions, from a frame and its flow to the change in the frame."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width * factor for factor in (1, 2, 4, 8, 8, 8, 8)]
        self.down = nn.ModuleList([nn.Conv2d(5, width, 4, 2, 1, bias=False)])
        self.up = nn.ModuleList(
            [nn.Sequential(nn.ReLU(), nn.ConvTranspose2d(2 * width, 3, 4, 2, 1), nn.Tanh())]
        )
        for level, (outer, inner) in enumerate(pairwise(widths), 2):
            innermost = level == len(widths)
            down = nn.Conv2d(outer, inner, 4, 2, 1, bias=False)
            up = nn.ConvTranspose2d(inner if innermost else 2 * inner, outer, 4, 2, 1, bias=False)
            norm = nn.Identity() if innermost else nn.BatchNorm2d(inner)
            self.down.append(nn.Sequential(nn.LeakyReLU(0.2), down, norm))
            self.up.insert(0, nn.Sequential(nn.ReLU(), up, nn.BatchNorm2d(outer)))

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            features = down(features)
            skips.append(features)
        skips.pop()
        for up in self.up:
            features = up(features)
            features = torch.cat([skips.pop(), features], 1) if skips else features
        return features


def _initialise(layer: nn.Module) -> None:
    """The kernel decoder's matrices already start as He's; transposed convolutions as PyTorch's."""
    if isinstance(layer, nn.Conv2d):
        nn.init.kaiming_normal_(layer.weight)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
    elif isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
        nn.init.normal_(layer.weight, mean=1, std=1)


def _to_motion(flow: Tensor) -> Tensor:
    return flow.permute(0, 3, 1, 2) * _UNITS_PER_PIXEL


def _to_unit(frame: Tensor) -> Tensor:
    return frame.permute(0, 3, 1, 2) / 255
