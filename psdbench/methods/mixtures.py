"""What the methods share that explain an image as a mixture of slots.

B is the batch, K the slots and C the channels. Images are laid out ...,H,W,C.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.scoring.prediction_files import MAX_SLOTS
from psdbench.settings import Settings, setting

from .batches import Batch
from .devices import whole_number
from .method import Method
from .pixels import usual_value

_ALIKE = 0.4  # Colours within this many deviations count as one.
_COLOURS_A_SIDE = 12
_LEVELS = 16  # Of each channel, in a frame's histograms of colours.
_ROUNDS = 5


@dataclass(frozen=True)
class MixtureSettings(Settings):
    slots: int = setting(0, "slots; 0 for one more than there are parts", low=0, high=MAX_SLOTS)
    resolution: int = setting(32, "side to which images are shrunk", low=16, high=256)


class MixtureMethod[S: MixtureSettings](Method[S]):
    """All slots share their weights, so a slot means nothing beyond one image."""

    matching = "image"
    revision = 2
    trains_as = (1,)

    def __init__(self, settings: S, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        self.slots = nn.Buffer(torch.tensor(settings.slots))

    def count_slots(self, batch: Batch) -> int:
        if not whole_number(self.slots):
            self.slots.copy_((batch["part_count"] + 1).clamp(max=MAX_SLOTS))
        return whole_number(self.slots)

    def shrink(self, images: Tensor) -> Tensor:
        maps = images.float().flatten(0, -4).permute(0, 3, 1, 2)
        small = F.adaptive_avg_pool2d(maps, self.settings.resolution)
        return small.permute(0, 2, 3, 1).unflatten(0, images.shape[:-3])


def centred(images: Tensor) -> Tensor:
    """Each image's difference from its median: these methods were made for a black background."""
    images = images.float()
    return images - usual_value(images)[..., None, None, :]


def label_pixels(image: Tensor, means: Tensor, log_weights: Tensor, deviation: float) -> Tensor:
    """Each pixel's likeliest slot + 1, or 0 for background.

    The slots' B,K,h,w,C means and B,K,h,w weights are enlarged to the image's own size.
    """
    batch, slots = means.shape[:2]
    # -|x - mean|² / 2 is linear in these, up to a term that all slots share.
    offsets = log_weights * deviation**2 - means.square().sum(4) / 2
    maps = torch.cat([means, offsets[..., None]], 4).permute(0, 4, 1, 2, 3)
    maps = F.interpolate(maps.flatten(1, 2).contiguous(), image.shape[1:3], mode="bilinear")
    *channels, fit = maps.view(batch, -1, slots, *image.shape[1:3]).unbind(1)
    for mean, values in zip(channels, image.movedim(3, 0).contiguous(), strict=True):
        fit.addcmul_(mean, values[:, None])
    best, slot = fit.max(1)
    background = _fit_of_background(image, tolerance := _ALIKE * deviation)
    squared = image.square().sum(3) - 2 * background
    # A pixel may be a blend if it is less than half as far from the background as a neighbour is.
    is_blend = (4 * squared < _over_neighbours(torch.maximum, squared)) & (background > best)
    return (slot + 1) * ((squared > tolerance**2) & ~is_blend)


def _fit_of_background(image: Tensor, tolerance: float) -> Tensor:
    """B,H,W: x·c - |c|² / 2, for the background colour c that is nearest to each pixel x.

    Background colours are those that three sides of the image show. A part in a corner is on two.
    """
    sides = [image[:, 0], image[:, -1], image[:, :, 0], image[:, :, -1]]
    colours = torch.cat([side[:, :: -(-side.shape[1] // _COLOURS_A_SIDE)] for side in sides], 1)
    seen = torch.stack([torch.cdist(colours, side).amin(2) <= tolerance for side in sides]).sum(0)
    usual = seen >= seen.amax(1, keepdim=True).clamp(max=3)
    offsets = torch.where(usual, -colours.square().sum(2) / 2, -torch.inf)
    fit = torch.baddbmm(offsets[..., None], colours, image.flatten(1, 2).mT)
    return fit.amax(1).view(image.shape[:3])


def trim(rough: Tensor, frame: Tensor) -> Tensor:
    """The pixels of a B,H,W mask whose colours are likelier inside it than outside, by turns.

    A mask that was enlarged from a coarse grid takes in much background around a thin limb.
    """
    red, green, blue = (frame // (256 // _LEVELS)).long().unbind(3)
    colours, mask = ((red * _LEVELS + green) * _LEVELS + blue).flatten(1), rough

    def count(pixels: Tensor) -> Tensor:
        empty = torch.zeros(len(frame), _LEVELS**3, device=frame.device)
        return empty.scatter_add_(1, colours, pixels.flatten(1).float())

    everywhere = count(torch.ones_like(rough))
    for _ in range(_ROUNDS):
        inside = count(mask)
        own, other = (F.normalize(counts, p=1) for counts in (inside, everywhere - inside))
        votes = ((own - other) / (own + other)).gather(1, colours).view(rough.shape)
        mask = rough & (_over_neighbours(torch.add, votes) > 0)
    return mask


def _over_neighbours(combine: Callable[[Tensor, Tensor], Tensor], values: Tensor) -> Tensor:
    """Each of B,H,W values combined with the eight around it. Beyond the image are zeros."""
    padded = F.pad(values, (1, 1, 1, 1))
    rows = reduce(combine, (padded[:, :-2], padded[:, 1:-1], padded[:, 2:]))
    return reduce(combine, (rows[..., :-2], rows[..., 1:-1], rows[..., 2:]))
