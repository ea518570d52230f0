"""Parts' velocities as one zero-mean Gaussian.

Its covariance is S,S,2,2: entry [k, l] is that of part k's velocity with part l's.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from psdbench.arrays import Floats, Ints


def pair_log_density(flows: Tensor, covariance: Tensor, noise: float) -> Tensor:
    """...,S,S: the log density, up to a constant, of two pixels' flows (...,4) on parts k and l."""
    parts = len(covariance)
    second = covariance.diagonal().permute(2, 0, 1).expand(parts, -1, -1, -1)
    upper = torch.cat([second.transpose(0, 1), covariance], 3)
    lower = torch.cat([covariance.mT, second], 3)
    joint = torch.cat([upper, lower], 2) + noise**2 * torch.eye(4, device=flows.device)
    precision = torch.linalg.inv_ex(joint).inverse.reshape(-1, 16)
    log_determinant = torch.linalg.slogdet(joint).logabsdet.flatten()
    products = (flows[..., None] * flows[..., None, :]).flatten(-2)
    return F.linear(products, precision / -2, log_determinant / -2).unflatten(-1, (parts, parts))


def likeliest_tree(covariance: Floats, noise: float) -> Ints:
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
