"""What `psd` sees in a frame, and how a kernel moves it.

B is the batch, D the dimensions and P the pixels. A kernel is ...,2,3: it takes a pixel's
(x, y, 1), in eighths of the frame's longer side, to its displacement.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from psdbench.methods.pixels import places_of

SIDE = 8.0


class Maps(NamedTuple):
    """Three feature maps a dimension: its mask, and that times x and y from its pivot."""

    masks: Tensor  # B,D,H,W
    pivots: Tensor  # B,D,2

    def centred(self, kernels: Tensor) -> Tensor:
        """B,D,2,3 kernels that act about the pivots, as ones that act about the frame's centre."""
        return kernels - F.pad(kernels[..., :2] @ self.pivots[..., None], (2, 0))

    def mixed(self, weights: Tensor) -> Maps:
        """With D,D weighted sums of the masks in their place."""
        masks = torch.bmm(weights.expand(len(self.masks), -1, -1), self.masks.flatten(2))
        return self._replace(masks=masks.view_as(self.masks))

    def flow(self, kernels: Tensor) -> Tensor:
        """B,2,H,W: the sum of every dimension's maps, convolved with its own kernel."""
        fields = self.centred(kernels).flatten(2).mT @ self.masks.flatten(2)
        flow = (fields.unflatten(1, (2, 3)) * places_in(self.masks)).sum(2)
        return flow.unflatten(2, self.masks.shape[2:])

    def motions(self, kernels: Tensor) -> Tensor:
        """B,D,2,H,W: the terms of that sum."""
        moves = self.centred(kernels) @ places_in(self.masks)
        return moves.unflatten(3, self.masks.shape[2:]) * self.masks[:, :, None]

    def doubt(self, kernels: Tensor) -> Tensor:
        """The variance of the flow, if each mask were the chance that a pixel is on its part."""
        masks, places = self.masks.flatten(2), places_in(self.masks)
        products = (places[:, None] * places).flatten(0, 1).T
        # m (1 − m) is 1/4 − (m − 1/2)², which takes one pass forwards and one backwards.
        sureness = F.mse_loss(masks, masks.new_full((), 0.5).expand_as(masks), reduction="none")
        moments = products.sum(0) / 4 - sureness @ products
        kernels = self.centred(kernels)
        return ((kernels.mT @ kernels).flatten(2) * moments).sum() / (2 * masks[:, 0].numel())


def places_in(images: Tensor) -> Tensor:
    """3,P: the (x, y, 1) of each pixel of ...,H,W images, from their centre."""
    size = torch.Size(images.shape[-2:])
    pixels = torch.arange(size.numel(), device=images.device)[None]
    places = places_of(pixels, size)[0].T.contiguous() * (SIDE / max(size))
    return F.pad(places, (0, 0, 0, 1), value=1)


def rigid_kernels(twists: Tensor) -> Tensor:
    """The kernels of ...,3 rigid motions: across, down and round."""
    across, down, turn = twists.unbind(-1)
    none = torch.zeros_like(turn)
    return torch.stack([none, -turn, across, turn, none, down], -1).unflatten(-1, (2, 3))
