"""DINOSAUR (Seitzer et al., ICLR 2023): Slot Attention that reconstructs frozen features.

B is the batch, K the slots, P the patches and C the channels.
"""

import math
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.methods.batches import Batch
from psdbench.methods.devices import reduced_precision
from psdbench.settings import override, setting

from ..slot_attention import EVERYWHERE, SLOT_WIDTH, Attention, places, some_of
from .method import DinoMethod, DinoSettings


@dataclass(frozen=True)
class DinosaurSettings(DinoSettings):
    steps: int = override(DinoSettings, "steps", 6000)
    batch_size: int = override(DinoSettings, "batch_size", 8)
    lr: float = override(DinoSettings, "lr", 4e-3)
    muon_lr: float = override(DinoSettings, "muon_lr", 0.025)
    iterations: int = setting(3, "rounds of attention", low=1, high=20)
    width: int = setting(128, "units of the decoder (published: 1024)", low=4, high=4096)
    layers: int = setting(2, "hidden layers of the decoder (published: 3)", low=1, high=16)
    decoded: float = setting(
        0.25, "share of the patches drawn in a training step", low=0.01, high=1
    )


class Dinosaur(DinoMethod[DinosaurSettings]):
    """Slots compete for a frame's features, and then each draws its share of them."""

    settings_type = DinosaurSettings
    matching = "image"
    budgets = {
        "quick": {"samples": 256, "steps": 1000},
        "long": {"samples": 10_000, "steps": 100_000, "batch_size": 64, "width": 1024, "layers": 3},
    }

    def __init__(self, settings: DinosaurSettings, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        channels, width = self.dino.channels, settings.width
        self.places = nn.Buffer(places(*self.dino.grid(size)), persistent=False)
        self.encoder = nn.Sequential(
            nn.Linear(channels, width), nn.ReLU(True), nn.Linear(width, SLOT_WIDTH)
        )
        self.attention = Attention(SLOT_WIDTH, settings.iterations)
        self.broadcast = nn.Linear(SLOT_WIDTH, width)
        self.place = nn.Linear(self.places.shape[1], width)
        self.decoder = nn.Sequential(nn.ReLU(True))
        for _ in range(settings.layers - 1):
            self.decoder.extend([nn.Linear(width, width), nn.ReLU(True)])
        self.mask = nn.Linear(width, 1)
        self.draw = nn.Linear(width, channels)

    def hidden_layers(self) -> list[nn.Module]:
        return [self.encoder, self.attention.layers, self.broadcast, self.decoder]

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        features = self._standardise(batch["features"])
        patches = some_of(self.places, self.settings.decoded)
        hidden, masks = self._decompose(features, patches)
        with reduced_precision(features.device):
            # The last layer is linear, so it runs once on the slots' mixture, not once a slot.
            drawn = self.draw((masks.to(hidden.dtype) * hidden).sum(1))
        return {"loss": F.mse_loss(drawn.float(), features[:, patches])}

    def slot_scores(self, features: Tensor) -> Tensor:
        _, masks = self._decompose(self._standardise(features), EVERYWHERE)
        return masks[..., 0].unflatten(2, features.shape[1:3])

    def _decompose(self, features: Tensor, patches: Tensor | slice) -> tuple[Tensor, Tensor]:
        """The decoder's last B,K,P,width hidden layer and its B,K,P,1 masks, at `patches`."""
        with reduced_precision(features.device):
            encoded = self.encoder(features)
        slots = self.attention(encoded, self.settings.slots)
        with reduced_precision(features.device):
            hidden = self.decoder(
                self.broadcast(slots)[:, :, None] + self.place(self.places[patches])
            )
            logits = 4 * self.mask(hidden).float()
        return hidden, logits.softmax(1)

    def _standardise(self, features: Tensor) -> Tensor:
        """B,P,C, with a mean square of 1."""
        return self.directions(features.flatten(1, 2)) * math.sqrt(features.shape[3])
