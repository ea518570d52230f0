"""PSD's components. Each latent dimension stands for one part, and has its own weights.

B is the batch, D the number of dimensions. Motions are B,D,2,H,W.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

KERNEL = 5


def leaky_stack(
    channels: Sequence[int],
    kernels: Sequence[int],
    strides: Sequence[int],
    slope: float,
    groups: int = 1,
) -> nn.Sequential:
    """Convolutions, with batch norm and leaky ReLU between them."""
    layers: list[nn.Module] = []
    for (inputs, outputs), kernel, stride in zip(pairwise(channels), kernels, strides, strict=True):
        if layers:
            layers += [nn.BatchNorm2d(inputs), nn.LeakyReLU(slope, inplace=True)]
        last = len(layers) == 3 * (len(kernels) - 1)
        padding = kernel // 2
        layers.append(nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=last))
    return nn.Sequential(*layers)


class KernelDecoder(nn.Module):
    """Turns each z_k into a kernel through its own MLP; all D run as batched matrix products."""

    def __init__(self, dimensions: int, freedoms: int = 1, taps: int = KERNEL**2) -> None:
        super().__init__()
        widths = (freedoms, 64, 128, 64, taps)
        self.weights = nn.ParameterList(
            torch.randn(dimensions, inputs, outputs) * (2 / inputs) ** 0.5
            for inputs, outputs in pairwise(widths)
        )
        self.norms = nn.ModuleList(nn.BatchNorm1d(dimensions * width) for width in widths[1:-1])
        self.bias = nn.Parameter(torch.zeros(dimensions, taps))

    def forward(self, latent: Tensor) -> Tensor:
        """B,D,taps from B,D,freedoms."""
        hidden = latent
        for weight, norm in zip(self.weights, self.norms, strict=False):
            hidden = torch.einsum("bdi,dio->bdo", hidden, weight)
            hidden = norm(hidden.flatten(1)).relu().view(hidden.shape)
        return torch.einsum("bdi,dio->bdo", hidden, self.weights[-1]) + self.bias


def cross_convolve(maps: Tensor, kernels: Tensor) -> Tensor:
    """Convolve every sample's map k with that sample's kernel k, as one grouped convolution."""
    groups = maps.shape[0] * maps.shape[1]
    stacked = maps.reshape(1, groups, *maps.shape[2:]).contiguous(memory_format=torch.channels_last)
    filters = kernels.reshape(groups, 1, KERNEL, KERNEL)
    return F.conv2d(stacked, filters, padding=KERNEL // 2, groups=groups).reshape(maps.shape)


class MotionDecoder(nn.Module):
    """Turns each convolved map into a local motion, with a stack of its own for each axis."""

    def __init__(self, dimensions: int, kernels: Sequence[int], slope: float = 0.2) -> None:
        super().__init__()
        channels = 2 * dimensions
        self.stack = leaky_stack(
            [channels] * (len(kernels) + 1), kernels, [1] * len(kernels), slope, channels
        )

    def forward(self, maps: Tensor) -> Tensor:
        both_axes = maps.repeat_interleave(2, 1).contiguous(memory_format=torch.channels_last)
        motions: Tensor = self.stack(both_axes)
        return motions.unflatten(1, (-1, 2))


class StructuralDescriptor(nn.Module):
    """The structural matrix S, shared by all scenes: S[i, k] says that i is an ancestor of k."""

    def __init__(self, dimensions: int, first_logit: float, gain: float) -> None:
        super().__init__()
        self.gain = gain  # Lets S learn faster than the networks.
        self.logits = nn.Parameter(torch.full((dimensions, dimensions), first_logit / gain))

    def forward(self, active: Tensor) -> Tensor:
        """S, with zeros on the diagonal and for dimensions that are not active."""
        allowed = (active[:, None] & active).fill_diagonal_(False)
        return (self.gain * self.logits).sigmoid() * allowed


def rigid_flow(masks: Tensor, velocities: Tensor, carries: Tensor) -> Tensor:
    """B,2,H,W: velocity i (of B,D,2) applied through mask k as far as `carries[i, k]` says."""
    return ((velocities.mT @ carries) @ masks.flatten(2)).unflatten(2, masks.shape[2:])
