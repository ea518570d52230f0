"""Settings with which each built-in method gets through a whole run in a moment."""

from tempfile import TemporaryDirectory

import torch
from transformers import Dinov2Config, Dinov2Model

from psdbench import registry

_FOLDER = TemporaryDirectory()
TINY_DINO = _FOLDER.name
"""A folder with a DINOv2 of two narrow blocks, patches of 4 pixels and random weights."""
with torch.random.fork_rng([]):
    torch.manual_seed(0)
    _SIZES = {"hidden_size": 16, "num_attention_heads": 2, "patch_size": 4, "image_size": 32}
    Dinov2Model(Dinov2Config(num_hidden_layers=2, **_SIZES)).save_pretrained(TINY_DINO)

_FEW = {"steps": 4, "batch_size": 2}
_SEGMENTER = _FEW | {"batch_size": 64, "width": 4, "head_width": 8, "pairs": 16}
_EM = _FEW | {"width": 2, "dense": 8, "resolution": 16}
_DINO = {"weights": TINY_DINO, "side": 32, "blocks": 1, "samples": 8, "slots": 3}
TINY = {
    "co-part": _FEW | {"width": 4, "slots": 3},
    "colour": {},
    "comotion": _SEGMENTER,
    "covariance-tree": {"scenes": 5},
    "cvae3d": _FEW | {"width": 4},
    "dino-clusters": _DINO,
    "dinosaur": _FEW | _DINO | {"width": 8},
    "flow-clusters": {},
    "linkage": _SEGMENTER | {"slots": 4},
    "nem": _EM,
    "no-tree": {},
    "nri": _FEW | {"encoder_width": 8, "decoder_width": 8},
    "psd": _FEW | {"width": 4, "dimensions": 4},
    "psd-paper": _FEW | {"dimensions": 2, "decoder_width": 1},
    "rnem": _EM,
    "slot-attention": _FEW | {"width": 4, "resolution": 16},
    "still": {},
    "supervised": _SEGMENTER,
    "vector-analysis": {"scenes": 5},
}
METHODS = registry.names("method")
"""A new method fails the tests until it has its settings above."""


def frame_size(method):
    return 128 if method == "psd-paper" else 32
