"""Which slots stand for several parts of an image, and how such parts are joined.

B is the batch, K the slots and M their pieces.
"""

from collections.abc import Iterable

import torch
from scipy.sparse.csgraph import minimum_spanning_tree
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.methods.grouping import border_lengths, grow_forest

from ..rigid.bodies import Motions, Parts, areas_of, partings

_OWN_MOTION = 0.08  # The share of a slot's motion that its largest piece must fail to explain.
_LOOSE = 0.55  # Two parts that agree nowhere better than this, against their mean, have no joint.
_ONE_TREE = 0.9  # The share of the joints' borders that a tree for all images must hold.


class Copies(nn.Module):
    def __init__(self, slots: int) -> None:
        super().__init__()
        self.repeats = nn.Buffer(torch.ones(slots, dtype=torch.bool))
        self.varies = nn.Buffer(torch.tensor(True))  # Whether each image has a tree of its own.
        # For two slots' pieces that touch: their least difference in motion, over their mean one.
        self.looseness = nn.Buffer(torch.zeros(slots, slots))

    def learn(self, scenes: Iterable[tuple[Parts, Motions]]) -> None:
        """From scenes in which every slot was cut into its pieces."""
        count, device = len(self.repeats), self.repeats.device
        unexplained, moved = torch.zeros(2, count, device=device)
        least, usual, borders = torch.zeros(3, count, count, device=device)
        for (labels, bodies, slots), motions in scenes:
            apart, members = partings(bodies, motions), F.one_hot(slots, count).float()
            areas = members * areas_of(labels, slots.shape[1])[:, 1:][..., None]
            unexplained += (apart.mean(3).gather(1, slots[:, None]) @ areas).sum((0, 1))
            moved += (motions.of_points(bodies.points).abs().mean(2)[:, None] @ areas).sum((0, 1))
            lengths = border_lengths(labels, slots.shape[1])
            touching = lengths > 0
            borders += (members.mT @ lengths @ members).sum(0)
            least += (members.mT @ (apart.amin(3) * touching) @ members).sum(0)
            usual += (members.mT @ (apart.mean(3) * touching) @ members).sum(0)
        self.repeats.copy_(unexplained > _OWN_MOTION * moved)
        self.looseness.copy_((least + least.T) / (usual + usual.T + 1e-6))
        joints = (borders * (self.looseness < _LOOSE)).triu().cpu().numpy()
        in_one_tree = -minimum_spanning_tree(-joints).sum()
        self.varies.copy_(self.repeats.any() | bool(in_one_tree < _ONE_TREE * joints.sum()))

    def trees(self, labels: Tensor, slots: Tensor) -> Tensor:
        """B,M parents: a forest of long borders that are usually joints, from the largest piece."""
        tightness = _LOOSE - self.looseness[slots[:, :, None], slots[:, None]]
        links = border_lengths(labels, slots.shape[1]) * tightness
        return grow_forest(links, 1e-9 * (1 + areas_of(labels, slots.shape[1])[:, 1:]))
