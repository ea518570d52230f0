"""Counting pixels: the one pass over the images, after which scoring works on small tables."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array, Ints
from .trees import subtrees


@dataclass(frozen=True)
class Counts:
    """For N images, the pixels that each true label (background first) shares with each slot."""

    exclusive: Ints
    """N,K+1,S+1, with every pixel in one slot or in the background, which comes first."""
    slots: Ints
    """N,K+1,S, with slots as they were given, overlaps included."""
    subtrees: Ints | None
    """N,K+1,S, with each slot joined to its descendants, if there is a tree."""

    @property
    def part_areas(self) -> Ints:
        return self.exclusive[:, 1:].sum(2)

    @classmethod
    def join(cls, blocks: "list[Counts]") -> "Counts":
        def joined(tables: list[Ints]) -> Ints:
            # Without a tree, each block is only as wide as the slots that it uses.
            width = max(table.shape[2] for table in tables)
            return np.concatenate(
                [np.pad(table, ((0, 0), (0, 0), (0, width - table.shape[2]))) for table in tables]
            )

        with_trees = [block.subtrees for block in blocks if block.subtrees is not None]
        return cls(
            exclusive=joined([block.exclusive for block in blocks]),
            slots=joined([block.slots for block in blocks]),
            subtrees=joined(with_trees) if with_trees else None,
        )


def count_labels(truth: Array, parts: int, labels: Array, parents: Ints | None) -> Counts:
    slots = max(1, int(labels.max())) if parents is None else parents.shape[-1]
    exclusive = _cross_tabulate(truth, parts + 1, labels, slots + 1)
    own = exclusive[..., 1:]
    return Counts(exclusive, own, None if parents is None else own @ subtrees(parents).mT)


def count_masks(truth: Array, parts: int, masks: Array, parents: Ints | None) -> Counts:
    """Count masks that may overlap. Where one slot per pixel is needed, the smallest mask wins."""
    count, slots = masks.shape[:2]
    truth, masks = truth.reshape(count, -1), masks.reshape(count, slots, -1)
    own = _tabulate_masks(truth, parts + 1, masks)
    labels = np.zeros(truth.shape, np.uint8)
    # Equal areas are ordered by content, so that the slots' numbers decide nothing.
    by_area = np.lexsort([*np.moveaxis(own, 1, 0), -own.sum(1)]).astype(np.uint8)
    for slot in by_area.T:
        np.copyto(labels, slot[:, None] + 1, where=masks[np.arange(count), slot])
    exclusive = _cross_tabulate(truth, parts + 1, labels, slots + 1)
    if parents is None:
        return Counts(exclusive, own, None)
    below = np.broadcast_to(subtrees(parents), (count, slots, slots))
    joined = np.zeros_like(masks)
    for upper, lower in np.argwhere(below.any(0)):
        joined[:, upper] |= masks[:, lower] & below[:, upper, lower, None]
    return Counts(exclusive, own, _tabulate_masks(truth, parts + 1, joined))


def _cross_tabulate(truth: Array, rows: int, labels: Array, columns: int) -> Ints:
    cells = (truth.astype(np.uint16) * columns + labels).reshape(len(truth), -1)
    tables = [np.bincount(image, minlength=rows * columns) for image in cells]
    return np.array(tables, np.int32).reshape(-1, rows, columns)


def _tabulate_masks(truth: Array, rows: int, masks: Array) -> Ints:
    count, slots, pixels = masks.shape
    mask, pixel = np.divmod(np.flatnonzero(masks), pixels)
    cells = np.bincount(mask * rows + truth[mask // slots, pixel], minlength=count * slots * rows)
    return cells.astype(np.int32).reshape(count, slots, rows).mT
