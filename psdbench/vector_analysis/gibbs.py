"""Gibbs sampling of one dot's path at a time.

Moving a dot changes one row and column of each frame's covariance, so the inverses are updated
in place and a sweep costs no more than a few factorisations.
"""

import math

import numpy as np

from psdbench.support.arrays import Floats, Ints
from psdbench.support.jit import kernel

from .model import Model, Tree, as_array, canonical


def sweep(model: Model, tree: Tree, temperature: float, random: np.random.Generator) -> Tree:
    """Draw every dot's path once, given the others. Temperature 1 samples the posterior."""
    params = model.params
    paths = as_array([tree], params.max_depth)[0]
    precisions = np.linalg.inv(model.covariances(paths))
    _sweep(
        paths,
        precisions,
        (model.kernels, model.velocities.astype(float)),
        (params.gamma, params.alpha, params.rho, params.tau, params.sigma2, model.weight),
        temperature,
        random,
    )
    return canonical(paths.tolist())


@kernel
def _sweep(
    paths: Ints,
    precisions: Floats,
    data: tuple[Floats, Floats],
    params: tuple[float, float, float, float, float, float],
    temperature: float,
    random: np.random.Generator,
) -> None:
    kernels, velocities = data
    gamma, alpha, rho, tau, noise, worth = params
    dots, depth = paths.shape
    for dot in np.argsort(random.random(dots)):
        paths[dot] = -1
        parents, levels = _renumber(paths)
        weights = _log_prior_of_options(paths, parents, levels, gamma, alpha, rho)
        for t in range(len(kernels)):
            _add_outer(precisions[t], precisions[t, dot].copy(), -1 / precisions[t, dot, dot])
            precisions[t, dot], precisions[t, :, dot] = 0, 0
            explained, errors = _predict(
                paths, parents, precisions[t], kernels[t, dot], velocities[t], dot
            )
            for node in range(len(parents)):
                for last in range(levels[node], depth):
                    variance = tau * (last + 1) + noise - explained[node]
                    surprise = math.log(variance) + errors[node] / (2 * variance)
                    weights[node, last] -= worth * surprise
        # The largest of log weights plus Gumbel noise is a draw from them.
        choice = np.argmax(
            weights / temperature - np.log(random.standard_exponential(weights.shape))
        )
        node, last = divmod(choice, depth)
        for level in range(levels[node] + 1, last + 1):
            paths[dot, level] = len(parents) + level
        while node >= 0:
            paths[dot, levels[node]], node = node, parents[node]
        shared = ((paths == paths[dot]) & (paths >= 0)).sum(1)
        for t in range(len(kernels)):
            _insert(precisions[t], shared * kernels[t, dot], noise, dot)


@kernel
def _renumber(paths: Ints) -> tuple[Ints, Ints]:
    """Number the nodes in use from 0, parents first. Returns each one's parent and level."""
    numbers = np.full(max(int(paths.max()), 0) + 1, -1)
    parents, levels = np.full(paths.size + 1, -1), np.zeros(paths.size + 1, np.int64)
    numbers[0], count = 0, 1
    for path in paths:
        for level in range(1, (path >= 0).sum()):
            if numbers[path[level]] < 0:
                numbers[path[level]], parents[count], levels[count] = count, path[level - 1], level
                count += 1
            path[level] = numbers[path[level]]
    return parents[:count], levels[:count]


@kernel
def _log_prior_of_options(
    paths: Ints, parents: Ints, levels: Ints, gamma: float, alpha: float, rho: float
) -> Floats:
    """Entry [node, last]: go to that node, then through new ones down to level `last`."""
    depth = paths.shape[1]
    through, onward, reach = np.zeros((3, len(parents)))
    at_depth = np.zeros(depth + 1)
    for path in paths:
        length = (path >= 0).sum()
        at_depth[length] += 1
        for level in range(1, length):
            through[path[level]] += 1
            onward[path[level - 1]] += 1
    weights = np.full((len(parents), depth), -np.inf)
    for node, parent in enumerate(parents):
        if parent >= 0:
            reach[node] = reach[parent] + math.log(through[node] / (onward[parent] + gamma))
        for last in range(levels[node], depth):
            branch = math.log(gamma / (onward[node] + gamma)) if last > levels[node] else 0.0
            weights[node, last] = (
                reach[node] + branch + alpha * at_depth[last + 1] - rho * (last + 1)
            )
    return weights


@kernel
def _predict(
    paths: Ints, parents: Ints, precision: Floats, near: Floats, velocities: Floats, dot: int
) -> tuple[Floats, Floats]:
    """For the dot at each node: the variance that the others explain, and its squared error."""
    nodes, dots = len(parents), len(paths)
    covariances, weights = np.zeros((2, nodes, dots))
    for other in range(dots):
        for passed in paths[other]:
            if passed < 0:
                break
            covariances[passed, other] = near[other]
            for n in range(dots):
                weights[passed, n] += near[other] * precision[other, n]
    explained, errors = np.zeros((2, nodes))
    for node, parent in enumerate(parents):
        x, y = velocities[dot, 0], velocities[dot, 1]
        for n in range(dots):
            if parent >= 0:
                covariances[node, n] += covariances[parent, n]
                weights[node, n] += weights[parent, n]
            explained[node] += weights[node, n] * covariances[node, n]
            x -= weights[node, n] * velocities[n, 0]
            y -= weights[node, n] * velocities[n, 1]
        errors[node] = x * x + y * y
    return explained, errors


@kernel
def _insert(precision: Floats, covariances: Floats, noise: float, dot: int) -> None:
    weights = precision @ covariances
    variance = covariances[dot] + noise - weights @ covariances
    weights[dot] = -1
    _add_outer(precision, weights, 1 / variance)


@kernel
def _add_outer(matrix: Floats, vector: Floats, scale: float) -> None:
    for row in range(len(vector)):
        factor = scale * vector[row]
        for column in range(len(vector)):
            matrix[row, column] += factor * vector[column]
