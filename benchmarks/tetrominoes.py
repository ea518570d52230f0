"""Slot Attention's home task: three shaded tetrominoes. Published foreground ARI: 0.995.

python benchmarks/tetrominoes.py [NAME=VALUE...]
"""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from home import TRAIN, check
from sklearn.metrics import adjusted_rand_score

from psdbench.settings import Value, parse_changes
from psdbench.support.arrays import Array, Bools

SIDE, CELL, PIECES = 35, 5, 3
SETTINGS: dict[str, Value] = {
    "resolution": SIDE,
    "slots": PIECES + 1,
    "steps": 18_000,
    "widening": 4,
    "layers": 3,
    "decoded": 0.15,
    "muon_lr": 0.008,
    "lr": 2e-3,
    "cooldown": 0.95,
}
_SHAPES = ("####", "##/##", "###/.#.", "###/#..", "###/..#", "##./.##", ".##/##.")
_COLOURS = np.array([(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0), (1, 0, 1), (0, 1, 1)])


def _pieces() -> list[Bools]:
    """The 19 tetrominoes that differ when they may not be turned."""
    cells = [np.array([list(row) for row in shape.split("/")]) == "#" for shape in _SHAPES]
    turned = [np.rot90(shape, turns) for shape in cells for turns in range(4)]
    return list({(shape.shape, shape.tobytes()): shape for shape in turned}.values())


def tetrominoes(count: int, seed: int) -> tuple[Array, Array]:
    """Images and labels. Pieces lie anywhere, may touch and may share a colour."""
    random = np.random.default_rng(seed)
    bevel = np.full((CELL, CELL), 191, np.uint8)
    bevel[0], bevel[:, 0], bevel[-1], bevel[:, -1] = 255, 223, 95, 127
    sprites = [np.kron(piece, bevel) for piece in _pieces()]
    images = np.zeros((count, SIDE, SIDE, 3), np.uint8)
    labels = np.zeros((count, SIDE, SIDE), np.uint8)
    for image, label in zip(images, labels, strict=True):
        while (placed := label.max()) < PIECES:
            sprite = sprites[random.integers(len(sprites))]
            top, left = random.integers(SIDE + 1 - np.array(sprite.shape))
            box = np.s_[top : top + sprite.shape[0], left : left + sprite.shape[1]]
            if not label[box][sprite > 0].any():
                label[box][sprite > 0] = placed + 1
                image[box] += (sprite[..., None] * _COLOURS[random.integers(6)]).astype(np.uint8)
    return images, labels


def foreground_ari(changes: Mapping[str, Value], count: int = 60_000) -> float:
    """The mean ARI on unseen images."""

    def measure(model: Any, seed: int) -> float:
        images, labels = tetrominoes(320, seed)
        pairs = zip(labels, model.predict({"frame": torch.from_numpy(images)}).numpy(), strict=True)
        return float(np.mean([adjusted_rand_score(a[a > 0], b[a > 0]) for a, b in pairs]))

    train = torch.from_numpy(tetrominoes(count, TRAIN)[0])
    return check("slot-attention", {**SETTINGS, **changes}, {"frame": train}, measure)


if __name__ == "__main__":
    print(f"foreground ARI {foreground_ari(parse_changes(sys.argv[1:])):.4f}")
