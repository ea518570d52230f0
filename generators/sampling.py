"""Deciding what each scene holds. Nothing here draws."""

import math
import zlib
from dataclasses import dataclass

import numpy as np

from psdbench.arrays import Array, Bools, Floats, Ints
from psdbench.dataset import SPLITS
from psdbench.trees import ROOT, subtrees

from .description import CANVAS, Description

_TINT = 75  # How far a channel may stray from a pure colour, or the background from white.


@dataclass(frozen=True)
class Scenes:
    """N scenes of T frames with K parts, drawn as I items: a part has one item per copy."""

    background: Array  # N,3 uint8
    colour: Array  # N,K,3 uint8
    present: Bools  # N,K
    local_motion: Floats  # N,T-1,K,2
    motion: Floats  # N,T-1,K,2
    position: Floats  # N,T,K,2
    item_part: Ints  # I
    item_shown: Bools  # N,I
    item_centre: Floats  # N,T,I,2
    item_size: Floats  # N,I
    item_variant: Floats  # N,I in [0, 1): which of a digit's images


class _Draws:
    """Random numbers that depend on the seed, the split, their name and the sample alone.

    Each named quantity has a stream of its own, in which sample i starts at a known place.
    """

    def __init__(self, seed: int, split: str, indices: range) -> None:
        self._key, self._indices = (SPLITS.index(split), seed), indices

    def uniform(self, name: str, *shape: int) -> Floats:
        stream = np.random.PCG64([zlib.crc32(name.encode()), *self._key])
        stream.advance(self._indices.start * math.prod(shape))
        # NumPy keeps raw streams stable across versions, but not its distributions.
        return (stream.random_raw((len(self._indices), *shape)) >> 11) * 2.0**-53

    def signed(self, name: str, *shape: int) -> Floats:
        return 2 * self.uniform(name, *shape) - 1


def sample_scenes(
    description: Description, seed: int, split: str, indices: range, frames: int, size: int
) -> Scenes:
    draws = _Draws(seed, split, indices)
    parts, scale = description.parts, size / CANVAS
    item_part = np.repeat(np.arange(len(parts)), [part.most_copies for part in parts])

    own_travel = _own_travel(description, draws, frames) * scale
    travel = np.zeros_like(own_travel)
    for upper, lower in np.argwhere(subtrees(description.parents)):
        travel[:, :, lower] += own_travel[:, :, upper]
    centre = _starts(description, draws, item_part)[:, None] * scale + travel[:, :, item_part]

    present = _presence(description, draws)
    copies = _copies(description, draws, split)
    copy_number = np.arange(len(item_part)) - np.searchsorted(item_part, item_part)
    counted = copy_number < copies[:, item_part]
    first_items = np.flatnonzero(copy_number == 0)
    position = np.add.reduceat(centre * counted[:, None, :, None], first_items, axis=2)
    position /= copies[:, None, :, None]

    smallest, largest = np.array([part.size for part in parts])[item_part].T
    in_scene = present[:, None, :, None]
    return Scenes(
        background=(255 - np.floor(draws.uniform("background", 3) * (_TINT + 1))).astype(np.uint8),
        colour=_colours(description, draws),
        present=present,
        local_motion=np.where(in_scene, np.diff(own_travel, axis=1), 0).astype(np.float32),
        motion=np.diff(travel, axis=1).astype(np.float32),
        position=np.where(in_scene, position, 0).astype(np.float32),
        item_part=item_part,
        item_shown=counted & present[:, item_part],
        item_centre=np.ascontiguousarray(centre),
        item_size=(smallest + (largest - smallest) * draws.uniform("size", len(item_part))) * scale,
        item_variant=draws.uniform("variant", len(item_part)),
    )


def _own_travel(description: Description, draws: _Draws, frames: int) -> Floats:
    """N,T,K,2: how far each part is from where it started, relative to its parent."""
    speed = description.speed * draws.signed("speed", 1, len(description.parts))
    distance, reach = speed * np.arange(frames)[:, None], description.reach
    folded = np.abs((distance - reach) % (4 * reach) - 2 * reach) - reach
    along = np.where(np.abs(distance) <= reach, distance, folded)
    return along[..., None] * np.array([part.direction for part in description.parts], float)


def _starts(description: Description, draws: _Draws, item_part: Ints) -> Floats:
    starts = draws.signed("start", len(item_part), 2)
    for item, index in enumerate(item_part):
        part = description.parts[index]
        parent_item = np.searchsorted(item_part, description.parents[index])
        anchor = starts[:, parent_item] if part.anchor == "parent" else CANVAS / 2
        starts[:, item] = anchor + part.spread * starts[:, item]
    return starts


def _presence(description: Description, draws: _Draws) -> Bools:
    parts, casts = description.parts, description.casts
    present = draws.uniform("presence", len(parts)) < [part.presence for part in parts]
    if casts:
        members = np.array([[part.name in cast.parts for part in parts] for cast in casts])
        bounds = np.cumsum([cast.share for cast in casts])
        present &= members[np.searchsorted(bounds / bounds[-1], draws.uniform("cast"), "right")]
    for index, parent in enumerate(description.parents):
        if parent != ROOT:
            present[:, index] &= present[:, parent]
    return present


def _copies(description: Description, draws: _Draws, split: str) -> Ints:
    fewest, most = np.array([part.copies.get(split, (1, 1)) for part in description.parts]).T
    return fewest + (draws.uniform("copies", len(most)) * (most - fewest + 1)).astype(int)


def _colours(description: Description, draws: _Draws) -> Array:
    count = len(description.parts)
    channels = draws.uniform("colour", count, 3)
    if description.palette == "dark":
        mean = (channels[..., :1] + channels[..., 1:2] + channels[..., 2:]) / 3
        return (channels * 0.55 / np.maximum(mean, 0.55) * 0.85 * 255).astype(np.uint8)
    dealt = draws.uniform("deal", 3).argsort(axis=1)[:, np.arange(count) % 3]
    tint = np.floor(channels * (_TINT + 1))
    return np.where(dealt[..., None] == np.arange(3), 255 - tint, tint).astype(np.uint8)
