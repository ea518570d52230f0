"""NEM's home task: telling three flying outlines apart, scored by adjusted mutual information.

python benchmarks/flying_shapes.py [NAME=VALUE...]
"""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from home import TRAIN, black_on_white, check
from scipy.ndimage import binary_erosion
from sklearn.metrics import adjusted_mutual_info_score

from psdbench.settings import Value, parse_changes
from psdbench.support.arrays import Bools

SIDE, SHAPES = 28, 3
FRAMES, TEST_FRAMES = 11, 21  # The published 20 steps in the test; half as many to train on.
SETTINGS: dict[str, Value] = {
    "resolution": SIDE,
    "slots": SHAPES,
    "frames": TEST_FRAMES,
    "steps": 7000,
    "state": 64,
    "dense": 256,
    "lr": 5e-3,
    "noise": 0.1,
}


def _outlines() -> Bools:
    """A 7×7 square and 7×12 triangles that point up and down, about two pixels thick."""
    rows, columns = np.mgrid[:7, :12]
    square, triangle = columns < 7, np.abs(columns - 5.5) < rows * 5.5 / 6 + 0.6
    hollow = [
        square & ~binary_erosion(square, iterations=2),
        triangle & ~binary_erosion(triangle, iterations=2),
    ]
    return np.array([*hollow, hollow[1][::-1]])


def flying_shapes(count: int, seed: int, frames: int = FRAMES) -> Bools:
    """N,T,K,H,W masks of shapes that fly straight and bounce off the walls."""
    random = np.random.default_rng(seed)
    kinds = random.integers(3, size=(count, 1, SHAPES))
    room = np.stack([np.full(kinds.shape, SIDE - 7), np.where(kinds, SIDE - 12, SIDE - 7)], 3)
    start, speed = random.random(room.shape) * room, random.uniform(-1.5, 1.5, room.shape)
    travel = start + speed * np.arange(frames)[:, None, None]
    corners = np.rint(room - np.abs(travel % (2 * room) - room)).astype(int)
    placed = np.pad(_outlines(), ((0, 0), (SIDE, SIDE), (SIDE, SIDE)))
    windows = np.lib.stride_tricks.sliding_window_view(placed, (SIDE, SIDE), (1, 2))
    return windows[kinds, SIDE - corners[..., 0], SIDE - corners[..., 1]]


def mutual_information(changes: Mapping[str, Value], count: int = 20_000) -> float:
    """The mean AMI on unseen clips, without the background and overlaps."""

    def measure(model: Any, seed: int) -> float:
        test = flying_shapes(500, seed, TEST_FRAMES)
        found, masks = model.predict({"sequence": black_on_white(test.max(2))}).numpy(), test[:, 0]
        scores = [
            adjusted_mutual_info_score(truth[alone], guess[alone], average_method="max")
            for truth, guess, alone in zip(masks.argmax(1), found, masks.sum(1) == 1, strict=True)
        ]
        return float(np.mean(scores))

    train = black_on_white(flying_shapes(count, TRAIN).max(2))
    return check("nem", {**SETTINGS, **changes}, {"sequence": train}, measure)


if __name__ == "__main__":
    print(f"AMI {mutual_information(parse_changes(sys.argv[1:])):.4f}")
