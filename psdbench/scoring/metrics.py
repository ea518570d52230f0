"""Scores as pure functions of pixel counts.

A table of counts has a row per true label (background first) and a column per slot. Leading
axes hold one table per image. docs/scores.md defines each score.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from psdbench.support.arrays import Array, Bools, Floats, Ints
from psdbench.trees import look_up, nearest_ancestors

UNMATCHED = -1


def ratio(part: Ints | Floats, whole: Ints | Floats, if_empty: float = 0.0) -> Floats:
    result = np.full(np.broadcast_shapes(np.shape(part), np.shape(whole)), if_empty)
    return np.divide(part, whole, out=result, where=whole != 0)


def adjusted_rand_index(counts: Ints) -> Floats:
    """Agreement of the two partitions behind each table: 1 if they are equal, 0 by chance.

    >>> float(adjusted_rand_index(np.array([[0, 2], [2, 0]])))
    1.0
    >>> round(float(adjusted_rand_index(np.array([[2, 0, 0], [0, 1, 1]]))), 3)
    0.571
    """

    def pairs(sizes: Ints) -> Ints:
        twice: Ints = np.einsum("...i,...i", sizes, sizes - 1, dtype=np.int64)
        return twice // 2

    # Pair counts are exact in 64 bits; their products need floating point.
    in_both = pairs(counts.reshape(*counts.shape[:-2], -1))
    in_truth, in_prediction = pairs(counts.sum(-1)), pairs(counts.sum(-2))
    total = pairs(counts.sum((-2, -1))[..., None])
    missed, invented = (in_truth - in_both).astype(float), (in_prediction - in_both).astype(float)
    in_neither = (total - in_truth - in_prediction + in_both).astype(float)
    return ratio(
        2 * (in_both * in_neither - missed * invented),
        in_truth * (missed + in_neither) + in_prediction * (invented + in_neither),
        if_empty=1.0,
    )


def foreground_ari(counts: Ints) -> Floats:
    """The index on the true foreground; NaN with under two parts, where it says nothing."""
    parts = counts[:, 1:]
    return np.where(parts.any(2).sum(1) > 1, adjusted_rand_index(parts), np.nan)


def pairwise_iou(counts: Ints, part_areas: Ints) -> Floats:
    """The IoU of every part with every slot.

    >>> pairwise_iou(np.array([[0, 2], [4, 2]]), np.array([8])).tolist()
    [[0.5, 0.2]]
    """
    shared = counts[..., 1:, :]
    return ratio(shared, part_areas[..., None] + counts.sum(-2, keepdims=True) - shared)


def match(counts: Ints, part_areas: Ints, starts: Ints) -> Ints:
    """In each table, the slot of each part: one to one, with the greatest sum of IoUs.

    A part takes no slot that it does not touch. `starts` holds each slot's first pixel.

    >>> counts = np.array([[[0, 0], [1, 5], [4, 0], [0, 0]]])
    >>> match(counts, np.array([[6, 4, 0]]), np.array([[0, 1]])).tolist()
    [[1, 0, -1]]
    """
    # Ties must not depend on how slots are numbered, so put them in order of content first.
    order = np.lexsort([starts, *np.moveaxis(counts, 1, 0)])
    ious = np.take_along_axis(pairwise_iou(counts, part_areas), order[:, None], axis=2)
    places = np.full(part_areas.shape, UNMATCHED)
    for image, iou in enumerate(ious):
        parts, columns = linear_sum_assignment(iou, maximize=True)
        places[image, parts] = columns
    touched = np.take_along_axis(ious, places[..., None], 2)[..., 0] > 0
    return look_up(order, np.where(touched, places, UNMATCHED))


def shared_with_slots(counts: Ints, slots: Ints) -> Ints:
    """N,K: each part's intersection with its own slot; 0 if it has none."""
    shared: Ints = np.take_along_axis(counts[:, 1:], slots[..., None], axis=-1)[..., 0]
    return shared * (slots != UNMATCHED)


def of_slots(areas: Ints, slots: Ints) -> Ints:
    """N,K: the area of each part's slot; 0 if it has none."""
    return np.maximum(look_up(areas, slots), 0)


def parts_of_slots(slots: Ints, width: int) -> Ints:
    """N,S: the part that each slot was matched to, or -1."""
    parts = np.full((len(slots), width + 1), UNMATCHED)
    np.put_along_axis(parts, slots, np.arange(slots.shape[1]), 1)
    return parts[:, :-1]


def parents_among_parts(slot_parents: Ints, slots: Ints) -> Ints:
    """Each part's predicted parent: its slot's nearest ancestor that was matched to a part.

    >>> parents_among_parts(np.array([[-1, 0, 1]]), np.array([[2, 0]])).tolist()
    [[1, -1]]
    """
    parts = parts_of_slots(slots, slot_parents.shape[-1])
    return look_up(parts, look_up(nearest_ancestors(slot_parents, parts != UNMATCHED), slots))


def f1(right: float, true: int, predicted: int) -> float | None:
    """The F1 score, from the numbers of things; None if there was nothing to find.

    >>> f1(1, 2, 2)
    0.5
    """
    return float(2 * right / (true + predicted)) if true else None


def mean_of_known(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else None


def image_means(values: Floats | Bools, counted: Bools) -> Floats:
    """The mean of each image's counted values; NaN if it has none."""
    return ratio((values * counted).sum(-1), counted.sum(-1), np.nan)


def mean_over_images(values: Floats | Bools, counted: Bools) -> float | None:
    return mean_of_known(image_means(values, counted))


type Terms = tuple[Array, Array]
"""What each of N images adds above and below the line of a ratio of sums: N,R for R ratios."""


def terms_of_mean(values: Floats) -> Terms:
    """A mean of the known values is such a ratio."""
    return np.nan_to_num(values), ~np.isnan(values)


def standard_error(terms: Terms) -> float | None:
    """Of the mean of the ratios, over draws of the images, by the delta method.

    >>> standard_error(terms_of_mean(np.array([0.0, 1.0])))
    0.5
    """
    if (count := len(terms[1])) < 2 or not terms[1].any():
        return None
    above, below = (each.reshape(count, -1) for each in terms)
    totals = below.sum(0)
    pulls = ratio(above - below * ratio(above.sum(0), totals), totals).sum(1)
    return float(np.sqrt(pulls @ pulls * count / (count - 1)) / np.count_nonzero(totals))
