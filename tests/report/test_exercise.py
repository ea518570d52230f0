"""The script that scores the Exercise frames, on our own `figure`."""

import json
from pathlib import Path

import numpy as np
from PIL import Image
from real.exercise import read_frames, region_ious

import psdbench


def test_true_masks_with_their_tree_score_all_but_half_of_the_arms():
    frames = psdbench.load(psdbench.generate("figure", 40), "test")
    labels, names = frames[:]["labels"][:, 0], frames.info.part_names
    arms = ["left arm", "right arm"]
    groups = [names, ["upper torso", *arms], arms, ["left leg"], ["right leg"]]
    regions = np.stack([np.isin(labels, [names.index(n) + 1 for n in g]) for g in groups], 1)
    shares = [(labels == names.index(arm) + 1).sum((1, 2)) for arm in arms]
    one_arm = (shares / regions[:, 2].sum((1, 2))).mean(1).max()
    parents = np.tile(frames.info.parents, (len(labels), 1))
    np.testing.assert_allclose(region_ious(labels, parents, regions), [1, 1, one_arm, 1, 1])
    assert region_ious(labels, None, regions)[0] < 0.5
    assert np.count_nonzero(region_ious(np.sign(labels), None, regions)) == 1


def test_regions_may_overlap():
    for folder in ("images", "segmentation_data"):
        Path(folder).mkdir()
    Image.new("RGB", (12, 8)).save("images/3-input.png")
    shapes = [
        {"label": name, "points": [[1, 1], [right, 1], [right, 4], [1, 4]]}
        for name, right in (("full", 10), ("arm", 2))
    ]
    Path("segmentation_data/3-label.json").write_text(json.dumps({"shapes": shapes}))
    assert read_frames(Path())[1].sum((2, 3)).tolist() == [[40, 0, 8, 0, 0]]
