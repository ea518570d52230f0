"""Baselines that are given the parts' true motion, and only have to find the tree."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from psdbench.errors import PsdbenchError
from psdbench.methods.batches import Batch, Input
from psdbench.methods.method import Method
from psdbench.scoring.prediction_files import MAX_SLOTS
from psdbench.settings import Settings, Untrained, setting
from psdbench.support.arrays import Floats, Ints
from psdbench.trees import ROOT
from psdbench.vector_analysis import Display, Params, Tree, analyse

from .comotion.velocities import likeliest_tree

_MOST_BATCHES = 20_000


class TreeMethod[S: Settings](Method[S]):
    """A method whose slots are the true parts, and whose whole answer is their parents."""

    train_inputs: ClassVar[tuple[Input, ...]] = ("position", "present")
    test_inputs = ()
    segments = False

    def __init__(self, settings: S, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        self.parents = nn.Buffer(torch.full((MAX_SLOTS,), ROOT))
        self.parts = nn.Buffer(torch.tensor(0))

    def find_parents(self, batches: Iterator[Batch]) -> Ints:
        raise NotImplementedError

    def calibrate(self, batches: Iterator[Batch]) -> None:
        parents = self.find_parents(batches)
        self.parts.fill_(len(parents))
        self.parents[: len(parents)] = torch.from_numpy(parents)

    def tree(self) -> Ints:
        return self.parents[: int(self.parts)].cpu().numpy()


class NoTree(TreeMethod[Untrained]):
    """Every part is a root."""

    settings_type = Untrained
    train_inputs = ("part_count",)

    def find_parents(self, batches: Iterator[Batch]) -> Ints:
        return np.full(int(next(batches)["part_count"]), ROOT)


@dataclass(frozen=True)
class SceneSettings(Untrained):
    scenes: int = setting(300, "scenes with every part in them to use", low=2, high=3000)


class CovarianceTree(TreeMethod[SceneSettings]):
    """The tree that best explains the covariance of the parts' velocities."""

    settings_type = SceneSettings

    def find_parents(self, batches: Iterator[Batch]) -> Ints:
        _, velocities = _full_scenes(batches, self.settings.scenes)
        covariance = np.einsum("nka,nlb->klab", velocities, velocities) / len(velocities)
        return likeliest_tree(covariance, noise=0.03 * velocities.std())


@dataclass(frozen=True)
class VectorAnalysisSettings(SceneSettings):
    speed: float = setting(1.5, "the deviation to which velocities are scaled", low=0.01, high=100)
    max_depth: int = setting(4, "the most nodes on a path", low=1, high=8)


class VectorAnalysis(TreeMethod[VectorAnalysisSettings]):
    """Gershman et al.'s model, with a few hundred scenes as the frames of one display."""

    settings_type = VectorAnalysisSettings

    def find_parents(self, batches: Iterator[Batch]) -> Ints:
        settings = self.settings
        positions, velocities = _full_scenes(batches, settings.scenes)
        velocities *= settings.speed / velocities.std()
        # Across a unit square, the default fields are nearly uniform, as the parts' motions are.
        params = asdict(Params(settings.max_depth))
        display = Display(positions / max(self.size), velocities, params)
        paths = analyse(display, seed=int(torch.randint(2**31, ()))).paths
        return parents_from_paths(paths, np.square(velocities).mean((0, 2)))


def parents_from_paths(paths: Tree, variances: Floats) -> Ints:
    """A part's parent has the longest proper prefix of its path; of several, the slowest.

    >>> parents_from_paths(((0, 1, 2), (0,), (0, 1), (0, 1)), np.array([3, 1, 2.5, 2])).tolist()
    [3, -1, 1, 1]
    """

    def parent(path: tuple[int, ...]) -> int:
        above = [k for k, other in enumerate(paths) if other == path[:-1][: len(other)]]
        return max(above, key=lambda k: (len(paths[k]), -variances[k]), default=ROOT)

    return np.array([parent(path) for path in paths])


def _full_scenes(batches: Iterator[Batch], count: int) -> tuple[Floats, Floats]:
    """N,K,2 first positions and velocities, in scenes where every part is present."""
    tracks: list[Floats] = []
    for batch in islice(batches, _MOST_BATCHES):
        tracks += list(batch["position"][batch["present"].all(1), :2].cpu().numpy())
        if len(tracks) >= count:
            first, second = np.array(tracks[:count], float).swapaxes(0, 1)
            return first, second - first
    raise PsdbenchError(
        f"only {len(tracks)} of the scenes tried hold every part; {count} are needed"
    )
