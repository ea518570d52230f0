"""The network behind our own methods and `supervised`.

A U-Net says which parts are near each place. A small head then decides each pixel from the patch
around it. In training the head runs on a few hundred pixels a scene, so sharp edges cost little.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.scoring.prediction_files import MAX_SLOTS
from psdbench.settings import Settings, override, setting

from .devices import reduced_precision
from .method import ramp
from .networks import Backbone, to_colours
from .pixels import as_rows, interpolate_at, label_coarse_to_fine, patches_at, places_of

BUDGETS = {
    "quick": {"steps": 500, "width": 40},
    "long": {"steps": 40_000, "batch_size": 32, "width": 96},
}
_PATCH = 5
_DIMENSIONS = 8
_REACH = 0.08  # The share of a frame's side over which pixels start out on one part.
_GAIN = 3.0  # On outputs that should learn faster than the rest.


@dataclass(frozen=True)
class SegmenterSettings(Settings):
    steps: int = override(Settings, "steps", 2400)
    muon_lr: float = override(Settings, "muon_lr", 0.03)
    weight_decay: float = override(Settings, "weight_decay", 0.02)
    slots: int = setting(16, "the most parts that can be found", low=1, high=MAX_SLOTS)
    width: int = setting(64, "channels of the U-Net's finest level", low=4, high=1024)
    head_width: int = setting(64, "channels of the per-pixel head", low=4, high=1024)
    pairs: int = setting(256, "pairs of foreground pixels drawn a scene", low=1, high=8192)
    edge_weight: float = setting(3.0, "how much likelier an edge pixel is to be drawn", low=1)
    affinity_from: float = setting(
        0.4, "share of the steps before colour affinity starts", low=0, high=0.9
    )


class Answers(NamedTuple):
    """What the network says of B,P pixels."""

    foreground: Tensor  # B,P logits
    slots: Tensor  # B,P,S logits
    embedding: Tensor  # B,P,D

    def labels(self) -> tuple[Tensor, Tensor]:
        """Each pixel's label, and by how much its logits would have to change to give another."""
        best, slot = self.slots.max(2, keepdim=True)
        lead = best[..., 0] - self.slots.scatter(2, slot, -torch.inf).amax(2)
        inside = self.foreground > 0
        sureness = torch.where(inside, self.foreground.minimum(lead), -self.foreground)
        return (slot[..., 0] + 1) * inside, sureness


type Head = Callable[[Tensor], Answers]


class Segmenter(nn.Module):
    """With `embeds`, it also gives each pixel an embedding, which starts as the pixel's place."""

    def __init__(self, settings: SegmenterSettings, embeds: bool = False) -> None:
        super().__init__()
        width = settings.head_width
        self._affinity_from = settings.affinity_from
        self.backbone = Backbone(settings.width)
        self.context = nn.Conv2d(settings.width, width, 1)
        self.vote = nn.Linear(settings.width, settings.slots)
        self.patch = nn.Conv2d(3, width, _PATCH, bias=False)
        self.hidden = nn.Linear(width, width)
        self.foreground = _quiet(nn.Linear(width, 1))
        self.refine = _quiet(nn.Linear(width, settings.slots))
        self.affinity = _ColourAffinity(settings.width, width)
        self.embedder = _Embedder(settings.width, width) if embeds else None

    def hidden_layers(self) -> list[nn.Module]:
        return [self.backbone, self.context, self.patch, self.hidden]

    def labels(self, frame: Tensor, slots: Tensor) -> Tensor:
        head = self(frame, slots)
        return label_coarse_to_fine(frame, lambda pixels: head(pixels).labels())

    def forward(
        self, frame: Tensor, slots: Tensor, progress: float = 1.0, colour: Tensor | float = 1.0
    ) -> Head:
        """Do what concerns the whole frame, and return what is left to do for any pixels.

        With `colour` at 0, slots are chosen from outlines alone.
        """
        colours, border = to_colours(frame), (_PATCH // 2,) * 4
        padded = F.pad(colours, border, mode="replicate")
        # Taking half of each filter's sum from its centre leans it towards local contrast.
        filters = 2 * self.patch.weight - F.pad(self.patch.weight.sum((2, 3), keepdim=True), border)
        with reduced_precision(frame.device):
            features = self.backbone(colours, colour)
            cell_votes = _outputs(self.vote, slots, as_rows(features))
            maps = [as_rows(self.context(features)), cell_votes]
            maps += [self.embedder.cell(as_rows(features))] if self.embedder else []
        cells, ends = torch.cat(maps, 2).float(), list(accumulate(m.shape[2] for m in maps[:2]))
        # Used from the start, colour could sort parts by their colour and not by what they are.
        strength = ramp(progress, self._affinity_from, self._affinity_from + 0.05)
        palette = self.affinity.slot_colours(colours, features, cell_votes) if strength else None

        def head(pixels: Tensor) -> Answers:
            near = interpolate_at(cells.unflatten(1, features.shape[2:]), pixels, frame.shape[1:3])
            context, votes, embedding = near.tensor_split(ends, 2)
            patches = patches_at(padded, pixels, _PATCH)
            with reduced_precision(frame.device):
                seen = F.linear(patches, as_rows(filters).flatten(1))
                hidden = self.hidden(seen.add_(context.to(seen.dtype)).relu_()).relu_()
                logits = votes + colour * _outputs(self.refine, slots, hidden)
                foreground = _GAIN * self.foreground(hidden)[..., 0].float()
            if palette is not None:
                own = patches.unflatten(2, (-1, 3))[:, :, _PATCH**2 // 2]
                logits = logits - strength * self.affinity(own, hidden, palette)
            if self.embedder:
                places = places_of(pixels, frame.shape[1:3]) / max(frame.shape[1:3])
                embedding = self.embedder(embedding, hidden, places)
            return Answers(foreground, logits, embedding)

        return head

    def copy_slot(self, source: int, target: int) -> None:
        for values in (*self.vote.parameters(), *self.refine.parameters()):
            values[target] = values[source]
        # Exact copies would get the same gradients for ever.
        weights = self.vote.weight[target]
        weights += 0.3 * weights.std() * torch.randn_like(weights)


class _ColourAffinity(nn.Module):
    """A penalty on pixels that differ in colour from the rest of a slot in the same image.

    It settles which of two overlapping parts a pixel is on. The network corrects both colours for
    blending, and decides pixel by pixel how far to trust the comparison.
    """

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.cell = _quiet(nn.Linear(features, 4))
        self.pixel = _quiet(nn.Linear(hidden, 4))
        self.sharpness = nn.Parameter(torch.ones(()))

    def slot_colours(self, colours: Tensor, features: Tensor, votes: Tensor) -> Tensor:
        with reduced_precision(colours.device):
            cell = self.cell(as_rows(features)).float()
        centres = F.interpolate(colours, features.shape[2:], mode="nearest-exact")
        weights = votes.float().mT.contiguous().softmax(1) * (_GAIN * cell[..., 3:].mT).sigmoid()
        return weights @ (as_rows(centres) + cell[..., :3]) / (weights.sum(2, keepdim=True) + 1e-3)

    def forward(self, own: Tensor, hidden: Tensor, slot_colours: Tensor) -> Tensor:
        with reduced_precision(own.device):
            pixel = self.pixel(hidden).float()
        own = own + pixel[..., :3]
        sizes = own.square().sum(2, keepdim=True) + slot_colours.square().sum(2)[:, None]
        distances = torch.baddbmm(sizes, own, slot_colours.mT, alpha=-2).clamp(min=0)
        trust = F.softplus(2 * pixel[..., 3:] + 1)
        return trust * (distances * (_GAIN * self.sharpness).exp() + 1).log()


class _Embedder(nn.Module):
    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.cell = _quiet(nn.Linear(features, _DIMENSIONS))
        self.pixel = _quiet(nn.Linear(hidden, _DIMENSIONS))

    def forward(self, near: Tensor, hidden: Tensor, places: Tensor) -> Tensor:
        with reduced_precision(hidden.device):
            own = self.pixel(hidden)
        return near + own + F.pad(places / _REACH, (0, _DIMENSIONS - 2))


def _outputs(layer: nn.Linear, wanted: Tensor, inputs: Tensor) -> Tensor:
    return F.linear(inputs, layer.weight[wanted], layer.bias[wanted])


def _quiet(layer: nn.Linear) -> nn.Linear:
    layer.weight.data.mul_(0.1)
    layer.bias.data.zero_()
    return layer
