"""The terms of PSD's loss: reconstruction + beta × KL + gamma × local motion."""

from torch import Tensor

ACTIVE_KL = 0.3
"""A dimension is active if its mean KL is above this."""


def kl_divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Each dimension's divergence from the unit Gaussian, averaged over the batch."""
    return (mean.square() + log_variance.exp() - 1 - log_variance).mean(0) / 2


def lengths(motions: Tensor) -> Tensor:
    """B,D,H,W lengths of the motions, with a finite gradient at zero."""
    return (motions.square().sum(2) + 1e-6).sqrt()


def local_motion_penalty(motions: Tensor) -> Tensor:
    """Is smallest when what a part shares with its parent is left to the parent."""
    return lengths(motions).mean((0, 2, 3)).sum()
