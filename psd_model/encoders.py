"""The encoders of the default recipe. docs/psd.md says why they differ from the paper's.

B is the batch, D the dimensions and F the numbers of z that each has.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.methods.devices import reduced_precision
from psdbench.methods.networks import Backbone, to_colours

from .maps import Maps, places_in

_PIVOT_GAIN = 3.0
_NUDGE = 0.5  # An exact copy of a mask could not tell two like children apart.


class ImageEncoder(nn.Module):
    """Frame → for each dimension a soft mask, at half the frame's size, and a pivot."""

    def __init__(self, dimensions: int, width: int) -> None:
        super().__init__()
        self.backbone = Backbone(width)
        # One filter for each of the 2×2 mask pixels under a feature; they start equal.
        filters = torch.randn(dimensions, 1, width) * (3 * width) ** -0.5
        self.filters = nn.Parameter(filters.repeat(1, 4, 1))
        self.bias = nn.Parameter(torch.full((dimensions, 4), -2.0))
        self.pivot_filters = nn.Parameter(torch.zeros(dimensions, width))

    def forward(self, frame: Tensor, colour: float = 1.0) -> Maps:
        with reduced_precision(frame.device):
            features = self.backbone(to_colours(frame), colour)
            filters = self.filters.flatten(0, 1)[..., None, None]
            logits = F.conv2d(features, filters, self.bias.flatten())
            votes = F.conv2d(features, self.pivot_filters[..., None, None])
        # Without the floor, products of masks become denormal numbers, which processors crawl on.
        masks = F.pixel_shuffle(logits.contiguous(), 2).clamp(min=-15).float().sigmoid()
        # A pivot starts in the middle of its mask.
        votes = (masks.detach()[..., ::2, ::2] + 1e-3).log() + _PIVOT_GAIN * votes.float()
        return Maps(masks, votes.flatten(2).softmax(2) @ places_in(votes)[:2].T)

    def copy_faintly(self, sources: Tensor, targets: Tensor) -> None:
        filters = self.filters[sources] / 2
        self.filters[targets] = filters + _NUDGE * filters.abs() * torch.randn_like(filters[:, :1])
        self.bias[targets] = self.bias[sources] / 2 - 1
        self.pivot_filters[targets] = 0


@torch.no_grad()  # The loss is at its least there, so no gradient would come back.
def encode_motion(flow: Tensor, maps: Maps, modes: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
    """The B,D,F mean and log-variance of z that would be best if all masks moved rigidly.

    `modes` is D,F,3: how each number of z moves its mask across, down and round its pivot.
    """
    (x, y, _), (across, down) = places_in(flow), flow.flatten(2).unbind(1)
    noise = beta * len(x)  # The flow's variance that makes the loss an exact ELBO.
    pooled = maps.masks.flatten(2) @ torch.stack([across, down, x * down - y * across], 1).mT
    right, below = maps.pivots.unbind(2)
    levers = torch.stack([below, -right, torch.zeros_like(right)], 2)
    modes = modes + modes[..., 2:] * levers[:, :, None]  # Now they turn about the centre.

    evidence = (modes @ pooled[..., None]).flatten(1) / noise
    prior = torch.eye(evidence.shape[1], device=flow.device)
    precision = torch.einsum("bifr,bikrs,bkgs->bifkg", modes, _overlaps(maps.masks), modes)
    precision = prior + precision.reshape(-1, *prior.shape) / noise
    mean = torch.linalg.solve_ex(precision, evidence).result.view(modes.shape[:3])
    return mean, -precision.diagonal(dim1=1, dim2=2).log().view_as(mean)


def _overlaps(masks: Tensor) -> Tensor:
    """B,D,D,3,3: the products of the flows that two masks' rigid motions cause."""
    x, y, _ = places_in(masks).view(3, *masks.shape[2:])
    rows, columns = masks.transpose(1, 2).contiguous(), masks.permute(0, 3, 1, 2).contiguous()
    powers = torch.arange(3, device=masks.device)
    area, by_y, by_yy = torch.einsum("bhik,hn->nbik", rows @ rows.mT, y[:, :1] ** powers)
    _, by_x, by_xx = torch.einsum("bwik,wn->nbik", columns @ columns.mT, x[:1].T ** powers)
    none = torch.zeros_like(area)
    entries = [area, none, -by_y, none, area, by_x, -by_y, by_x, by_xx + by_yy]
    return torch.stack(entries, 3).unflatten(3, (3, 3))
