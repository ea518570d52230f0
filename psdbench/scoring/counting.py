"""Counting pixels: the one pass over the images, after which scoring works on small tables."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from psdbench.support.arrays import Array, Bools, Ints
from psdbench.trees import subtrees

NOWHERE = np.iinfo(np.int32).max
"""Where an empty slot starts."""


@dataclass(frozen=True)
class Counts:
    """For N images, the pixels that each true label (background first) shares with each slot."""

    exclusive: Ints
    """N,K+1,S+1, with every pixel in one slot or in the background, which comes first."""
    starts: Ints
    """N,S: each exclusive slot's first pixel in reading order. It settles ties."""
    overlapping: Ints | None = None
    """N,K+1,S, for masks as they were given."""
    joined: Ints | None = None
    """The same, with each mask joined to its descendants."""

    @cached_property
    def part_areas(self) -> Ints:
        return self.exclusive[:, 1:].sum(2)

    @property
    def separate(self) -> Ints:
        """N,K+1,S, with every pixel in one slot at most."""
        return self.exclusive[..., 1:]

    @property
    def given(self) -> Ints:
        """N,K+1,S, with slots as they were given."""
        return self.separate if self.overlapping is None else self.overlapping

    def subtrees(self, parents: Ints) -> Ints:
        """N,K+1,S, with each slot joined to its descendants."""
        if self.joined is not None:
            return self.joined
        return product(self.separate, subtrees(parents).mT)

    def widened(self, slots: int) -> Counts:
        """With empty slots added. Labels without a tree are only as wide as the slots they use."""
        if not (more := slots - self.starts.shape[1]):
            return self
        return Counts(
            np.pad(self.exclusive, ((0, 0), (0, 0), (0, more))),
            np.pad(self.starts, ((0, 0), (0, more)), constant_values=NOWHERE),
        )


def product(first: Ints | Bools, second: Ints | Bools) -> Ints:
    """The matrix product, by way of floats: NumPy has no fast one for integers."""
    return np.matmul(first.astype(float), second.astype(float)).astype(np.int32)


def count_labels(truth: Array, parts: int, labels: Array, slots: int | None = None) -> Counts:
    """Count N,H,W labels, or N,T,H,W labels as if each clip were one image."""
    runs = _Runs(truth, parts, labels[:, None])
    return runs.count(runs.values[:, 0], slots or max(1, int(runs.values.max())))


def count_masks(
    truth: Array, parts: int, masks: Array, parents: Ints | None
) -> tuple[Counts, Array]:
    """Count masks that may overlap, and make N,H,W labels of them.

    A pixel goes to the smallest mask that covers it, and to none if two are equally small.
    """
    count, slots = masks.shape[:2]
    runs = _Runs(truth, parts, masks)
    run, slot = np.nonzero(runs.values)
    overlapping = runs.tabulate(slot, slots, run)
    mask = runs.image[run] * slots + slot
    areas = np.bincount(mask, runs.lengths[run]).astype(int)[mask]
    least = np.full(len(runs.image), truth[0].size)
    np.minimum.at(least, run, areas)
    smallest = areas == least[run]
    wins = smallest & (np.bincount(run[smallest])[run] == 1)
    labels = np.zeros(len(runs.image), np.uint8)
    labels[run[wins]] = slot[wins] + 1
    joined = None
    if parents is not None:
        # Each run's covering masks and their ancestors, as the bits of one number.
        bits = np.uint64(1) << np.arange(slots, dtype=np.uint64)
        lineages = np.broadcast_to(bits @ subtrees(parents), (count, slots))
        covering = np.zeros(len(runs.image), np.uint64)
        np.bitwise_or.at(covering, run, lineages[runs.image[run], slot])
        run, slot = np.nonzero(covering[:, None] & bits)
        joined = runs.tabulate(slot, slots, run)
    counts = replace(runs.count(labels, slots), overlapping=overlapping, joined=joined)
    return counts, np.repeat(labels, runs.lengths).reshape(truth.shape)


def exclusive_labels(masks: Bools) -> Array:
    """N,H,W labels of N,S,H,W masks, by the rule of `count_masks`."""
    return count_masks(np.zeros_like(masks[:, 0], np.uint8), 0, masks, None)[1]


class _Runs:
    """The R stretches of pixels in which neither the truth nor any of N,C,H,W maps changes.

    They are far fewer than the pixels. `values` holds the maps' values on them, as R,C.
    """

    def __init__(self, truth: Array, parts: int, maps: Array) -> None:
        truth, maps = truth.reshape(len(truth), -1), maps.reshape(*maps.shape[:2], -1)
        starts = np.ones(truth.shape, bool)
        np.not_equal(truth[:, 1:], truth[:, :-1], out=starts[:, 1:])
        for each in maps.swapaxes(0, 1):
            starts[:, 1:] |= each[:, 1:] != each[:, :-1]
        first = np.flatnonzero(starts)
        self.image, self._pixel = np.divmod(first, truth.shape[1])
        self.values = maps[self.image, :, self._pixel]
        self.lengths = np.diff(first, append=truth.size)
        known = (true := truth.take(first)) <= parts  # Above them is only `dataset.IGNORED`.
        self._weights = self.lengths * known.astype(float)
        self._rows = self.image * (parts + 1) + true * known
        self._shape = len(truth), parts + 1

    def tabulate(self, columns: Ints, width: int, runs: Ints | slice = slice(None)) -> Ints:
        """N,K+1,`width` counts of pixels, given the column of each of the `runs`."""
        shape = (*self._shape, width)
        cells = self._rows[runs] * width + columns
        counts = np.bincount(cells, self._weights[runs], math.prod(shape))
        return counts.astype(np.int32).reshape(shape)

    def count(self, labels: Ints, slots: int) -> Counts:
        """The counts, given each run's label."""
        starts = np.full((self._shape[0], slots + 1), NOWHERE, int)
        np.minimum.at(starts.ravel(), self.image * (slots + 1) + labels, self._pixel)
        return Counts(self.tabulate(labels, slots + 1), starts[:, 1:])
