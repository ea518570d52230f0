"""The connected pieces of slots. Each has its own motion, so one slot can be six like legs.

B is the batch, K the slots, M the pieces, N the cells of a lattice and P any pixels. Piece k is
the largest of slot k, and the copies follow.
"""

import math
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from psdbench.methods.devices import adjugates
from psdbench.methods.grouping import border_lengths
from psdbench.scoring.prediction_files import MAX_SLOTS

from .motions import places_in_units

_PASSES = 7  # Each takes a name several times as far along a piece as the last.
_LEAST_AREA = 0.0016  # Of the image, for a copy.
_FREEDOM = 6.0
_LEAST_VARIANCE = 0.02


class Lattice(NamedTuple):
    """The middle pixels of the squares that tile an image."""

    cells: Tensor  # R,C
    step: int
    size: tuple[int, int]

    @classmethod
    def of(cls, size: tuple[int, int], most: int, device: torch.device) -> Lattice:
        """With at most `most` squares along a side."""
        step = min(math.ceil(max(size) / most), *size)
        pixels = torch.arange(math.prod(size), device=device).view(size)
        return cls(pixels[step // 2 :: step, step // 2 :: step], step, size)

    def pixels(self, batch: int) -> Tensor:
        return self.cells.flatten().expand(batch, -1)


class Ellipses(NamedTuple):
    """The mean and covariance of each of B,M weightings of pixels."""

    centres: Tensor  # B,M,2
    covariances: Tensor  # B,M,2,2

    @classmethod
    def of(cls, weights: Tensor, places: Tensor) -> Ellipses:
        moments = weights @ _products(places).mT
        moments = (moments / (moments[..., 8:] + 1e-6)).unflatten(2, (3, 3))
        centres, least = moments[..., :2, 2], _LEAST_VARIANCE * torch.eye(2, device=places.device)
        return cls(
            centres, moments[..., :2, :2] - centres[..., None] * centres[..., None, :] + least
        )

    def closeness(self, places: Tensor) -> Tensor:
        """B,M,P: the log density of Student's t."""
        adjugate, determinant = adjugates(self.covariances)
        inverse = (adjugate / determinant).unflatten(2, (2, 2))
        centring = F.pad(-self.centres[..., None], (2, 0)) + torch.eye(2, 3, device=places.device)
        squared = ((centring.mT @ inverse @ centring).flatten(2) @ _products(places)).clamp_(min=0)
        return ((_FREEDOM + 2) * torch.log1p(squared / _FREEDOM) + determinant.log()) / -2


def _products(places: Tensor) -> Tensor:
    return (places[:, :, None] * places[:, None]).flatten(1, 2)


class Pieces:
    """From B,N `labels` at a lattice. Only the slots that `may_repeat` (K) have copies."""

    def __init__(self, labels: Tensor, lattice: Lattice, may_repeat: Tensor, copies: int) -> None:
        self._labels, self._lattice, self._may_repeat = labels, lattice, may_repeat
        self._copies = min(copies, labels.shape[1], MAX_SLOTS - len(may_repeat))

    @cached_property
    def slots(self) -> Tensor:
        """B,M: whose piece each is."""
        own = torch.arange(len(self._may_repeat), device=self._labels.device)
        if not self._copies:
            return own.expand(len(self._labels), -1)
        copies = (self._labels.gather(1, self._found[1][:, len(own) :]) - 1).clamp(min=0)
        return torch.cat([own.expand(len(copies), -1), copies], 1)

    def split(self, shares: Tensor, places: Tensor) -> Tensor:
        """B,M,P shares of the pieces: a slot's B,K,P share goes to its nearest."""
        if not self._copies:
            return shares
        ellipses, exists = self._ellipses
        claims = ellipses.closeness(places).mul_(2).clamp_(min=-60).exp_() * exists
        members = F.one_hot(self.slots, shares.shape[1]).float()
        return (members @ shares) * (claims / (members @ (members.mT @ claims))) + 1e-9

    def borders(self) -> Tensor:
        """B,M,M: how many sides of cells two pieces share."""
        return border_lengths(
            self._found[0].unflatten(1, self._lattice.cells.shape), self.slots.shape[1]
        )

    @cached_property
    def _ellipses(self) -> tuple[Ellipses, Tensor]:
        labels, count = self._found[0], self.slots.shape[1]
        masks = torch.zeros(len(labels), count + 1, labels.shape[1], device=labels.device)
        masks = masks.scatter_(1, labels[:, None], 1)[:, 1:]
        exists = masks.amax(2, keepdim=True)
        exists[:, : len(self._may_repeat)] = 1
        return Ellipses.of(
            masks, places_in_units(self._lattice.pixels(1), self._lattice.size)
        ), exists

    @cached_property
    def _found(self) -> tuple[Tensor, Tensor]:
        """B,N: each cell's piece + 1, or 0. B,M: a cell of each piece."""
        labels, names = (
            self._labels,
            connected(self._labels.unflatten(1, self._lattice.cells.shape)),
        )
        (batch, count), cells = labels.shape, torch.arange(labels.shape[1], device=labels.device)
        areas = torch.zeros_like(labels).scatter_add_(1, names, (labels > 0).long())
        largest = labels.new_zeros(batch, len(self._may_repeat) + 1)
        largest = largest.scatter_reduce_(1, labels, areas * count + cells, "amax")[:, 1:]
        first = torch.where(largest >= count, largest % count, count)
        eligible = F.pad(self._may_repeat, (1, 0))[labels] & (areas >= _LEAST_AREA * count)
        others = F.pad(areas * eligible, (0, 1)).scatter_(1, first, 0).topk(self._copies)
        heads = torch.cat([first, others.indices.where(others.values > 0, count)], 1)
        numbers = torch.arange(1, heads.shape[1] + 1, device=labels.device).expand(batch, -1)
        pieces = labels.new_zeros(batch, count + 1).scatter_(1, heads, numbers)
        return pieces.gather(1, names), heads.clamp(max=count - 1)


def connected(labels: Tensor) -> Tensor:
    """B,N: for each of B,R,C cells, the last that it can reach over cells with its own label.

    Corners connect. The number of passes is fixed, so that a GPU never has to wait.
    """
    flat, (batch, rows, columns) = labels.flatten(1), labels.shape
    cells = torch.arange(rows * columns, device=labels.device)
    around = F.pad(cells.view(1, 1, rows, columns).float(), (1,) * 4, mode="replicate")
    around = F.unfold(around, 3)[0].long()
    links = around.where(flat[:, around] == flat[:, None], cells).flatten(1)
    names = cells.expand(batch, -1)
    for _ in range(_PASSES):
        best = names.gather(1, links).view(batch, 9, -1).amax(1)
        names = best.scatter_reduce(1, names, best, "amax")
        names = names.gather(1, names)
        names = names.gather(1, names)
    return names
