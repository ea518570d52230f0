"""Parts as rigid bodies: fitting their motion, finding their joints, and drawing new motion.

Places and displacements are complex numbers, x + iy. B is the batch and S the parts.
Trees are B,S: one for each image.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree
from torch import Tensor

from psdbench.support.arrays import Bools, Ints
from psdbench.trees import ROOT, subtrees

_POINTS = 48
_FEWEST_PIXELS = 0.001  # The share of an image below which a slot counts as absent.
_TOUCH, _USUALLY = 6.0, 0.4  # Pixels between two slots' points, and a share of the scenes.
_TOUCH_SCENES = 128
_REWEIGHTINGS = 4
_STIFFNESS = 0.5  # In squared pixels. It keeps a speck from spinning.


def areas_of(labels: Tensor, slots: int) -> Tensor:
    """B,1+S: the pixels of the background, and of each part."""
    flat = labels.flatten(1)
    return flat.new_zeros(len(flat), slots + 1).scatter_add_(1, flat, torch.ones_like(flat))


class Bodies(NamedTuple):
    """Where each slot is in each image."""

    points: Tensor  # B,S,M: some of its pixels
    present: Tensor  # B,S

    @classmethod
    def of(cls, labels: Tensor, slots: int) -> Bodies:
        flat, width = labels.flatten(1), labels.shape[2]
        areas = areas_of(labels, slots)
        shares = (torch.arange(_POINTS, device=flat.device) + 0.5) / _POINTS
        ranks = areas.cumsum(1)[:, :-1, None] + (shares * areas[:, 1:, None]).long()
        order = flat.to(torch.uint8).argsort(dim=1, stable=True)
        pixels = order.gather(1, ranks.flatten(1).clamp(max=flat.shape[1] - 1)).view(ranks.shape)
        points = torch.complex((pixels % width).float(), (pixels // width).float())
        return cls(points, areas[:, 1:] > _FEWEST_PIXELS * flat.shape[1])

    def joints(self, parents: Tensor) -> Tensor:
        """B,S: each part's point nearest to its parent's centre, or a root's own centre."""
        centres = self.points.mean(2)
        nearest = (self.points - _of_parents(centres, parents)[..., None]).abs().argmin(2, True)
        return torch.where(parents == ROOT, centres, self.points.gather(2, nearest)[..., 0])


class Parts(NamedTuple):
    """What was found in B images. Several parts of one may be pieces of the same slot."""

    labels: Tensor  # B,H,W
    bodies: Bodies
    slots: Tensor  # B,S


class Motions(NamedTuple):
    """A point p of a slot moves by `shift + spin * p`. Both are ...,S."""

    shift: Tensor
    spin: Tensor

    @classmethod
    def fit(cls, bodies: Bodies, flow: Tensor, turns: bool) -> Motions:
        """Least squares, reweighted so that a few wrong pixels change nothing."""
        points, images = bodies.points, torch.arange(len(flow), device=flow.device)[:, None, None]
        moves = torch.view_as_complex(flow[images, points.imag.long(), points.real.long()])
        errors = moves - torch.complex(moves.real.median(2)[0], moves.imag.median(2)[0])[..., None]
        for _ in range(_REWEIGHTINGS):
            sizes = errors.abs()
            weights = 1 / (1e-3 + sizes.median(2, keepdim=True).values + sizes).square()
            weights = weights / weights.sum(2, keepdim=True)
            centre, mean = ((weights * values).sum(2, keepdim=True) for values in (points, moves))
            levers = points - centre
            inertia = (weights * levers.abs().square()).sum(2, keepdim=True) + _STIFFNESS
            spin = (weights * levers.conj() * (moves - mean)).sum(2, keepdim=True) / inertia
            spin = spin * turns
            errors = moves - mean - spin * levers
        return cls((mean - spin * centre)[..., 0], spin[..., 0])

    def of_points(self, points: Tensor) -> Tensor:
        return self.shift[..., None] + self.spin[..., None] * points

    def flow(self, labels: Tensor) -> Tensor:
        """B,N,H,W,2 from B,N,S motions. The background stays still."""
        rows, columns = (torch.arange(n, device=labels.device).float() for n in labels.shape[1:])
        index = labels.flatten(1)[:, None].expand(-1, self.shift.shape[1], -1)
        shift, spin = (torch.nn.functional.pad(each, (1, 0)).gather(2, index) for each in self)
        flow = shift + spin * torch.complex(columns, rows[:, None]).flatten()
        return torch.view_as_real(flow).unflatten(2, labels.shape[1:])


def join(batches: Sequence[tuple[Bodies, Motions]], count: int) -> tuple[Bodies, Motions]:
    """The first `count` parts of all the batches' images."""
    rows = ((*bodies, *motions) for bodies, motions in batches)
    columns = [torch.cat(each)[:, :count] for each in zip(*rows, strict=True)]
    return Bodies(*columns[:2]), Motions(*columns[2:])


def partings(bodies: Bodies, motions: Motions) -> Tensor:
    """B,S,S,M: how far part i's motion is from part k's, at some of k's points."""
    points = bodies.points[:, :, ::2]
    others = Motions(*(each[..., None] for each in motions)).of_points(points[:, None])
    return (others - motions.of_points(points)[:, None]).abs()


def jointed_tree(bodies: Bodies, motions: Motions, join_touching: bool = False) -> Ints:
    """The minimum spanning tree of the slots and the background, by how far two move apart.

    That is measured where they agree best: at a joint they do not part at all. Each branch from
    the background is then rooted at its slowest slot.

    A body that mostly rests hangs from the background in several places. `join_touching` joins
    branches that usually touch, and roots what it has joined at the largest slot.
    """
    moves, present = motions.of_points(bodies.points[:, :, ::2]), bodies.present.float()
    count = present.shape[1]

    def mean(values: Tensor, weights: Tensor) -> Tensor:
        return ((values * weights).sum(0) + 1e3 * (weights.sum(0) == 0)) / weights.sum(0).clamp(1)

    gaps = partings(bodies, motions).amin(3)
    costs = np.zeros((count + 1, count + 1))
    costs[1:, 1:] = mean((gaps + gaps.mT) / 2, present[:, :, None] * present[:, None]).cpu().numpy()
    costs[0, 1:] = mean(moves.abs().amin(2), present).cpu().numpy()
    links = minimum_spanning_tree(np.triu(costs + 1, 1))[1:, 1:]
    speeds = mean(moves.abs().mean(2), present).cpu().numpy()
    _, apart = connected_components(links, directed=False)
    if join_touching:
        bridges = np.triu(costs[1:, 1:] + 2, 1) * _usually_touch(bodies)
        links = minimum_spanning_tree(np.where(links.toarray() > 0, 1, bridges))
    sizes = (bodies.points.var(2) * present).mean(0).cpu().numpy()
    branches, branch = connected_components(links, directed=False)
    parents = np.full(count, ROOT)
    for number in range(branches):
        ranks = -sizes if np.ptp(apart[branch == number]) else speeds
        root = np.where(branch == number, ranks, np.inf).argmin()
        order, above = breadth_first_order(links, root, directed=False)
        parents[order[1:]] = above[order[1:]]
    return parents


def _usually_touch(bodies: Bodies) -> Bools:
    """S,S."""
    touching = torch.zeros(bodies.present.shape[1], 1, device=bodies.present.device)
    for points, present in zip(*(each[:_TOUCH_SCENES] for each in bodies), strict=True):
        places, (slots, each) = torch.view_as_real(points).flatten(0, 1), points.shape
        gaps = torch.cdist(places, places).view(slots, each, slots, each).amin((1, 3))
        touching = touching + ((gaps < _TOUCH).float() - _USUALLY) * (present[:, None] & present)
    return (touching > 0).cpu().numpy()


def own_motions(bodies: Bodies, motions: Motions, parents: Tensor) -> tuple[Tensor, Tensor]:
    """B,S,4: how each part's displacement at its joint, and its spin, differ from its parent's.

    Also B,S: whether both were seen.
    """
    inherits = parents != ROOT
    shift, spin = (each - _of_parents(each, parents) * inherits for each in motions)
    own = torch.view_as_real(torch.stack([shift + spin * bodies.joints(parents), spin], 2))
    return own.flatten(2), bodies.present & (_of_parents(bodies.present, parents) | ~inherits)


def sample_motions(parts: Parts, parents: Tensor, covariances: Tensor, count: int) -> Motions:
    """B,count,S motions: each part draws its own as its slot does, and adds its ancestors'."""
    variances, axes = (each.to(parents.device) for each in torch.linalg.eigh(covariances.cpu()))
    factors = (axes * variances.clamp(min=0).sqrt()[:, None])[parts.slots][:, None]
    own = factors @ torch.randn(len(parents), count, parents.shape[1], 4, 1, device=parents.device)
    move, spin = torch.view_as_complex(own.view(*own.shape[:3], 2, 2)).unbind(3)
    carries = torch.from_numpy(subtrees(parents.cpu().numpy())).to(move)
    return Motions((move - spin * parts.bodies.joints(parents)[:, None]) @ carries, spin @ carries)


def _of_parents(values: Tensor, parents: Tensor) -> Tensor:
    return values.gather(1, parents.clamp(min=0))
