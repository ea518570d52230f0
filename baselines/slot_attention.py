"""Slot Attention (Locatello et al., NeurIPS 2020), on a frame or, as in Motion Grouping, on flow.

B is the batch, K the slots, P the pixels and C the channels.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.methods.batches import Batch, Input
from psdbench.methods.devices import reduced_precision
from psdbench.methods.method import Inputs
from psdbench.methods.mixtures import MixtureMethod, MixtureSettings, centred, label_pixels
from psdbench.methods.pixels import as_rows
from psdbench.settings import override, setting

SLOT_WIDTH = 64
_TOP_SPEED = 0.15  # As a share of the frame's side. It stands for full colour.
_DEVIATION = {"frame": 0.25, "flow": 0.02}
_OCTAVES = 4
EVERYWHERE = slice(None)


@dataclass(frozen=True)
class SlotSettings(MixtureSettings):
    steps: int = override(MixtureSettings, "steps", 2000)
    lr: float = override(MixtureSettings, "lr", 2e-3)
    muon_lr: float = override(MixtureSettings, "muon_lr", 0.01)
    flow: bool = setting(False, "group the flow and not the frame, as Motion Grouping does")
    iterations: int = setting(3, "rounds of attention", low=1, high=20)
    width: int = setting(32, "channels of the encoder", low=4, high=1024)
    widening: int = setting(1, "how many times as wide the decoder is", low=1, high=16)
    layers: int = setting(2, "hidden layers of the decoder", low=1, high=16)
    decoded: float = setting(1.0, "share of the pixels drawn in a training step", low=0.01, high=1)


class SlotAttention(MixtureMethod[SlotSettings]):
    """Slots compete for an image's features, and then each draws its share of the image."""

    settings_type = SlotSettings
    budgets = {
        "quick": {"steps": 1200},
        "long": {"steps": 100_000, "batch_size": 64, "resolution": 64, "width": 64},
    }

    def __init__(self, settings: SlotSettings, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        self._source: Input = "flow" if settings.flow else "frame"
        channels, width = 2 if settings.flow else 3, settings.width
        self.places = nn.Buffer(places(settings.resolution, settings.resolution), persistent=False)
        self.encoder = nn.Sequential(
            nn.Conv2d(channels, width, 5, padding=2),
            nn.ReLU(True),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(True),
        )
        self.encoder_place = nn.Linear(4, width)
        self.features = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(True), nn.Linear(width, width)
        )
        self.attention = Attention(width, settings.iterations)
        wide = settings.widening * width
        self.broadcast = nn.Linear(SLOT_WIDTH, wide)
        self.decoder_place = nn.Linear(self.places.shape[1], wide)
        self.decoder = nn.Sequential()
        for _ in range(settings.layers):
            self.decoder.extend([nn.ReLU(True), nn.Linear(wide, wide)])
        self.draw = nn.Linear(wide, channels + 1)

    @classmethod
    def inputs(cls, settings: SlotSettings) -> Inputs:
        source: Input = "flow" if settings.flow else "frame"
        return Inputs((source,) if settings.slots else (source, "part_count"), (source,))

    def hidden_layers(self) -> list[nn.Module]:
        return [self.encoder, self.features, self.attention.layers, self.broadcast, self.decoder]

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        image = self._values(self.shrink(batch[self._source]))
        pixels = some_of(self.places, self.settings.decoded)
        means, logits = self._decompose(image, self.count_slots(batch), pixels)
        drawn = (logits.softmax(1)[:, :, None] * means).sum(1)
        return {"loss": 100 * F.mse_loss(drawn, image.flatten(1, 2)[:, pixels].mT)}

    def predict(self, batch: Batch) -> Tensor:
        source = batch[self._source]
        image = self._values(self.shrink(source))
        means, logits = self._decompose(image, self.count_slots(batch))
        side = image.shape[1:3]
        means, weights = means.mT.unflatten(2, side), logits.log_softmax(1).unflatten(2, side)
        return label_pixels(self._values(source), means, weights, _DEVIATION[self._source])

    def _decompose(
        self, image: Tensor, slots: int, pixels: Tensor | slice = EVERYWHERE
    ) -> tuple[Tensor, Tensor]:
        """Each slot's B,K,C,P picture and the B,K,P logits of its mask, at `pixels`."""
        with reduced_precision(image.device):
            features = as_rows(self.encoder(image.permute(0, 3, 1, 2)))
            features = self.features(features + self.encoder_place(self.places[:, :4]))
        found = self.attention(features, slots)
        with reduced_precision(image.device):
            tiled = self.broadcast(found)[:, :, None] + self.decoder_place(self.places[pixels])
            outputs = self.draw(self.decoder(tiled).relu_()).mT.contiguous().float()
        return outputs[:, :, 1:], 4 * outputs[:, :, 0]

    def _values(self, images: Tensor) -> Tensor:
        full = _TOP_SPEED * max(self.size) if self.settings.flow else 255
        return centred(images) / full


class Attention(nn.Module):
    """B,K,`SLOT_WIDTH` slots, which start at random and compete for B,P,`inputs` features."""

    def __init__(self, inputs: int, iterations: int) -> None:
        super().__init__()
        width, self._iterations = SLOT_WIDTH, iterations
        self.mean = nn.Parameter(torch.zeros(width))
        self.log_deviation = nn.Parameter(torch.zeros(width))
        # A key is folded into the query, and a value's layer follows the weighted mean. That is
        # the same function, with no layer that runs on every pixel.
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, inputs, bias=False))
        self.update = nn.GRUCell(inputs, width)
        self.refine = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    @property
    def layers(self) -> nn.Module:
        return nn.ModuleList([self.query, self.update, self.refine])

    def forward(self, features: Tensor, count: int) -> Tensor:
        features = F.layer_norm(features.float(), features.shape[2:])
        draws = torch.randn(len(features), count, SLOT_WIDTH, device=features.device)
        slots = self.mean + self.log_deviation.exp() * draws
        for _ in range(self._iterations):
            logits = self.query(slots) @ features.mT * features.shape[2] ** -0.5
            weights = logits.softmax(1) + 1e-8
            gathered = weights @ features / weights.sum(2, keepdim=True)
            slots = self.update(gathered.flatten(0, 1), slots.flatten(0, 1)).view(slots.shape)
            slots = slots + self.refine(slots)
        return slots


def places(rows: int, columns: int) -> Tensor:
    """P,F: (y, x, 1 - y, 1 - x), then waves of y and x that let a per-pixel decoder draw edges."""
    grid = torch.cartesian_prod(torch.linspace(0, 1, rows), torch.linspace(0, 1, columns))
    angles = (grid[..., None] * math.pi * 2 ** torch.arange(_OCTAVES)).flatten(1)
    return torch.cat([grid, 1 - grid, angles.sin(), angles.cos()], 1)


def some_of(places: Tensor, share: float) -> Tensor | slice:
    """A decoder takes each place alone, so a sample of them gives the loss without bias."""
    if share == 1:
        return EVERYWHERE
    return torch.randperm(len(places), device=places.device)[: max(1, round(share * len(places)))]
