"""The model: a nested Chinese restaurant process over trees, with a Gaussian process at each node.

docs/vector-analysis.md has the formulas.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from psdbench.errors import PsdbenchError
from psdbench.settings import setting
from psdbench.support.arrays import Floats, Ints
from psdbench.support.jit import kernel

type Tree = tuple[tuple[int, ...], ...]
"""Each dot's path of nodes from the root, 0."""
type Trees = Sequence[Tree] | Ints
"""Several trees, or what `as_array` makes of them."""


@dataclass(frozen=True)
class Params:
    """The authors' values. Their tau, lam and sigma2 suit distances and displacements near 1."""

    max_depth: int = setting(3, "the most nodes on a path, the root included", low=1, high=8)
    gamma: float = setting(1.0, "readiness to start a new branch", low=1e-12)
    alpha: float = setting(1.0, "reward for each pair of dots at the same depth")
    rho: float = setting(0.1, "cost of each level of each dot's depth")
    tau: float = setting(1.0, "variance of a node's flow field", low=1e-12)
    lam: float = setting(100.0, "squared distance over which a field changes", low=1e-12)
    sigma2: float = setting(0.01, "variance of the noise on velocities", low=1e-12)


@dataclass(frozen=True, eq=False)
class Model:
    """Motion as it is scored, frames × dots × (x, y), with a value for every parameter."""

    positions: Floats
    velocities: Floats
    params: Params
    weight: float = 1.0
    """What one frame is worth as evidence: less than 1 where frames repeat each other."""
    prior: float = 1.0
    """The prior probability of these parameters, where others are considered too."""

    def __post_init__(self) -> None:
        # The search updates inverses in place, and loses its precision beyond this.
        if self.params.tau > 1e7 * self.params.sigma2:
            raise PsdbenchError("sigma2 must be at least a ten-millionth of tau")

    @property
    def dots(self) -> int:
        return self.positions.shape[1]

    @cached_property
    def kernels(self) -> Floats:
        """Frames × dots × dots: how one node's field covaries between the dots."""
        return self.field_covariance(self.positions, self.positions)

    def field_covariance(self, here: Floats, there: Floats) -> Floats:
        squared = np.square(here[..., :, None, :] - there[..., None, :, :]).sum(-1)
        return self.params.tau * np.exp(-squared / (2 * self.params.lam))

    def covariances(self, paths: Ints) -> Floats:
        """Frames × dots × dots: how the dots' velocities covary on each axis."""
        return shared_nodes(paths) * self.kernels + self.params.sigma2 * np.eye(self.dots)


def canonical(paths: Iterable[Iterable[int]]) -> Tree:
    """Number the nodes by first appearance, so that equal trees are equal tuples.

    >>> canonical([[0, 7, 3], [0, 2], [0, 7, -1]])
    ((0, 1, 2), (0, 3), (0, 1))
    """
    numbers: dict[int, int] = {}
    return tuple(
        tuple(numbers.setdefault(node, len(numbers)) for node in path if node >= 0)
        for path in paths
    )


def without_repeats(tree: Tree) -> Tree:
    """Drop the nodes that hold the same dots as their parents.

    >>> without_repeats(((0, 1), (0, 1, 2), (0, 1)))
    ((0,), (0, 1), (0,))
    """
    sizes = Counter(itertools.chain(*tree))
    return canonical(
        [0, *(node for parent, node in itertools.pairwise(path) if sizes[node] < sizes[parent])]
        for path in tree
    )


def as_array(trees: Trees, depth: int) -> Ints:
    """Trees × dots × depth, with -1 beyond the end of each path."""
    if isinstance(trees, np.ndarray):
        return trees
    return np.array([[(*path, *[-1] * (depth - len(path))) for path in tree] for tree in trees])


def log_scores(model: Model, trees: Trees) -> Floats:
    paths = as_array(trees, model.params.max_depth)
    return log_likelihood(model, paths) + log_prior(model.params, paths) + math.log(model.prior)


def log_likelihood(model: Model, trees: Trees) -> Floats:
    """For each tree, the density of the velocities with the fields integrated out."""
    paths, velocities = as_array(trees, model.params.max_depth), model.velocities.astype(float)
    return model.weight * _log_likelihood(paths, model.kernels, velocities, model.params.sigma2)


def log_prior(params: Params, trees: Trees) -> Floats:
    return _log_prior(as_array(trees, params.max_depth), params.gamma, params.alpha, params.rho)


def component_fields(model: Model, tree: Tree, frame: int, places: Floats) -> Floats:
    """Nodes × places × 2: the posterior mean of each node's flow field in one frame."""
    covariance = model.covariances(as_array([tree], model.params.max_depth)[0])[frame]
    weights = np.linalg.solve(covariance, model.velocities[frame])
    return model.field_covariance(places, model.positions[frame]) @ (
        members(tree)[..., None] * weights
    )


def members(tree: Tree) -> Ints:
    """Nodes × dots: 1 where the dot's path passes through the node."""
    return np.array(
        [[node in path for path in tree] for node in range(max(map(max, tree)) + 1)], int
    )


@kernel
def shared_nodes(paths: Ints) -> Floats:
    dots, depth = paths.shape
    shared = np.zeros((dots, dots))
    for n, m, level in np.ndindex(dots, dots, depth):
        shared[n, m] += paths[n, level] == paths[m, level] and paths[n, level] >= 0
    return shared


@kernel
def _log_likelihood(trees: Ints, kernels: Floats, velocities: Floats, noise: float) -> Floats:
    frames, dots, _ = velocities.shape
    totals = np.full(len(trees), -frames * dots * math.log(2 * math.pi))
    # Cholesky's method is written out: on such small matrices LAPACK's overhead would dominate.
    root, (x, y, surprise) = np.empty((dots, dots, frames)), np.empty((3, dots, frames))
    variance, near = np.empty(frames), kernels.transpose(1, 2, 0).copy()
    for tree in range(len(trees)):
        shared, first = shared_nodes(trees[tree]), 0
        # A dot's row depends only on the dots before it, so the last tree's first rows may stand.
        while tree and first < dots and (trees[tree, first] == trees[tree - 1, first]).all():
            first += 1
        for n in range(first, dots):
            # Frames are the innermost loops, which lets the processor take several at once.
            for t in range(frames):
                variance[t] = shared[n, n] * near[n, n, t] + noise
                x[n, t], y[n, t] = velocities[t, n, 0], velocities[t, n, 1]
            for m in range(n):
                row = root[n, m]
                for t in range(frames):
                    row[t] = shared[n, m] * near[n, m, t]
                for earlier in range(m):
                    for t in range(frames):
                        row[t] -= root[n, earlier, t] * root[m, earlier, t]
                for t in range(frames):
                    row[t] /= root[m, m, t]
                    variance[t] -= row[t] * row[t]
                    x[n, t] -= row[t] * x[m, t]
                    y[n, t] -= row[t] * y[m, t]
            for t in range(frames):
                root[n, n, t] = math.sqrt(variance[t])
                x[n, t] /= root[n, n, t]
                y[n, t] /= root[n, n, t]
                surprise[n, t] = (x[n, t] ** 2 + y[n, t] ** 2) / 2 + math.log(variance[t])
        total = totals[tree]
        for t in range(frames):
            for n in range(dots):
                total -= surprise[n, t]
        totals[tree] = total
    return totals


@kernel
def _log_prior(trees: Ints, gamma: float, alpha: float, rho: float) -> Floats:
    """Seats the dots one after another; the order makes no difference."""
    count, dots, depth = trees.shape
    totals = np.zeros(count)
    for tree in range(count):
        through, onward = np.zeros((2, trees[tree].max() + 1))
        at_depth = np.zeros(depth + 1)
        for n in range(dots):
            path, length = trees[tree, n], 1
            while length < depth and path[length] >= 0:
                above, node = path[length - 1], path[length]
                totals[tree] += math.log((through[node] or gamma) / (onward[above] + gamma))
                through[node] += 1
                onward[above] += 1
                length += 1
            totals[tree] += alpha * at_depth[length] - rho * length
            at_depth[length] += 1
    return totals
