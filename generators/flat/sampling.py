"""Deciding what each scene holds. Nothing here draws."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from psdbench.support.arrays import Array, Bools, Floats, Ints
from psdbench.trees import ROOT, outline

from ..draws import Draws
from .copies import Copy
from .description import CANVAS, CopiesBySplit, Description
from .kinematics import Poses, thrown_pieces

_TINT = 75  # How far a channel may stray from a pure colour, or the background from white.

type Poser = Callable[[Description, Draws, Ints, int, float], Poses]


class Items(NamedTuple):
    """The I things to draw in N scenes of T frames: one for each copy of each piece."""

    piece: Ints  # I
    label: Ints  # I
    shown: Bools  # N,I
    centre: Floats  # N,T,I,2
    axes: Floats  # N,T,I,2,2: from the outline's units to pixels
    motion: Floats  # N,T-1,I,2: of the centre
    variant: Floats  # N,I in [0, 1): which of a digit's images


class Surfaces(NamedTuple):
    """How the P pieces are painted. The background comes after them."""

    colour: Array  # N,P+1,3 uint8
    strength: Floats  # P+1: of the pattern over the colour
    pattern: Floats  # N,P+1,4 in [0, 1): which one, how fine, and where it starts


@dataclass(frozen=True)
class Scenes:
    items: Items
    surfaces: Surfaces
    camera: Floats  # N,T,2: how far the background has moved
    present: Bools  # N,K
    parents: Ints  # N,K
    local_motion: Floats  # N,T-1,K,2
    position: Floats  # N,T,K,2


def sample_scenes(
    description: Description, draws: Draws, frames: int, size: int, poser: Poser
) -> Scenes:
    pieces, parts, scale = description.parts, description.part_pieces, size / CANVAS
    item_piece = np.repeat(np.arange(len(pieces)), [piece.most_copies for piece in pieces])
    poses = poser(description, draws, item_piece, frames, scale)
    pan = description.camera * scale * draws.signed("camera", 1, 2)
    camera = pan * np.arange(frames)[:, None] + 0.0  # The sum turns -0 into 0.
    travel = poses.travel + camera[:, :, None]
    centre = poses.start[:, None] + travel

    present = _presence(description, draws)
    copies = _copies([piece.copies for piece in pieces], draws)
    copy_number = np.arange(len(item_piece)) - np.searchsorted(item_piece, item_piece)
    counted = copy_number < copies[:, item_piece]
    first_items = np.flatnonzero(copy_number == 0)
    position = np.add.reduceat(centre * counted[:, None, :, None], first_items, axis=2)
    position /= copies[:, None, :, None]

    in_scene = present[:, None, parts, None]
    held = present & ~thrown_pieces(description, draws)
    items = Items(
        piece=item_piece,
        label=np.array(description.labels)[item_piece],
        shown=counted & present[:, item_piece],
        centre=centre,
        axes=poses.axes,
        motion=np.diff(travel, axis=1).astype(np.float32),
        variant=draws.uniform("variant", len(item_piece)),
    )
    return Scenes(
        items=Items._make(map(np.ascontiguousarray, items)),  # Another layout would compile again.
        surfaces=_surfaces(description, draws),
        camera=camera,
        present=present[:, parts],
        parents=np.where(held[:, parts], description.parents, ROOT).astype(np.int8),
        local_motion=np.where(in_scene, np.diff(poses.own_travel, axis=1), 0).astype(np.float32),
        position=np.where(in_scene, position[:, :, parts], 0).astype(np.float32),
    )


def _presence(description: Description, draws: Draws) -> Bools:
    pieces, casts, parents = description.parts, description.casts, description.piece_parents
    present = draws.uniform("presence", len(pieces)) < [piece.presence for piece in pieces]
    if casts:
        members = np.array([[p.name in c.parts or bool(p.part_of) for p in pieces] for c in casts])
        bounds = np.cumsum([cast.share for cast in casts])
        present &= members[np.searchsorted(bounds / bounds[-1], draws.uniform("cast"), "right")]
    for index, piece in enumerate(pieces):
        if isinstance(piece, Copy) and piece.first:
            first = description.index(piece.first)
            count = _copies([piece.among] * len(pieces), draws)[:, first]
            present[:, index] &= present[:, first] & (piece.number < count)
    for index, _ in outline(parents):
        if parents[index] != ROOT:
            present[:, index] &= present[:, parents[index]]
    for index, label in enumerate(description.labels):
        if label:
            present[:, index] &= present[:, description.part_pieces[label - 1]]
    return present


def _copies(copies: list[CopiesBySplit], draws: Draws) -> Ints:
    bounds = [cast(dict[str, Any], each).get(draws.split, (1, 1)) for each in copies]
    fewest, most = np.array(bounds).T
    return fewest + (draws.uniform("copies", len(most)) * (most - fewest + 1)).astype(int)


def _surfaces(description: Description, draws: Draws) -> Surfaces:
    pieces = description.parts
    background = 255 - np.floor(draws.uniform("background", 1, 3) * (_TINT + 1))
    colour = np.concatenate([_colours(description, draws), background], 1).astype(np.uint8)
    for index, fixed in enumerate([*(piece.colour for piece in pieces), description.background]):
        if fixed:
            colour[:, index] = fixed
    strength = np.array([*(piece.texture for piece in pieces), description.background_texture])
    models = [*(description.index(p.looks_like or p.name) for p in pieces), len(pieces)]
    pattern = draws.uniform("pattern", len(models), 4)
    return Surfaces(colour.take(models, 1), strength[models], pattern.take(models, 1))


def _colours(description: Description, draws: Draws) -> Floats:
    count = len(description.parts)
    channels = draws.uniform("colour", count, 3)
    if description.palette == "dark":
        mean = (channels[..., :1] + channels[..., 1:2] + channels[..., 2:]) / 3
        return channels * 0.55 / np.maximum(mean, 0.55) * 0.85 * 255
    turns = np.cumsum([not isinstance(piece, Copy) for piece in description.parts]) - 1
    dealt = draws.uniform("deal", 3).argsort(axis=1)[:, turns % 3]
    tint = np.floor(channels * (_TINT + 1))
    return np.where(dealt[..., None] == np.arange(3), 255 - tint, tint)
