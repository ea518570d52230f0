"""What there is to show of a run, read from its folder and its dataset."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import h5py
import numpy as np

from psdbench.data import hdf5
from psdbench.data.dataset import DatasetInfo, Split, read_info
from psdbench.data.truth import exact_flow, true_parents
from psdbench.runs.records import LOG, RECORDED, Result, predictions_path, read_log, read_result
from psdbench.scoring import metrics
from psdbench.scoring.array_files import open_arrays
from psdbench.scoring.counting import count_labels, exclusive_labels
from psdbench.scoring.matched import Overlaps, Trees, match_images, match_split
from psdbench.scoring.motion import part_motions, true_motions
from psdbench.scoring.prediction_files import Predictions
from psdbench.support.arrays import Array, Bools, Floats, Ints
from psdbench.trees import ancestors, local_motions, outline

from .pictures import colour_by_part, colour_labels, overlay

SEARCHED = 500
"""The worst cases are those among this many samples."""
_LEGIBLE_SLOTS = 12  # Of more than these, the matrix shows only the slots that have a part.
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
_USUAL, _WORST, _MOVING_SCENES, _ANIMATED = len(_ORDINALS), 4, 100, 2


@dataclass
class Tree:
    title: str
    names: list[str]
    parents: list[int]
    wrong: Bools | None = None
    unseen: list[int] = field(default_factory=list)
    """Parts that are left out of the drawing. None of them is a parent."""

    @property
    def nodes(self) -> list[tuple[int, int]]:
        """Each part to draw, with its depth."""
        return [(node, depth) for node, depth in outline(self.parents) if node not in self.unseen]


@dataclass
class Evidence:
    folder: Path
    result: Result
    log: list[dict[str, float]]
    pictures: dict[str, Array] = field(default_factory=dict)
    """Rows of N,H,W,3 images, by title."""
    heading: str = ""
    """Which images those are."""
    captions: list[str] = field(default_factory=list)
    trees: list[Tree] = field(default_factory=list)
    matrix: Floats | None = None
    slot_names: list[str] = field(default_factory=list)
    motions: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)
    """Sampled and true N,K,2 displacements, by title."""
    futures: tuple[Array, Array] | None = None
    """N,H,W,3 frames, and N,R,H,W,3 that might follow."""


def gather(folder: Path, datasets: list[DatasetInfo], split: str) -> Evidence:
    """Without its dataset among `datasets`, a run has only its scores and its log to show."""
    result, path = read_result(folder, split), predictions_path(folder, split)
    evidence = Evidence(folder, result, read_log(folder) if (folder / LOG).exists() else [])
    info = next((each for each in datasets if each.fingerprint == result.record.fingerprint), None)
    if info is None or not path.exists():
        return evidence
    truth = Split(info, split)
    with hdf5.open_to_read(path) as file:
        if "sampled_frames" in file:
            futures = _rows(file, "sampled_frames", _ANIMATED)
            evidence.futures = first_frames(truth, range(len(futures))), futures
        if "labels" in truth.arrays:
            _beside_truth(evidence, file, truth)
        elif result.record.budget == RECORDED:
            _without_truth(evidence, file, truth)
        else:
            _from_footage(evidence, file, info)
    return evidence


def _rows(file: h5py.File, key: str, count: int) -> Array:
    return hdf5.SampleReader(file[key]).read(range(min(count, len(file[key]))))


def first_frames(split: Split, indices: list[int] | range) -> Array:
    return split.read("frames", indices, 1)[:, 0]


def _beside_truth(evidence: Evidence, file: h5py.File, truth: Split) -> None:
    names, samples = list(truth.info.part_names), range(min(SEARCHED, len(truth)))
    labels, true = truth.read("labels", samples, 1)[:, 0], true_parents(truth, samples)
    overlaps, parents = None, true
    if (predicted := predicted_labels(Path(file.filename), truth, SEARCHED)) is not None:
        overlaps = _compare_masks(evidence, predicted, labels, truth)
    if "parents" in file:
        parents = _compare_trees(evidence, file, overlaps, true, truth)
    if "sampled_flow" in file and exact_flow(truth):
        flows = _rows(file, "sampled_flow", _MOVING_SCENES).astype(np.float32)
        sampled = part_motions(flows, labels[: len(flows)], len(names))
        exact = _true_motions(truth.info.path, truth.info.fingerprint, truth.split)
        own = local_motions(sampled, parents[: len(sampled), None]).reshape(-1, len(names), 2)
        evidence.motions = {
            "own motion": (own, local_motions(exact, true[: len(exact)])),
            "with ancestors'": (sampled.reshape(own.shape), exact),
        }


def predicted_labels(path: Path, truth: Split, count: int) -> Array | None:
    """Those of the first images, if the file has masks."""
    blocks = []
    with open_arrays(path) as arrays:
        if not (predictions := Predictions(arrays, truth.info, truth.split)).form:
            return None
        for samples, images in predictions.blocks():
            images = images[: count - samples.start]
            blocks.append(exclusive_labels(images) if predictions.form == "masks" else images[:, 0])
            if samples.stop >= count:
                break
    return np.concatenate(blocks)


@lru_cache(maxsize=4)
def _true_motions(path: Path, fingerprint: str, split: str) -> Floats:
    truth = Split(read_info(path), split)
    return true_motions(truth, range(min(4 * _MOVING_SCENES, len(truth))))


def _compare_masks(evidence: Evidence, predicted: Array, labels: Array, truth: Split) -> Overlaps:
    """Add the first and the worst images."""
    assert evidence.result.scores
    parts = len(truth.info.part_names)
    counts = count_labels(labels, parts, predicted)
    per_image = evidence.result.scores["matching"] == "image"
    overlaps = Overlaps.of(counts, match_images(counts) if per_image else match_split([counts]))
    seen = overlaps.area > 0
    iou = metrics.ratio(metrics.ratio(overlaps.shared, overlaps.union).sum(1), seen.sum(1), 1.0)
    first = list(range(min(_USUAL, len(labels))))
    shown = first + np.argsort(iou, kind="stable")[:_WORST].tolist()
    evidence.pictures = {
        "frame": first_frames(truth, shown),
        "predicted": colour_by_part(predicted[shown], overlaps.slot[shown]),
        "true": colour_labels(labels[shown]),
    }
    evidence.heading = (
        f"The first images of the {truth.split} split, and the worst of the first {len(labels)}, "
        "each with its mean IoU"
    )
    evidence.captions = [
        f"{'worst: ' * (place >= len(first))}{iou[image]:.2f}" for place, image in enumerate(shown)
    ]
    return overlaps


def _compare_trees(
    evidence: Evidence, file: h5py.File, overlaps: Overlaps | None, true: Ints, truth: Split
) -> Ints:
    """Add the trees and the matrix. Returns the learnt N,K parents among the parts."""
    names, stored = list(truth.info.part_names), file["parents"]
    stored = (stored[: len(true)] if stored.ndim == 2 else stored[:]).astype(int)
    scores = evidence.result.scores
    trees = Trees.of(stored, true, overlaps, truth, scores["matching"] if scores else None)
    image = int(trees.counted[:_USUAL].sum(1).argmax())  # Of those drawn, one with the most parts.
    where = f", {_ORDINALS[image]} image" * (len(trees.counted) > 1)
    unseen = np.flatnonzero(~trees.counted[image]).tolist() if overlaps else []
    learnt = Tree(f"learnt tree{where}", names, trees.parents[image].tolist(), unseen=unseen)
    evidence.trees = [learnt]
    if truth.info.has_tree:
        learnt.wrong = (trees.counted & ~trees.right)[image]
        parents = trees.true_parents[image].tolist()
        evidence.trees.append(Tree("true tree", names, parents, unseen=unseen))
    slots = overlaps.slot[image].tolist() if overlaps else range(len(names))
    own = stored[image] if stored.ndim == 2 else stored
    _add_matrix(evidence, file, own, dict(zip(slots, names, strict=True)))
    return np.broadcast_to(trees.parents, true.shape)


def _add_matrix(evidence: Evidence, file: h5py.File, parents: Ints, names: dict[int, str]) -> None:
    matrix = file["ancestry"][:] if "ancestry" in file else ancestors(parents) * 1.0
    slots = list(range(len(parents)))
    if names and len(slots) > _LEGIBLE_SLOTS:
        slots = [slot for slot in slots if slot in names]
    evidence.matrix = matrix[np.ix_(slots, slots)] if slots else None
    evidence.slot_names = [names.get(slot, f"slot {slot}") for slot in slots]


def _add_overlays(evidence: Evidence, frames: Array, labels: Array) -> None:
    tinted = np.array(list(map(overlay, frames, labels, strict=True)))
    evidence.pictures = {"frame": frames, "parts": colour_labels(labels), "both": tinted}


def _add_tree_of_slots(evidence: Evidence, file: h5py.File, parents: list[int]) -> None:
    _add_matrix(evidence, file, np.array(parents), {})
    evidence.trees = [Tree("learnt tree", evidence.slot_names, parents)]


def _without_truth(evidence: Evidence, file: h5py.File, split: Split) -> None:
    """A user's predictions for footage, with no model to apply to other frames."""
    if (labels := predicted_labels(Path(file.filename), split, SEARCHED)) is not None:
        shown = _spread_over(len(labels))
        _add_overlays(evidence, first_frames(split, shown), labels[shown])
        evidence.heading = f"Frames from among the first {len(labels)} of the {split.split} split"
    if "parents" in file and file["parents"].ndim == 1:
        _add_tree_of_slots(evidence, file, file["parents"][:].tolist())


def _spread_over(length: int) -> list[int]:
    count = _USUAL + _WORST
    return [length * (2 * k + 1) // (2 * count) for k in range(count)]


def _from_footage(evidence: Evidence, file: h5py.File, info: DatasetInfo) -> None:
    """With nothing to score, show the whole footage and not only its last stretch."""
    from psdbench.runs.loaded_run import load_run  # Only this needs PyTorch.

    train, run = Split(info, "train"), load_run(evidence.folder, "cpu")
    run.windows.clear()  # These frames are cropped already.
    frames = first_frames(train, _spread_over(len(train)))
    if run.segments_images:
        _add_overlays(evidence, frames, np.array(list(map(run.segment, frames))))
        evidence.heading = "Frames from all over the training split, which the method has seen"
    if run.parents is not None:
        _add_tree_of_slots(evidence, file, run.parents)
    if "sampled_frames" in file:
        starts = frames[len(frames) // 4 :: len(frames) // _ANIMATED]
        evidence.futures = starts, np.array([run.futures(frame, 4).frames for frame in starts])
