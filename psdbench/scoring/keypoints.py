"""How well the slots' centres locate the keypoints that a user labelled."""

import numpy as np

from psdbench.data.dataset import Split
from psdbench.support.arrays import Array, Floats

from . import metrics
from .counting import exclusive_labels
from .prediction_files import MAX_SLOTS, Predictions
from .schema import Scores

FOLDS, FEWEST_FRAMES = 5, 10
PENALTIES = np.logspace(-1, 7, 17)


def add_scores(scores: Scores, predictions: Predictions, truth: Split) -> None:
    centres = np.concatenate(
        [
            slot_centres(exclusive_labels(images) if predictions.form == "masks" else images[:, 0])
            for _, images in predictions.blocks()
        ]
    ).reshape(len(truth), -1)
    centres = centres[:, ~np.isnan(centres).all(0)]
    centres = np.where(np.isnan(centres), np.nanmean(centres, 0), centres)
    points = truth.read("keypoints", range(len(truth))).astype(float)
    errors, floors = regression_errors(centres, points), regression_errors(centres[:, :0], points)
    scores["keypoint_errors"] = {
        name: None if np.isnan(error) else error
        for name, error in zip(truth.info.keypoint_names, errors.tolist(), strict=True)
    }
    scores["keypoint_error"] = metrics.mean_of_known(errors)
    scores["keypoint_floor"] = metrics.mean_of_known(floors)


def slot_centres(labels: Array, slots: int = MAX_SLOTS) -> Floats:
    """N,S,2: each slot's mean column and row in N,H,W labels, or NaN where it is empty.

    >>> slot_centres(np.array([[[0, 2, 2]]]), 2).tolist()
    [[[nan, nan], [1.5, 0.0]]]
    """
    image, rows, columns = np.nonzero(labels)
    cells, size = image * slots + labels[image, rows, columns] - 1, len(labels) * slots
    sums = np.stack([np.bincount(cells, along, size) for along in (columns, rows)], 1)
    with np.errstate(invalid="ignore"):
        return (sums / np.bincount(cells, minlength=size)[:, None]).reshape(-1, slots, 2)


def regression_errors(features: Floats, points: Floats) -> Floats:
    """Each keypoint's mean distance from its guess, in frames that the fit has not seen."""
    errors = np.full(points.shape[1], np.nan)
    # Keypoints with the same gaps share their folds, and so the costly part of the fit.
    patterns, groups = np.unique(~np.isnan(points[..., 0]), axis=1, return_inverse=True)
    for group, known in enumerate(patterns.T):
        if known.sum() >= FEWEST_FRAMES:
            members = groups.ravel() == group
            x, y = features[known], points[known][:, members]
            guesses = [
                _ridge(np.delete(x, fold, 0), np.delete(y, fold, 0), x[fold])
                for fold in np.array_split(np.arange(len(x)), FOLDS)
            ]
            errors[members] = np.linalg.norm(np.concatenate(guesses) - y, axis=2).mean(0)
    return errors


def _ridge(x: Floats, y: Floats, unseen: Floats) -> Floats:
    """M,P,2 guesses. Each keypoint takes the penalty with the least leave-one-out error."""
    origin, mean = x.mean(0), y.mean(0)
    left, singular, right = np.linalg.svd(x - origin, full_matrices=False)
    targets = (y - mean).reshape(len(y), -1)
    along, squares = left.T @ targets, left**2
    losses = []
    for penalty in PENALTIES:
        kept = singular**2 / (singular**2 + penalty)
        leverage = 1 / len(x) + squares @ kept
        misses = (targets - left @ (kept[:, None] * along)) / (1 - leverage[:, None])
        losses.append((misses**2).reshape(y.shape).sum((0, 2)))
    best = PENALTIES[np.argmin(losses, 0)].repeat(2)
    weights = right.T @ (along * singular[:, None] / (singular[:, None] ** 2 + best))
    return mean + ((unseen - origin) @ weights).reshape(-1, *mean.shape)
