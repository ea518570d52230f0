"""NRI's home task: which of five masses are joined by springs? Published accuracy: 0.999.

python benchmarks/springs.py [NAME=VALUE...]
"""

import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from psdbench import devices, registry
from psdbench.arrays import Floats
from psdbench.batches import Batch
from psdbench.jit import kernel
from psdbench.settings import Value, make_settings, parse_changes
from psdbench.training import Trainer

MASSES, FRAMES, WALL = 5, 50, 5.0
TICK, TICKS_A_FRAME = 0.001, 100


class Springs:
    """Simulated trajectories, served as the training loop's batches."""

    seconds = 0.0

    def __init__(self, count: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        joined = np.triu(random.random((count, MASSES, MASSES)) < 0.5, 1)
        self.edges = torch.from_numpy(joined | joined.mT)
        place, speed = random.normal(0, 0.5, (2, count, MASSES, 2))
        speed *= 0.5 / np.linalg.norm(speed, axis=2, keepdims=True)
        # With the scenes innermost, the simulation's loops are vectorised.
        state = (np.moveaxis(a, 0, -1).copy() for a in (place, speed, 0.1 * self.edges.numpy()))
        self.position = torch.from_numpy(np.moveaxis(_simulate(*state), -1, 0).copy()).float()

    def batch(self, indices: torch.Tensor) -> Batch:
        present = torch.ones(len(indices), MASSES, dtype=torch.bool)
        return {"position": self.position[indices], "present": present}

    def shuffled(self, size: int, seed: int, step: int) -> Batch:
        return self.batch(torch.randint(len(self.position), (size,)))


@kernel
def _simulate(place: Floats, speed: Floats, stiffness: Floats) -> Floats:
    frames = np.empty((FRAMES, *place.shape))
    for frame in range(FRAMES):
        for _ in range(TICKS_A_FRAME):
            for mass, axis, other in np.ndindex(MASSES, 2, MASSES):
                v, x, y = speed[mass, axis], place[mass, axis], place[other, axis]
                for scene in range(len(v)):
                    v[scene] += TICK * stiffness[mass, other, scene] * (y[scene] - x[scene])
            x, v = place.reshape(-1), speed.reshape(-1)
            for index in range(len(x)):
                x[index] += TICK * v[index]
                if abs(x[index]) > WALL:
                    x[index], v[index] = np.sign(x[index]) * 2 * WALL - x[index], -v[index]
        frames[frame] = place
    return frames


def edge_accuracy(changes: Mapping[str, Value], count: int = 50_000) -> tuple[float, float]:
    """Train NRI. Returns its accuracy on unseen systems, and its training samples a second."""
    kind, device = registry.find("method", "nri"), torch.device("cpu")
    settings = make_settings(kind.settings_type, {"length": FRAMES - 1, "steps": 6000, **changes})
    devices.tune(device)
    torch.manual_seed(0)
    model, test = kind(settings, (0, 0)), Springs(count // 5, seed=1)
    with tempfile.TemporaryDirectory() as folder:
        trainer = Trainer(model, Springs(count, seed=0), 0, device, Path(folder))
        trainer.train("nri on springs")
    with torch.no_grad():
        edges, pairs = model.edge_probabilities(test.batch(torch.arange(len(test.edges))))
    # Type 0 sends nothing, so there is no choice of which type means "joined".
    accuracy = ((edges > 0.5) == test.edges)[pairs > 0].float().mean()
    return float(accuracy), settings.steps * settings.batch_size / trainer.seconds


if __name__ == "__main__":
    accuracy, speed = edge_accuracy(parse_changes(sys.argv[1:]))
    print(f"edge accuracy {accuracy:.4f}, {speed:.0f} samples/s")
