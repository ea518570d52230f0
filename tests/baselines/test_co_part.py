"""Motion-supervised co-part segmentation."""

import torch

import psdbench
from psdbench.baselines.co_part import warp


def test_a_segment_moves_with_its_pose_and_the_background_stays():
    image = torch.rand(1, 3, 8, 8, generator=torch.manual_seed(0))
    before = torch.tensor([[[[2.0, 0, 0.25], [0, 2, 0]]]])
    turned = torch.tensor([[[[0.0, 2, 0], [-2, 0, -0.25]]]])  # Anticlockwise, about the middle.
    top = (torch.arange(8) < 4).float()[:, None].expand(1, 8, 8)
    expected = torch.where(top > 0, image.rot90(1, (2, 3)), image)
    torch.testing.assert_close(
        warp(image, torch.stack([1 - top, top], 1), before, turned), expected
    )


def test_it_learns_jointed_shapes_without_flow():
    data = psdbench.generate("articulated", 400, size=64)
    small = {"slots": 8, "width": 12, "batch_size": 4}
    untrained, trained = (
        psdbench.run("co-part", data, settings=small | {"steps": steps}) for steps in (1, 200)
    )
    assert trained.record.train_inputs == ["frame", "next_frame"]
    assert trained.scores["mean_iou"] > max(0.25, untrained.scores["mean_iou"] + 0.08)
