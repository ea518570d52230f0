"""Frozen DINOv2, and the baselines on its features."""

import shutil

import pytest
import torch
from every_method import TINY_DINO
from safetensors.torch import load_file, save_file
from transformers import BitImageProcessor, Dinov2Model
from transformers.utils import logging

from psdbench import PsdbenchError
from psdbench.baselines.dino.backbone import Dino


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
