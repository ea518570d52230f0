"""linkage's motions against known ones, and that it learns."""

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter, label, map_coordinates
from scipy.stats import multivariate_t
from sklearn.metrics import adjusted_rand_score

import psdbench
from psdbench.baselines.linkage.copies import Copies
from psdbench.baselines.linkage.merging import Merger
from psdbench.baselines.linkage.motions import Scenes, log_t, places_in_units
from psdbench.baselines.linkage.pieces import Lattice, Pieces, connected
from psdbench.baselines.linkage.priors import Habits
from psdbench.baselines.rigid.bodies import Bodies, Motions, Parts, jointed_tree, sample_motions

Y, X = np.mgrid[:40, :56].astype(float)
INSIDE = torch.from_numpy(np.flatnonzero((abs(X - 28) < 20) & (abs(Y - 20) < 14)))[None]


def turned(angle, x, y):
    """The flow of a turn about (x, y)."""
    moved = (X - x + 1j * (Y - y)) * (np.exp(1j * angle) - 1)
    return np.stack([moved.real, moved.imag], 2)


def evidence_of(true, given):
    """At the inner pixels of a pattern that moves by `true`, with `given` as its flow."""
    after = 128 + 300 * gaussian_filter(
        np.random.default_rng(0).normal(size=(3, 40, 56)), (0, 2, 2)
    )
    frame = np.stack([map_coordinates(c, [Y + true[..., 1], X + true[..., 0]]) for c in after], 2)
    arrays = (torch.tensor(each, dtype=torch.float32)[None] for each in (frame, after, given))
    return Scenes(*arrays).at(INSIDE)


def error(evidence, true, **options):
    moves = evidence.moves(evidence.fit(torch.ones(1, 1, INSIDE.shape[1]), 0.15**2, **options))
    return np.abs(moves[0, 0].T.numpy() - true.reshape(-1, 2)[INSIDE[0]]).max()


def test_students_t_agrees_with_scipy():
    points = np.array([[0.0, 0.0], [1.0, -2.0], [0.3, 0.1]])
    variances = torch.tensor([0.5, 0.5, 2.0])
    expected = [
        multivariate_t(shape=v * np.eye(2), df=3).logpdf(p)
        for p, v in zip(points, variances.numpy(), strict=True)
    ]
    found = log_t(torch.tensor(points).square().sum(1), variances, 2).numpy()
    np.testing.assert_allclose(found - found[0], expected - expected[0], atol=1e-5)


def test_a_motion_is_recovered_although_a_tenth_of_the_flow_is_wild():
    true, random = turned(0.08, 10, 30), np.random.default_rng(0)
    wild = true + 5 * (random.random((40, 56, 1)) < 0.1)
    assert error(evidence_of(true, wild), true) < 0.02


def test_the_frames_mend_a_flow_that_is_biased():
    true = turned(0.05, 30, 10)
    evidence = evidence_of(true, true + 0.4)
    assert error(evidence, true) == pytest.approx(0.4, abs=0.01)
    assert error(evidence, true, to_frames=True) < 0.4 / 2


def pieces_of(labels, slots, copies=0):
    lattice = Lattice.of(labels.shape, max(labels.shape), torch.device("cpu"))
    everywhere = torch.ones(slots, dtype=torch.bool)
    return Pieces(torch.tensor(labels).flatten()[None], lattice, everywhere, copies)


def test_slots_merge_within_a_limb_and_not_across_a_joint():
    flow = np.where(X[..., None] < 28, turned(0.1, 28, 20), turned(-0.1, 28, 20))
    slot = (X // 14).astype(int)
    evidence, merger = evidence_of(flow, flow), Merger(4)
    logits = 50 * (torch.tensor(slot).view(1, -1, 1) == torch.arange(4)).float()

    def explain(sets):
        errors = evidence.flow_errors(evidence.moves(evidence.fit(sets, 0.15**2)))
        return (sets * log_t(errors, 0.15**2, 2)).sum(2)

    for _ in range(3):
        shares = merger.pool(logits).round()
        pieces = pieces_of(1 + shares.argmax(1).view(X.shape).numpy(), len(merger.parts))
        merger.observe(pieces, shares[..., INSIDE[0]], explain)
        merger.merge_cheapest(1.5)
    assert merger.members[merger.parts].tolist() == [[1, 1, 0, 0], [0, 0, 1, 1]]


@pytest.mark.parametrize("seed", range(4))
def test_connected_cells_agree_with_scipy(seed):
    blots = gaussian_filter(np.random.default_rng(seed).normal(size=(3, 48, 64)), (0, 2.5, 2.5))
    labels = blots.argmax(0)
    expected = sum(
        (1000 * k + label(labels == k, np.ones((3, 3)))[0]) * (labels == k) for k in range(3)
    )
    assert adjusted_rand_score(expected.ravel(), connected(torch.tensor(labels)[None])[0]) == 1


def test_a_slot_is_cut_into_its_pieces_largest_first():
    labels, expected = np.zeros((2, 40, 56), int)
    for slot, piece, box in [
        (1, 3, np.s_[2:8, 2:12]),
        (1, 1, np.s_[20:38, 4:12]),
        (2, 2, np.s_[20:38, 12:20]),
        (1, 4, np.s_[5:10, 40:46]),
    ]:
        labels[box], expected[box] = slot, piece
    pieces, inside = pieces_of(labels, 2, copies=3), torch.tensor(np.flatnonzero(labels))[None]
    shares = (torch.tensor(labels).flatten()[inside] == torch.tensor([[1], [2]]))[None].float()
    found = pieces.split(shares, places_in_units(inside, labels.shape)).argmax(1) + 1
    assert found[0].tolist() == expected[labels > 0].tolist()
    assert pieces.slots[0, :4].tolist() == [0, 1, 0, 0]
    assert pieces.borders()[0].nonzero().tolist() == [[0, 1], [1, 0]]


def test_copies_get_a_tree_each_although_their_bodies_touch():
    """Two trunks lie one above the other, and each has a limb that turns about its right end."""
    labels = torch.zeros(64, 16, 40, dtype=torch.long)
    labels[:, :8, :24], labels[:, 8:, :20], labels[:, :4, 24:], labels[:, 12:, 20:] = 1, 3, 2, 4
    slots, random = torch.tensor([0, 1, 0, 1]).expand(64, -1), torch.Generator().manual_seed(0)
    shift = 3 * torch.randn(64, 2, dtype=torch.cfloat, generator=random).repeat_interleave(2, 1)
    spin = 0.1j * torch.randn(64, 4, generator=random) * slots
    motions = Motions(shift - spin * torch.tensor([0, 24 + 2j, 0, 20 + 14j]), spin)
    copies, parts = Copies(2), Parts(labels, Bodies.of(labels, 4), slots)
    copies.learn([(parts, motions)])
    assert copies.repeats.all()
    assert copies.trees(labels[:1], slots[:1]).tolist() == [[-1, 0, -1, 2]]

    copies.learn([(parts, Motions(shift[:, :1].expand(-1, 4), 0 * spin))])
    assert not copies.repeats.any()  # Pieces that move as one are one part, cut by something.


def test_in_a_future_each_image_follows_its_own_tree():
    labels = torch.tensor([1, 2, 3]).repeat_interleave(8).expand(2, 8, -1)
    parts = Parts(labels, Bodies.of(labels, 3), torch.tensor([[0, 0, 1]] * 2))
    # Pieces of slot 0 slide, and slot 1 has no motion of its own.
    covariances = torch.stack([torch.tensor([1.0, 1, 0, 0]).diag(), torch.zeros(4, 4)])
    shift = sample_motions(parts, torch.tensor([[-1, -1, 0], [-1, -1, 1]]), covariances, 5).shift
    torch.testing.assert_close(shift[:, :, 2], torch.stack([shift[0, :, 0], shift[1, :, 1]]))
    assert (shift[..., 0] != shift[..., 1]).all()


def test_a_habit_is_a_density_over_directions_whatever_the_speed():
    angles = torch.arange(720) * torch.pi / 360
    flow, slots = torch.stack([angles.cos(), angles.sin()])[None], torch.arange(4)
    slow, fast = (Habits(4)(slots, speed * flow).detach().exp() * speed**2 for speed in (5, 20))
    torch.testing.assert_close(slow.mean(2), torch.ones(1, 4), atol=0.01, rtol=0)
    torch.testing.assert_close(slow, fast, atol=0.01, rtol=0)
    assert (slow[0, :, :360].argmax(1) / 2).tolist() == [0, 45, 90, 135]


def test_it_finds_a_bodys_limbs_from_video_alone():
    data = psdbench.generate("cheetah", 600)
    settings = {"steps": 300, "width": 16, "head_width": 32, "slots": 12, "pairs": 192, "parts": 7}
    scores = psdbench.run("linkage", data, settings=settings).scores
    assert scores["active_dimensions"] == 7  # Further pieces of a slot may add to the labels.
    assert scores["mean_iou"] > 0.4  # One slot for the whole body would score 0.08.


def test_still_parts_that_touch_join_one_tree_and_a_distant_one_does_not():
    labels = torch.zeros(1, 32, 64, dtype=torch.long)
    labels[:, 4:12, 2:8], labels[:, 4:28, 8:24], labels[:, 4:12, 50:58] = 1, 2, 3
    bodies, flow = Bodies.of(labels, 3), torch.zeros(1, 32, 64, 2)
    flow[labels == 1], flow[labels == 3] = torch.tensor([0.1, 0]), torch.tensor([0, 0.1])
    flow[labels == 2] = torch.tensor([-0.2, 0])
    motions = Motions.fit(bodies, flow, turns=True)
    assert jointed_tree(bodies, motions).tolist() == [-1, -1, -1]
    assert jointed_tree(bodies, motions, join_touching=True).tolist() == [1, -1, -1]
