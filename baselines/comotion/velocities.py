"""Parts' velocities as one zero-mean Gaussian.

Its covariance is S,S,2,2: entry [k, l] is that of part k's velocity with part l's.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from psdbench.support.arrays import Floats, Ints

_FREEDOM = 4.0  # Of Student's t: estimated flow is often far off.
_NEVER = -1e4


class Pairs(NamedTuple):
    """B,P pairs of pixels. The difference of their flows is split by the line that joins them."""

    flows: Tensor  # B,P,4
    distance: Tensor
    along: Tensor
    """Exactly 0 on a rigid body, however far it turns."""
    across: Tensor

    @classmethod
    def of(cls, flows: Tensor, pixels: Tensor, width: int) -> Pairs:
        """From the B,2P,2 flows at B,2P pixels, which pair up with their neighbours."""
        places = torch.stack([pixels % width, pixels // width], 2) + flows / 2
        line, change = (values[:, ::2] - values[:, 1::2] for values in (places, flows))
        line = line + 1e-3  # A pixel may be drawn twice.
        distance = line.norm(dim=2)
        along = (line * change).sum(2) / distance
        across = (line[..., 0] * change[..., 1] - line[..., 1] * change[..., 0]) / distance
        return cls(flows.view(len(flows), -1, 4), distance, along, across)


def pair_log_density(flows: Tensor, covariance: Tensor, noise: Tensor | float) -> Tensor:
    """...,S,S: the log density, plus 2 log 2π, of two pixels' flows (...,4) on two parts."""
    parts = len(covariance)
    second = covariance.diagonal().permute(2, 0, 1).expand(parts, -1, -1, -1)
    upper = torch.cat([second.transpose(0, 1), covariance], 3)
    lower = torch.cat([covariance.mT, second], 3)
    joint = torch.cat([upper, lower], 2) + noise**2 * torch.eye(4, device=flows.device)
    same = _NEVER * torch.eye(parts, device=flows.device).flatten()
    return _log_gaussians(flows, joint.flatten(0, 1), same).unflatten(-1, (parts, parts))


def rigid_log_density(pairs: Pairs, covariance: Tensor, spins: Tensor, noise: Tensor) -> Tensor:
    """B,P,S: the same for two pixels on one part, which turns by about `spins` radians."""
    own = covariance.diagonal().permute(2, 0, 1)
    total = pairs.flows[..., :2] + pairs.flows[..., 2:]
    shared = _log_gaussians(total / 2**0.5, 2 * own + noise**2 * torch.eye(2, device=own.device))
    sideways = noise**2 + (pairs.distance[..., None] * spins).square() / 2
    squared = (pairs.along[..., None] / noise).square() + pairs.across[..., None] ** 2 / sideways
    tail = (_FREEDOM / 2 + 1) * (1 + squared / (2 * _FREEDOM)).log()
    return shared - noise.log() - sideways.log() / 2 - tail


def _log_gaussians(values: Tensor, covariances: Tensor, offsets: Tensor | float = 0) -> Tensor:
    precision = torch.linalg.inv_ex(covariances).inverse.flatten(1)
    products = (values[..., None] * values[..., None, :]).flatten(-2)
    return F.linear(products, precision / -2, offsets - covariances.slogdet().logabsdet / 2)


def likeliest_tree(covariance: Floats, noise: float | np.floating) -> Ints:
    """The parents under which velocities are likeliest, if each adds its own to its parent's.

    The likelihood is a sum over parts, each the better the less its own motion varies. A parent
    varies less than its child, and keeping to that rules cycles out.
    """
    own, floor = np.einsum("kkab->kab", covariance), noise**2 * np.eye(2)
    variance = np.einsum("kaa->k", own)
    difference = own[:, None] + own - covariance - covariance.swapaxes(0, 1)
    as_child = np.linalg.slogdet(difference + floor).logabsdet
    as_child[variance[:, None] >= variance] = np.inf
    as_root = np.linalg.slogdet(own + floor).logabsdet
    return np.vstack([as_root, as_child]).argmin(0) - 1
