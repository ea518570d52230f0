"""Frozen DINOv2, and the baselines on its features."""

import shutil

import home
import numpy as np
import pytest
import torch
from every_method import TINY, TINY_DINO
from PIL import Image
from safetensors.torch import load_file, save_file
from sklearn.metrics import adjusted_rand_score
from transformers import BitImageProcessor, Dinov2Model
from transformers.utils import logging

import psdbench
from psdbench import PsdbenchError
from psdbench.baselines.dino.backbone import DINOV2, Dino
from psdbench.baselines.dino.clusters import k_means


@pytest.mark.parametrize("blocks", [1, 2])
def test_features_are_those_of_the_whole_network_at_that_block(blocks, capfd):
    frames = torch.randint(256, (30, 24, 32, 3), generator=torch.Generator().manual_seed(0)).byte()
    before = logging.get_verbosity(), logging.is_progress_bar_enabled()
    found = Dino(TINY_DINO, 32, blocks)(frames)
    assert capfd.readouterr() == ("", "")
    assert before == (logging.get_verbosity(), logging.is_progress_bar_enabled())
    imagenet = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    prepare = BitImageProcessor(do_resize=False, do_center_crop=False, **imagenet)
    whole = Dinov2Model.from_pretrained(TINY_DINO)
    states = whole(**prepare(list(frames.numpy()), return_tensors="pt"), output_hidden_states=True)
    expected = whole.layernorm(states.hidden_states[blocks])[:, 1:].view(30, 6, 8, 16)
    torch.testing.assert_close(found.float(), expected, rtol=0, atol=0.03)


def test_frames_keep_their_proportions():
    assert Dino(TINY_DINO, 16, 1)(torch.zeros(1, 50, 100, 3).byte()).shape == (1, 2, 4, 16)


@pytest.mark.parametrize("fault", ["pickled", "damaged", "another network"])
def test_weights_that_cannot_be_had_are_named_in_one_line(fault, workdir, capfd):
    weights = shutil.copytree(TINY_DINO, workdir / "dino") / "model.safetensors"
    if fault == "pickled":
        torch.save(load_file(weights), weights.with_name("pytorch_model.bin"))
        weights.unlink()
    elif fault == "damaged":
        weights.write_bytes(weights.read_bytes()[:100])
    else:
        save_file({"other": torch.ones(1)}, weights, {"format": "pt"})
    with pytest.raises(PsdbenchError, match=r"^cannot load DINOv2's weights from dino .*\Z"):
        Dino("dino", 32, 1)
    assert capfd.readouterr() == ("", "")


def test_too_many_blocks_are_refused():
    with pytest.raises(PsdbenchError, match="has 2 blocks, not 3"):
        Dino(TINY_DINO, 32, 3)


def test_k_means_finds_clusters_that_are_there():
    torch.manual_seed(0)
    truth = torch.arange(200) % 3
    points = torch.nn.functional.normalize(torch.eye(8)[truth] + 0.1 * torch.randn(200, 8))
    assert adjusted_rand_score(truth, (points @ k_means(points, 3).T).argmax(1)) == 1


def test_clusters_keep_their_identity_on_footage_with_no_parts_named(workdir, cli):
    (workdir / "clip").mkdir()
    for time in range(40):
        frame = np.zeros((32, 64, 3), np.uint8)
        frame[6:14, 6 + time : 18 + time] = 255, 255, 120
        frame[18:26, 46 - time : 58 - time] = 120, 255, 255
        Image.fromarray(frame).save(f"clip/{time}.png")
    cli("import", "clip", "--name", "bars", "--size", 64, "--gap", 1)
    settings = TINY["dino-clusters"] | {"side": 128, "slots": 2}
    run = psdbench.load_run(psdbench.run("dino-clusters", "bars", settings=settings).folder)
    found = set()
    for time in (0, 20, 39):
        labels = run.segment(Image.open(f"clip/{time}.png"))
        found.add((labels[0, 0], labels[10, 12 + time], labels[22, 52 - time]))
    assert found in ({(0, 1, 2)}, {(0, 2, 1)})


def test_the_real_features_find_a_body_and_tell_its_parts_apart():
    try:
        Dino(DINOV2, 224, 1)
    except PsdbenchError:
        pytest.skip("DINOv2 cannot be downloaded")
    data = psdbench.generate("humanoid", 20)
    scores = psdbench.run("dino-clusters", data, settings={"samples": 16}, split="val").scores
    assert scores["mean_iou"] > 0.25
    assert scores["fg_ari"] > 0.35


def boxes(count, seed):
    """8×8 patches: a background and two boxes on it, which are of two among four kinds."""
    random = np.random.default_rng(seed)
    labels = np.zeros((count, 8, 8), int)
    for image in labels:
        for box, (top, left) in enumerate(random.integers(5, size=(2, 2)), 1):
            image[top : top + 4, left : left + 4] = box
    kinds = np.array([[0, *(1 + random.permutation(4)[:2])] for _ in labels])
    features = np.random.default_rng(0).normal(size=(5, 16))[
        kinds[np.arange(count)[:, None, None], labels]
    ]
    features[..., :2] = np.mgrid[-3.5:4, -3.5:4].transpose(1, 2, 0) / 2  # A ViT's hold the place.
    return torch.from_numpy(features + random.normal(0, 0.3, features.shape)).half(), labels


def test_dinosaur_learns_to_group_features():
    scores = []

    def agreement(model, seed):
        features, labels = boxes(20, seed)
        pairs = zip(
            labels.reshape(20, -1), model.slot_scores(features).argmax(1).flatten(1), strict=True
        )
        scores.append(np.mean([adjusted_rand_score(*pair) for pair in pairs]))
        return scores[-1]

    settings = TINY["dinosaur"] | {"steps": 400, "width": 64, "batch_size": 16, "decoded": 1}
    samples = {"features": boxes(1000, home.TRAIN)[0], "frame": torch.zeros(1000, 32, 32, 3)}
    assert home.check("dinosaur", settings, samples, agreement) > max(0.4, scores[0] + 0.2)
