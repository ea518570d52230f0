"""NEM, R-NEM and Slot Attention."""

import bouncing_balls
import h5py
import numpy as np
import pytest
import tetrominoes
import torch
from torch.nn import functional as F

import psdbench
from psdbench.baselines.nem.relational import parents_from_attention
from psdbench.methods.mixtures import label_pixels, trim
from psdbench.runs.records import read_log
from psdbench.trees import ancestors

SMALL = {"resolution": 16, "batch_size": 8}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return psdbench.generate("shapes", 1000, size=32, workdir=tmp_path_factory.mktemp("scenes"))


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("nem", {"steps": 250, "iterations": 3}),
        ("rnem", {"steps": 250, "iterations": 3}),
        ("slot-attention", {"steps": 500}),
        ("slot-attention", {"steps": 500, "decoded": 0.5}),
    ],
)
def test_it_learns_to_separate_parts(scenes, method, settings):
    untrained, trained = (
        psdbench.run(method, scenes, settings=SMALL | settings | steps).scores
        for steps in ({"steps": 1}, {})
    )
    # The read-out finds the foreground for untrained slots too, so their IoU is not small.
    assert trained["mean_iou"] > max(0.45, untrained["mean_iou"])
    assert trained["fg_ari"] > untrained["fg_ari"] + 0.1
    assert trained["matching"] == "image"


def test_slot_attention_lowers_its_loss_on_flow(scenes):
    result = psdbench.run("slot-attention", scenes, settings=SMALL | {"steps": 250, "flow": True})
    log = read_log(result.folder)
    assert log[-1]["loss"] < 0.7 * log[0]["loss"]
    assert result.record.test_inputs == ["flow"]


def test_plain_nem_lowers_its_loss_on_single_frames(scenes):
    result = psdbench.run(
        "nem", scenes, settings=SMALL | {"steps": 200, "recurrent": False, "frames": 1}
    )
    log = read_log(result.folder)
    assert log[-1]["loss"] < 0.8 * log[0]["loss"]
    assert result.record.test_inputs == ["frame"]


def test_rnem_gives_a_tree_per_image(shapes):
    with h5py.File(
        psdbench.run("rnem", shapes, settings={"steps": 1}).folder / "predictions-test.h5"
    ) as file:
        assert file["parents"].shape == (20, 4)


def test_attention_never_gives_a_cycle():
    parents = parents_from_attention(torch.rand(500, 6, 6, generator=torch.manual_seed(0))).numpy()
    assert (parents >= 0).mean() > 0.5
    assert not ancestors(parents).diagonal(axis1=1, axis2=2).any()


def test_pixels_go_to_the_likeliest_slot():
    torch.manual_seed(0)
    image = F.pad(F.normalize(torch.randn(2, 5, 7, 3), dim=3), (0, 0, 1, 1, 1, 1))
    means, weights = torch.randn(2, 4, 7, 9, 3), -torch.rand(2, 4, 7, 9)
    likelihood = torch.distributions.Normal(means, 0.1).log_prob(image[:, None]).sum(4) + weights
    expected = (likelihood.argmax(1) + 1) * image.any(3)
    assert torch.equal(label_pixels(image, means, weights, 0.1), expected)


def test_a_blend_on_an_edge_goes_to_what_it_holds_most_of():
    image = torch.zeros(1, 5, 7, 1)
    image[0, 2, 2:5, 0] = torch.tensor([0.4, 1, 0.6])
    labels = label_pixels(image, torch.ones(1, 1, 5, 7, 1), torch.zeros(1, 1, 5, 7), 0.25)
    assert labels[0, 2].tolist() == [0, 0, 0, 1, 1, 0, 0]


def test_a_patterned_background_is_no_part_even_if_a_slot_draws_it():
    red, green, blue = torch.eye(3)
    image = torch.where(torch.rand(1, 32, 32, 1, generator=torch.manual_seed(0)) < 0.5, red, green)
    means = torch.stack([image.clone(), blue.expand_as(image)], 1)
    truth = torch.zeros(1, 32, 32, dtype=torch.long)
    image[:, :12, :12], truth[:, :12, :12] = blue, 2  # In a corner, so on two of the sides.
    assert torch.equal(label_pixels(image, means, torch.zeros(1, 2, 32, 32), 0.25), truth)


def test_slots_that_draw_the_tetrominoes_are_read_out_as_them():
    images, labels = map(torch.from_numpy, tetrominoes.tetrominoes(100, seed=0))
    masks = F.one_hot(labels.long()).movedim(3, 1).float()
    image = images / 255
    found = label_pixels(image, image[:, None].expand(-1, 4, -1, -1, -1), 9 * (masks - 1), 0.25)
    assert ((found - 1).clamp(min=0) == labels).flatten(1).all(1).float().mean() > 0.9


def test_a_rough_mask_is_trimmed_to_a_thin_limb_on_a_patterned_background():
    frame = torch.randint(3, (1, 64, 64, 3), generator=torch.manual_seed(0)).byte() * 40
    limb, rough = torch.zeros(2, 1, 64, 64, dtype=torch.bool)
    limb[:, 10:50, 30:35], rough[:, 8:56, 24:40] = True, True
    frame[limb] = 200
    found = trim(rough, frame)
    assert (found & limb).sum() / (found | limb).sum() > 0.9


def test_colliding_balls_keep_their_energy():
    _, speeds, radius = bouncing_balls.simulate(50, seed=0)
    each = np.where(radius > 3.5, 6, 1)[:, None] * np.square(speeds).sum(3)
    assert np.ptp(each.sum(2), axis=1).max() < 1e-9 < np.ptp(each, axis=1).mean()


def test_each_image_has_three_whole_tetrominoes():
    _, labels = tetrominoes.tetrominoes(20, seed=0)
    assert {tuple(np.bincount(label.ravel())[1:]) for label in labels} == {(100, 100, 100)}
