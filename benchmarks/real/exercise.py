"""The paper's Table 2 on thirty labelled Exercise frames, for runs that were trained elsewhere.

python benchmarks/real/exercise.py FOLDER RUN...

FOLDER holds `images` and `segmentation_data`, from `evaluation_data/Exercise _Mask.zip` in GitHub's
Talegqz/unsupervised_co_part_segmentation. They have no licence, so keep them out of this
repository. Never tune on them.
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.optimize import linear_sum_assignment
from tabulate import tabulate

import psdbench
from psdbench.report.tables.paper import PAPER_VIEWS
from psdbench.runs.process import tune_for_torch
from psdbench.scoring.metrics import ratio
from psdbench.support.arrays import Array, Bools, Floats, Ints
from psdbench.support.images import read_image
from psdbench.trees import ROOT, subtrees

REGIONS = ("full", "up", "arm", "left", "right")  # The files' names for the table's columns.
NOTES = """Each region is matched, once for all frames, to a slot of its own with its descendants.
"Arm" is both arms as one region, so a slot that holds one arm gets about half of it.
The frames match the paper's description, but nothing says that they are the ones it used.
The paper's models were trained on the Exercise videos, and these runs were not."""


def read_frames(folder: Path) -> tuple[list[Image.Image], Bools]:
    """The images, and their N,5,H,W regions, which overlap."""
    images, regions = [], []
    for path in sorted(folder.glob("segmentation_data/[!.]*-label.json")):
        images.append(read_image(folder / "images" / path.name.replace("label.json", "input.png")))
        masks = {name: Image.new("1", images[-1].size) for name in REGIONS}
        for shape in json.loads(path.read_bytes())["shapes"]:
            ImageDraw.Draw(masks[shape["label"]]).polygon(list(map(tuple, shape["points"])), 1, 1)
        regions.append(list(map(np.asarray, masks.values())))
    if not images:
        sys.exit(f"{folder} has no segmentation_data/N-label.json")
    return images, np.array(regions)


def region_ious(labels: Array, parents: Ints | None, regions: Bools) -> Floats:
    """Each region's mean IoU over the frames, for N,H,W labels and N,S trees."""
    if parents is None:
        parents = np.full((len(labels), labels.max()), ROOT)
    slots = labels.reshape(len(labels), 1, -1) == np.arange(parents.shape[1])[:, None] + 1
    branches = subtrees(parents) @ slots.astype(float)
    truth = regions.reshape(*regions.shape[:2], -1)
    shared = truth @ branches.mT
    ious = ratio(shared, truth.sum(2)[..., None] + branches.sum(2)[:, None] - shared).mean(0)
    ious = np.pad(ious, ((0, 0), (0, len(ious))))  # For regions that find no slot.
    return ious[linear_sum_assignment(ious, maximize=True)]


def main(folder: Path, runs: list[str]) -> None:
    tune_for_torch()
    (images, regions), view = read_frames(folder), PAPER_VIEWS["figure"]
    rows = {f"{row.method} (paper)": np.array(row.iou) for row in view.rows}
    for name in runs:
        found = psdbench.load_run(name).segment_batch(images)
        labels = np.array([found.enlarged(k) for k in range(len(images))])
        rows[name] = region_ious(labels, found.parents, regions)
    cells = [[name, *ious, ious.mean()] for name, ious in rows.items()]
    print(tabulate(cells, [f"{len(images)} frames", *view.regions, "mean"], "github", ".3f"))
    print(f"\n{NOTES}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
