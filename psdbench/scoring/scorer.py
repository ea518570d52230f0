"""Scoring predictions against a dataset: the only place where ground truth meets them."""

from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from psdbench.data.dataset import Split, load
from psdbench.data.truth import joint_parents, true_parents
from psdbench.errors import PsdbenchError
from psdbench.support.arrays import Array, Floats, Ints
from psdbench.support.files import StrPath
from psdbench.support.threads import default_workers

from . import keypoints, matched, metrics, mistakes, panoptic
from .array_files import open_arrays
from .counting import Counts, count_labels, count_masks
from .matched import Overlaps, Trees
from .prediction_files import Predictions
from .schema import Scores, no_scores

_MAX_WORKERS = 4  # One thread reads the predictions, and cannot feed more.


def score(
    predictions: StrPath | Mapping[str, ArrayLike],
    data: StrPath = "shapes",
    split: str = "test",
    *,
    workdir: StrPath | None = None,
) -> Scores:
    """Score a prediction file, or a dict of the arrays that it would hold."""
    truth = load(data, split, workdir=workdir)
    if isinstance(predictions, Mapping):
        return _score(Predictions.in_memory(predictions, truth.info, split), truth)
    if not isinstance(predictions, str | PathLike):
        kind = type(predictions).__name__
        raise PsdbenchError(f"give a path, or a dict such as {{'labels': ...}}, not a bare {kind}")
    with open_arrays(Path(predictions)) as stored:
        try:
            return _score(Predictions(stored, truth.info, split), truth)
        except PsdbenchError as error:
            raise PsdbenchError(f"{predictions}: {error}") from error


def _score(predictions: Predictions, truth: Split) -> Scores:
    scores = no_scores()
    scores["active_dimensions"] = predictions.active_dimensions
    if predictions.dynamic_keys:
        from .motion import score_dynamics  # Only now, because Numba is slow to import.

        scores = cast(Scores, scores | score_dynamics(predictions, truth))
    if predictions.form and truth.info.keypoint_names and "keypoints" in truth.arrays:
        keypoints.add_scores(scores, predictions, truth)
    if "labels" not in truth.arrays:  # Imported footage.
        return scores
    if predictions.form:
        with ThreadPoolExecutor(min(_MAX_WORKERS, default_workers())) as pool:
            _score_masks(scores, predictions, truth, pool)
    elif predictions.parents is not None and truth.info.has_tree:
        true = true_parents(truth, range(len(truth)))
        matched.add_tree_scores(scores, Trees.of(predictions.parents, true, None, truth, None))
    return scores


class _Block(NamedTuple):
    """What is left of consecutive images once their pixels are counted."""

    counts: Counts
    parents: Ints | None
    true_parents: Ints
    tallies: dict[str, Array]
    ari: Floats
    video_ari: Floats


def _count(predictions: Predictions, truth: Split, block: tuple[range, Array]) -> _Block:
    samples, images = block
    parents, parts = predictions.parents, len(truth.info.part_names)
    if parents is not None and parents.ndim == 2:
        parents = parents[samples.start : samples.stop]
    clips = truth.read("labels", samples, images.shape[1] if predictions.form == "labels" else 1)
    video_ari: Floats = np.empty(0)
    if predictions.form == "masks":
        counts, labels = count_masks(clips[:, 0], parts, images, parents)
    else:
        labels = images[:, 0]
        counts = count_labels(clips[:, 0], parts, labels, predictions.slots)
        if images.shape[1] == clips.shape[1] > 1:
            video_ari = metrics.foreground_ari(count_labels(clips, parts, images).exclusive)
    if samples.start == 0 and not predictions.states("split"):
        mistakes.check_split(labels, truth)
    tallies = panoptic.tally(counts, labels, parents, joint_parents(truth, samples))
    ari = metrics.foreground_ari(counts.exclusive)
    return _Block(counts, parents, true_parents(truth, samples), tallies, ari, video_ari)


def _score_masks(scores: Scores, predictions: Predictions, truth: Split, pool: Executor) -> None:
    info, parents = truth.info, predictions.parents
    count = partial(_count, predictions, truth)
    blocks = list(pool.map(count, predictions.blocks(), buffersize=_MAX_WORKERS))
    width = max(block.counts.starts.shape[1] for block in blocks)
    counts = [block.counts.widened(width) for block in blocks]
    if not predictions.states("fingerprint"):
        mistakes.check_finished(counts, str(predictions.form))
    if predictions.form == "labels":
        mistakes.note_background(counts)

    tallies = {key: np.concatenate([b.tallies[key] for b in blocks]) for key in blocks[0].tallies}
    terms = panoptic.add_scores(scores, tallies, has_tree=parents is not None)
    ari = np.concatenate([block.ari for block in blocks])
    video_ari = np.concatenate([block.video_ari for block in blocks])
    scores["fg_ari"], scores["video_fg_ari"] = map(metrics.mean_of_known, (ari, video_ari))
    terms["fg_ari"], terms["video_fg_ari"] = map(metrics.terms_of_mean, (ari, video_ari))

    used = np.concatenate([each.given.any(1) for each in counts])
    if predictions.matching == "image" or info.interchangeable:
        matches = list(pool.map(matched.match_images, counts))
        scores["matching"], scores["slots_used"] = "image", float(used.sum(1).mean())
    else:
        matches = [matched.match_split(counts)] * len(counts)
        scores["matching"], scores["slots_used"] = "dataset", float(used.any(0).sum())
    overlaps = Overlaps.join(list(pool.map(Overlaps.of, counts, matches)))
    terms |= matched.add_mask_scores(scores, overlaps, info)
    errors = {key: metrics.standard_error(each) for key, each in terms.items()}
    scores["standard_errors"] = {key: e for key, e in errors.items() if e is not None}
    if parents is None or not info.has_tree:
        return

    own, true = [block.parents for block in blocks], [block.true_parents for block in blocks]
    if not info.interchangeable:
        subtrees = list(pool.map(matched.subtree_overlaps, counts, matches, own, true))
        iou = np.where(overlaps.area.any(0), metrics.ratio(*np.sum(subtrees, 0)), np.nan)
        scores["subtree_iou"] = matched.by_name(iou, info)

    def trees(parents: Ints) -> Trees:
        return Trees.of(parents, np.concatenate(true), overlaps, truth, scores["matching"])

    matched.add_tree_scores(scores, trees(parents))
    if not predictions.states("fingerprint") and predictions.form == "labels":
        mistakes.note_parents(parents, used, lambda parents: trees(parents).accuracy or 0)
