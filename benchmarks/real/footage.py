"""Keypoint errors on a running mouse and on two flies, for methods that never see a label.

python benchmarks/real/footage.py FOLDER WORKDIR [--only mouse|flies] [--seeds N] [--tuning]

FOLDER holds `mouse` and `flies`; benchmarks.md says where their files come from. Runs that are
finished in WORKDIR are read. `--tuning` leaves the mouse's 90 stills and the flies alone, and
scores on a model's labels of the second video.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

import psdbench
from psdbench.runs.process import tune_for_torch
from psdbench.scoring.keypoints import regression_errors
from psdbench.settings import Value
from psdbench.support.arrays import Floats
from psdbench.support.workdir import dataset_path

METHODS: dict[str, dict[str, Value]] = {"dino-clusters": {"slots": 24}, "linkage": {}}
COMPONENTS = 48  # As many numbers as the centres of 24 slots.


def imports(folder: Path) -> dict[str, dict[str, Any]]:
    mouse, flies = folder / "mouse", folder / "flies"
    videos = {"sources": [mouse / "test_vid.mp4", mouse / "180607_004.mp4"], "gap": 2}
    return {
        "mouse": videos | {"keypoints": mouse / "CollectedData.csv", "points": ["paw*"]},
        "mouse-tuning": videos | {"keypoints": mouse / "180607_004.predictions.csv"},
        "flies": {
            "sources": flies / "centered_pair_low_quality.mp4",
            "keypoints": flies / "centered_pair.slp",
            "val": 0,
            "auto": True,
        },
    }


def grey_pixels(data: Path, split: str) -> Floats:
    frames = psdbench.load(data, split)
    grey = [frames.read("frames", [row], 1).mean(-1, np.float32) for row in range(len(frames))]
    return np.reshape(grey, (len(frames), -1)) / 255


def principal_components(data: Path, split: str) -> Floats:
    """Of a split's frames, along the axes of the training frames."""
    train = grey_pixels(data, "train")
    train -= (mean := train.mean(0))
    variances, mixtures = (each[..., -COMPONENTS:] for each in np.linalg.eigh(train @ train.T))
    return (grey_pixels(data, split) - mean) @ (train.T @ mixtures / np.sqrt(variances))


def table(data: Path, split: str, seeds: int, workdir: Path) -> str:
    points = psdbench.load(data, split, ["keypoints"])[:]["keypoints"].astype(float)
    components = principal_components(data, split).astype(float)
    rows: list[list[object]] = [
        [name, f"{np.nanmean(regression_errors(features, points)):.1f}"]
        for name, features in (
            ("mean pose", components[:, :0]),
            (f"{COMPONENTS} principal components of the pixels", components),
        )
    ]
    for method, settings in METHODS.items():
        errors, slots = [], []
        for seed in range(seeds):
            result = psdbench.run(
                method, data, seed=seed, settings=settings, split=split, workdir=workdir
            )
            assert result.scores and result.scores["keypoint_error"] and result.folder
            errors.append(result.scores["keypoint_error"])
            slots.append(len(psdbench.load_run(result.folder).parents or ()) or settings["slots"])
        each = ", ".join(f"{error:.1f}" for error in errors)
        rows.append([method, f"{np.mean(errors):.1f}", each, ", ".join(map(str, slots))])
    title = f"{data.stem}: {len(points)} frames, {points.shape[1]} points"
    return tabulate(rows, [title, "error, px", "by seed", "slots"], "github", disable_numparse=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--only", choices=["mouse", "flies"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tuning", action="store_true")
    given = parser.parse_args()
    tune_for_torch()
    published = [given.only] if given.only else ["mouse", "flies"]
    for name in ["mouse-tuning"] if given.tuning else published:
        if not (data := dataset_path(name, given.workdir)).exists():
            psdbench.import_footage(name=name, workdir=given.workdir, **imports(given.folder)[name])
        print(table(data, "val" if given.tuning else "test", given.seeds, given.workdir), "\n")


if __name__ == "__main__":
    main()
