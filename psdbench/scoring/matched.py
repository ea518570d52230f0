"""The scores that match slots to named parts: IoUs, and the tree among the parts."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from psdbench.data.dataset import DatasetInfo, Split
from psdbench.data.truth import tree_varies
from psdbench.support.arrays import Bools, Floats, Ints
from psdbench.trees import ancestors, nearest_ancestors, subtrees

from . import metrics
from .counting import NOWHERE, Counts, product
from .metrics import UNMATCHED, Terms, mean_of_known, mean_over_images, ratio
from .schema import Scores

FOUND_IOU = 0.2
SEPARATION = 2
"""A found part's slot holds this many times as great a share of it as of the other parts."""


class Matches(NamedTuple):
    """The slot of each part: a row per image, or one row for all."""

    given: Ints
    separate: Ints
    """Once overlapping masks are made exclusive. Trees go by these: overlaps separate nothing."""


def match_images(counts: Counts) -> Matches:
    separate = metrics.match(counts.separate, counts.part_areas, counts.starts)
    if counts.overlapping is None:
        return Matches(separate, separate)
    return Matches(metrics.match(counts.overlapping, counts.part_areas, counts.starts), separate)


def match_split(blocks: Sequence[Counts]) -> Matches:
    """Match once, as if all images were one."""
    starts = np.concatenate([block.starts for block in blocks])
    image = np.where(starts == NOWHERE, len(starts), np.arange(len(starts))[:, None]).min(0)
    first = image * (NOWHERE + 1) + starts[image % len(starts), np.arange(len(image))]
    exclusive = np.sum([block.exclusive.sum(0) for block in blocks], 0)[None]
    if blocks[0].overlapping is None:
        return match_images(Counts(exclusive, first[None]))
    overlapping = np.sum([block.given.sum(0) for block in blocks], 0)[None]
    return match_images(Counts(exclusive, first[None], overlapping))


@dataclass(frozen=True)
class Overlaps:
    """How each part of each image lies to its slot. All are N,K."""

    area: Ints
    shared: Ints
    union: Ints
    best_iou: Floats
    """With any slot."""
    slot: Ints
    """This and the next three are of exclusive masks."""
    kept: Ints
    """The part's pixels in its slot."""
    taken: Ints
    """Other parts' pixels in it."""
    slot_area: Ints

    @classmethod
    def of(cls, counts: Counts, matches: Matches) -> Overlaps:
        area = counts.part_areas
        given, slot = (np.broadcast_to(each, area.shape) for each in matches)
        shared = metrics.shared_with_slots(counts.given, given)
        kept = metrics.shared_with_slots(counts.separate, slot)
        on_parts = counts.separate[:, 1:].sum(1)
        return cls(
            area=area,
            shared=shared,
            union=area + metrics.of_slots(counts.given.sum(1), given) - shared,
            best_iou=metrics.pairwise_iou(counts.given, area).max(2),
            slot=slot,
            kept=kept,
            taken=metrics.of_slots(on_parts, slot) - kept,
            slot_area=metrics.of_slots(on_parts + counts.separate[:, 0], slot),
        )

    @classmethod
    def join(cls, blocks: Sequence[Overlaps]) -> Overlaps:
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(block, name) for block in blocks]) for name in names))

    def found(self) -> Bools:
        """N,K: the part has a slot, and over the split its slots set it apart from the others."""
        matched, kept = self.slot != UNMATCHED, self.kept.sum(0)
        others = self.area.sum(1, keepdims=True) - self.area
        own_share = ratio(kept, (self.area * matched).sum(0))
        others_share = ratio(self.taken.sum(0), (others * matched).sum(0))
        iou = ratio(kept, (self.area + self.slot_area).sum(0) - kept)
        return matched & (iou >= FOUND_IOU) & (own_share > SEPARATION * others_share)


def add_mask_scores(scores: Scores, overlaps: Overlaps, info: DatasetInfo) -> dict[str, Terms]:
    """Returns the terms of the scores, for their standard errors."""
    visible = overlaps.area > 0
    iou = np.where(visible.any(0), ratio(overlaps.shared.sum(0), overlaps.union.sum(0)), np.nan)
    scores["iou"], scores["mean_iou"] = by_name(iou, info), mean_of_known(iou)
    scores["image_iou"] = mean_over_images(ratio(overlaps.shared, overlaps.union), visible)
    best = metrics.image_means(overlaps.best_iou, visible)
    scores["mean_best_overlap"] = mean_of_known(best)
    return {
        "mean_iou": (overlaps.shared, overlaps.union * visible.any(0)),
        "mean_best_overlap": metrics.terms_of_mean(best),
    }


def by_name(values: Floats, info: DatasetInfo) -> dict[str, float | None] | None:
    if info.interchangeable:
        return None
    known = [None if np.isnan(value) else value for value in values.tolist()]
    return dict(zip(info.part_names, known, strict=True))


def subtree_overlaps(counts: Counts, matches: Matches, parents: Ints, true_parents: Ints) -> Ints:
    """2,K: the intersection and union of each part's subtree and its slot's, over the images."""
    slots = np.broadcast_to(matches.separate, true_parents.shape)
    below, joined = subtrees(true_parents), counts.subtrees(parents)
    own = np.take_along_axis(joined, slots[:, None], 2).mT * (slots != UNMATCHED)[..., None]
    shared = (own[..., 1:] * below).sum(2)
    union = product(below, counts.part_areas[..., None])[..., 0] + own.sum(2) - shared
    return np.stack([shared.sum(0), union.sum(0)])


class Trees(NamedTuple):
    """The predicted and the true tree among the parts that count. All are N,K."""

    parents: Ints
    true_parents: Ints
    counted: Bools
    found: Bools

    @classmethod
    def of(
        cls,
        parents: Ints,
        true: Ints,
        overlaps: Overlaps | None,
        truth: Split,
        matching: str | None,
    ) -> Trees:
        """For the split's first N samples, or in one row if nothing varies among them.

        Without `overlaps`, the slots are the true parts.
        """
        counted = overlaps.area > 0 if overlaps else truth.read("present", range(len(true)))
        if not (parents.ndim == 2 or matching == "image" or tree_varies(truth)):
            counted, true = np.any(counted, 0, keepdims=True), true[:1]
        if not overlaps:
            return cls(np.broadcast_to(parents, true.shape), true, counted, counted)
        # A part that is not seen cannot be found, so both trees pass over it.
        slots = np.where(counted, overlaps.slot[: len(true)], UNMATCHED)
        among_parts = metrics.parents_among_parts(parents, slots)
        found = overlaps.found()[: len(true)]
        return cls(among_parts, nearest_ancestors(true, counted), counted, found)

    @property
    def right(self) -> Bools:
        return self.found & np.equal(self.parents, self.true_parents)

    @property
    def accuracy(self) -> float | None:
        return mean_over_images(self.right, self.counted)


def add_tree_scores(scores: Scores, trees: Trees) -> None:
    def pairs(parents: Ints, among: Bools) -> Bools:
        return ancestors(parents) & among[:, :, None] & among[:, None, :]

    all_right = np.all(trees.right | ~trees.counted, 1, keepdims=True)
    scores["tree_accuracy"] = trees.accuracy
    scores["tree_exact"] = mean_over_images(all_right, np.any(trees.counted, 1, keepdims=True))
    true = pairs(trees.true_parents, trees.counted)
    predicted = pairs(trees.parents, trees.counted & trees.found)
    sizes = (int(np.count_nonzero(each)) for each in (true & predicted, true, predicted))
    scores["ancestor_f1"] = metrics.f1(*sizes)
