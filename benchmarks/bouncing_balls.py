"""R-NEM's home task: does modelling interactions predict colliding balls better than NEM does?

python benchmarks/bouncing_balls.py [NAME=VALUE...]
"""

import sys
from collections.abc import Mapping
from functools import cache, partial
from itertools import combinations
from typing import Any

import numpy as np
import torch
from home import TRAIN, black_on_white, check
from torch.nn import functional as F

from psdbench.settings import Value, parse_changes
from psdbench.support.arrays import Bools, Floats

SIDE, BALLS, FRAMES, TICKS = 32, 4, 13, 4
SETTINGS: dict[str, Value] = {
    "resolution": SIDE,
    "slots": BALLS + 1,
    "steps": 2500,
    "state": 64,
    "width": 8,
    "lr": 5e-3,
}
_SETTLING = 5  # Steps that go unscored while the slots find their balls.


def simulate(count: int, seed: int) -> tuple[Floats, Floats, Floats]:
    """N,T,K,2 places and velocities, and N,K radii. A larger ball is six times as heavy."""
    random = np.random.default_rng(seed)
    heavy = random.random((count, BALLS)) < 0.5
    radius, mass = np.where(heavy, 4.0, 3.2), np.where(heavy, 6.0, 1.0)
    quarters = np.array([(1, 1), (1, 3), (3, 1), (3, 3)]) * SIDE / 4
    place = quarters + random.uniform(-4, 4, (count, BALLS, 2))
    speed = random.normal(0, 1, place.shape) / np.sqrt(mass)[..., None] ** 0.5
    history = []
    for _ in range((20 + FRAMES) * TICKS):  # The first frames only mix the balls.
        place += speed / TICKS
        outward = np.where(speed < 0, place, SIDE - place) < radius[..., None]
        speed[outward] *= -1
        for a, b in combinations(range(BALLS), 2):
            apart = place[:, a] - place[:, b]
            squared = np.square(apart).sum(1)
            closing = ((speed[:, a] - speed[:, b]) * apart).sum(1)
            hit = (squared < (radius[:, a] + radius[:, b]) ** 2) & (closing < 0)
            push = (2 * hit * closing / squared / (mass[:, a] + mass[:, b]))[:, None] * apart
            speed[:, a] -= mass[:, b, None] * push
            speed[:, b] += mass[:, a, None] * push
        history.append((place.copy(), speed.copy()))
    places, speeds = np.array(history[-FRAMES * TICKS :: TICKS]).transpose(1, 2, 0, 3, 4)
    return places, speeds, radius


def bouncing_balls(count: int, seed: int) -> Bools:
    """N,T,H,W masks of all the balls."""
    places, _, radius = simulate(count, seed)
    squared = np.square(np.arange(SIDE, dtype=np.float32) + 0.5 - places[..., None].astype("f4"))
    clips = np.zeros((count, FRAMES, SIDE, SIDE), bool)
    for ball in range(BALLS):
        room = (radius[:, ball, None, None] ** 2 - squared[:, :, ball, 1]).astype("f4")
        clips |= squared[:, :, ball, 0, None] < room[..., None]
    return clips


def next_frame_loss(method: str, changes: Mapping[str, Value], count: int = 20_000) -> float:
    """The squared error a frame of the darkest slot's prediction, on unseen clips."""
    unseen = cache(partial(bouncing_balls, 500))

    def measure(model: Any, seed: int) -> float:
        test = unseen(seed)
        # With the noise of training: a network that has learnt to see through it expects it.
        steps = model.train().iterate({"sequence": black_on_white(test)})[_SETTLING:]
        darkness = torch.stack([-step.means.mean(4).amin(1) for step in steps], 1)
        targets = torch.from_numpy(test[:, : len(steps)]).flip(1).float()
        return float(F.mse_loss(darkness, targets)) * SIDE**2

    train = black_on_white(bouncing_balls(count, TRAIN))
    return check(method, {**SETTINGS, **changes}, {"sequence": train}, measure)


if __name__ == "__main__":
    for name in ("nem", "rnem"):
        print(f"{name}: next-frame loss {next_frame_loss(name, parse_changes(sys.argv[1:])):.2f}")
