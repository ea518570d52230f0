"""The local-motion term of PSD's loss: reconstruction + beta × KL + gamma × local motion."""

from torch import Tensor


def lengths(motions: Tensor) -> Tensor:
    """B,D,H,W lengths of the motions, with a finite gradient at zero."""
    return (motions.square().sum(2) + 1e-6).sqrt()


def local_motion_penalty(motions: Tensor) -> Tensor:
    """Is smallest when what a part shares with its parent is left to the parent."""
    return lengths(motions).mean((0, 2, 3)).sum()
