"""Neural expectation maximisation (Greff et al., NeurIPS 2017).

B is the batch, T time, K the slots and C the channels. Images are laid out ...,H,W,C.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.errors import PsdbenchError
from psdbench.methods.batches import Batch, back_and_forth
from psdbench.methods.devices import reduced_precision
from psdbench.methods.method import Inputs, Prediction
from psdbench.methods.mixtures import MixtureMethod, MixtureSettings, centred, label_pixels
from psdbench.settings import override, setting

_DEVIATION = 0.25
_SMALLEST_SIDE = 8  # The encoder halves an image until it is no larger.


@dataclass(frozen=True)
class EMSettings(MixtureSettings):
    steps: int = override(MixtureSettings, "steps", 1000)
    lr: float = override(MixtureSettings, "lr", 2e-3)
    muon_lr: float = override(MixtureSettings, "muon_lr", 0.03)
    frames: int = setting(20, "the most frames of a clip to use", low=1, high=100)
    iterations: int = setting(6, "fewest EM steps; short clips run back and forth", low=1, high=99)
    width: int = setting(16, "channels of the first convolution", low=2, high=256)
    dense: int = setting(128, "units of the dense layers (published: 512)", low=4, high=4096)
    state: int = setting(32, "units of a slot's state (published: 100 to 250)", low=4, high=4096)
    noise: float = setting(0.2, "share of the input pixels that are corrupted", low=0, high=1)
    prior_weight: float = setting(0.1, "pull towards background on other slots' pixels", low=0)
    binary: bool = setting(False, "black and white images, with a Bernoulli likelihood")


@dataclass(frozen=True)
class NEMSettings(EMSettings):
    recurrent: bool = setting(True, "RNN-EM; false for plain N-EM, which follows the gradient")


class Step(NamedTuple):
    """Where one EM step leaves the slots."""

    state: Tensor  # B,K,state
    means: Tensor  # B,K,H,W,C
    shares: Tensor  # B,K,H,W,1: the responsibilities, γ
    loss: Tensor


class NeuralEM[S: EMSettings](MixtureMethod[S]):
    """The loop that NEM and R-NEM share. `cell` is the M-step."""

    budgets = {
        "quick": {"steps": 400},
        "long": {"steps": 50_000, "batch_size": 64, "resolution": 64, "dense": 512, "state": 250},
    }
    cell: nn.Module

    @classmethod
    def inputs(cls, settings: S) -> Inputs:
        frames: Inputs = Inputs(("sequence",), ("sequence",))
        if settings.frames == 1:
            frames = Inputs(("frame",), ("frame",))
        return frames if settings.slots else Inputs((*frames.train, "part_count"), frames.test)

    def hidden_layers(self) -> list[nn.Module]:
        return [self.cell.hidden] if isinstance(self.cell, RecurrentCell) else []

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        losses = [step.loss for step in self.iterate(batch)]
        # One image is only judged once the slots have settled on it.
        return {"loss": losses[-1] if self.settings.frames == 1 else torch.stack(losses).mean()}

    def predict(self, batch: Batch) -> Tensor | Prediction:
        return self.labels(batch, self.iterate(batch)[-1])

    def labels(self, batch: Batch, last: Step) -> Tensor:
        """One more E-step, on the first frame at its full size."""
        frame = self._values(self._clip(batch)[:, 0])
        return label_pixels(frame, last.means, torch.zeros_like(last.means[..., 0]), _DEVIATION)

    def iterate(self, batch: Batch) -> list[Step]:
        """Predict each frame from the one before. Time runs backwards, to end on the first."""
        settings, clip = self.settings, self._values(self.shrink(self._clip(batch)))
        times = back_and_forth(clip.shape[1], max(settings.iterations + 1, clip.shape[1])).flip(0)
        clip = clip[:, times, None]
        inputs = self._corrupt(clip[:, :-1]) if self.training else clip[:, :-1]
        size = (len(clip), self.count_slots(batch))
        shares = torch.randn(*size, *clip.shape[3:5], 1, device=clip.device).abs()
        shares = shares / shares.sum(1, keepdim=True)
        state, means = clip.new_zeros(*size, settings.state), clip.new_zeros(())
        steps = []
        with reduced_precision(clip.device):  # Outside the loop, so that weights are cast once.
            for seen, target in zip(inputs.unbind(1), clip[:, 1:].unbind(1), strict=True):
                state, outputs = self.cell(shares * (seen - means), state)
                means, own_cost, prior_cost = self._costs(outputs.float(), target)
                surprise = own_cost if settings.binary else own_cost / _DEVIATION**2
                likelihood = (-surprise.clamp(max=30)).exp() + 1e-6
                shares = likelihood / likelihood.sum(1, keepdim=True)
                shares = shares if settings.frames == 1 else shares.detach()
                cost = torch.lerp(settings.prior_weight * prior_cost, own_cost, shares)
                steps.append(Step(state, means, shares, cost.sum() / len(clip)))
        return steps

    def _clip(self, batch: Batch) -> Tensor:
        frames = self.settings.frames
        clip = batch["frame"][:, None] if frames == 1 else batch["sequence"][:, :frames]
        return clip[..., :1] if self.settings.binary else clip

    def _values(self, images: Tensor) -> Tensor:
        return (images if self.settings.binary else centred(images)) / 255

    def _corrupt(self, images: Tensor) -> Tensor:
        draws = torch.rand_like(images[..., :1])
        wrong = 1 - images if self.settings.binary else -torch.rand_like(images)
        return torch.where(draws < self.settings.noise, wrong, images)

    def _costs(self, outputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The slots' means, and their cost at each pixel if it is theirs and if it is not."""
        if self.settings.binary:
            outputs = outputs.clamp(-15, 15)
            odds = outputs.exp()
            lit = (1 + odds).log()  # Several times as fast as `softplus`.
            return odds / (1 + odds), lit - outputs * target, lit
        return outputs, _half_square(outputs - target), _half_square(outputs)


class NEM(NeuralEM[NEMSettings]):
    """Each slot has a state of its own, and they meet only in the E-step."""

    settings_type = NEMSettings

    def __init__(self, settings: NEMSettings, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        own = nn.Linear(settings.state, settings.state, bias=False)
        self.cell = RecurrentCell(settings, own) if settings.recurrent else _GradientCell(settings)


class RecurrentCell(nn.Module):
    """RNN-EM's M-step: encode each slot's residual, add what `recall` makes of the states,
    and decode the slot's next image."""

    def __init__(self, settings: EMSettings, recall: nn.Module) -> None:
        super().__init__()
        side, widths = settings.resolution, [1 if settings.binary else 3]
        while side > _SMALLEST_SIDE:
            if side % 2:
                raise PsdbenchError(
                    f"resolution {settings.resolution} cannot be halved to 8 or less"
                )
            side, widths = side // 2, [*widths, settings.width * 2 ** (len(widths) - 1)]
        self._bottom = (side, side, widths[-1])
        flat, dense = side * side * widths[-1], settings.dense
        self.down = nn.ModuleList(nn.Conv2d(a, b, 4, 2, 1) for a, b in pairwise(widths))
        up = [nn.ConvTranspose2d(a, b, 4, 2, 1) for a, b in pairwise(widths[::-1])]
        self.up = nn.ModuleList(up)
        self.encode = nn.ModuleList([nn.Linear(flat, dense), nn.Linear(dense, settings.state)])
        self.decode = nn.ModuleList([nn.Linear(settings.state, dense), nn.Linear(dense, flat)])
        self.recall = recall
        assert up[-1].bias is not None
        nn.init.constant_(up[-1].bias, -2.0 if settings.binary else 0.0)

    @property
    def hidden(self) -> nn.Module:
        return nn.ModuleList([self.down, self.encode, self.recall, self.decode, self.up[:-1]])

    def forward(self, residuals: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        values = residuals.flatten(0, 1)
        for layer in self.down:
            values = _normalise(_convolve(layer, values)).relu()
        values = self.encode[1](_normalise(self.encode[0](values.flatten(1))).relu())
        total = values + self.recall(state).flatten(0, 1)
        values = _normalise(total)
        for layer in self.decode:
            values = _normalise(layer(values)).relu()
        values = values.unflatten(1, self._bottom)
        for layer in self.up[:-1]:
            values = _normalise(_convolve(layer, values)).relu()
        values = _convolve(self.up[-1], values)
        return total.sigmoid().view(state.shape), values.reshape(residuals.shape)


class _GradientCell(nn.Module):
    """Plain N-EM's M-step: one step up the likelihood's gradient, through a one-layer decoder."""

    def __init__(self, settings: EMSettings) -> None:
        super().__init__()
        pixels = settings.resolution**2 * (1 if settings.binary else 3)
        self.decode = nn.Linear(settings.state, pixels, bias=False)
        self.rate = nn.Parameter(torch.ones(()))

    def forward(self, residuals: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        slope = state.sigmoid() * (1 - state.sigmoid())
        state = state + self.rate * slope * (residuals.flatten(2) @ self.decode.weight)
        return state, self.decode(state.sigmoid()).view(residuals.shape)


def _half_square(colours: Tensor) -> Tensor:
    with torch.autocast(colours.device.type, enabled=False):
        return colours.square() @ colours.new_full((3, 1), 0.5)  # Faster than a sum over 3 values.


def _convolve(layer: nn.Module, images: Tensor) -> Tensor:
    return layer(images.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def _normalise(values: Tensor) -> Tensor:
    return F.layer_norm(values, values.shape[1:])
