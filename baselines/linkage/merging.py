"""Joining slots, where one motion explains their touching pieces nearly as well as two do."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from psdbench.methods.devices import true_places

from .pieces import Pieces

_PAIRS = 32  # Of each scene's pieces, by the length of their border.
_MOST_LOST = 6.0  # Nats a pixel, so that limbs which cross in a few scenes do not decide.
# Nats for each pixel of the smaller slot, and more where both are seen. Two that are often seen
# together but seldom touch are two parts, such as a left and a right foot.
_UNLIKE, _APART = 0.1, 0.7
_FEW = 4.0  # Pixels a batch. A slot with far fewer costs nothing to merge.
_MEMORY = 0.5


class Merger(nn.Module):
    """Merged slots go by the number of their first."""

    def __init__(self, slots: int) -> None:
        super().__init__()
        self.members = nn.Buffer(torch.eye(slots))  # Row k marks what was merged into slot k.
        self.is_part = nn.Buffer(torch.ones(slots, dtype=torch.bool))
        # Fading sums. For each two slots: the likelihood that merging would have lost, and the
        # pixels of the smaller piece; the pixels of the smaller slot, scene by scene. And batches.
        self.trials = nn.Buffer(torch.zeros(slots, slots, 2))
        self.pixels = nn.Buffer(torch.zeros(slots, slots))
        self.batches = nn.Buffer(torch.zeros(()))

    @property
    def parts(self) -> Tensor:
        return true_places(self.is_part)

    def pool(self, logits: Tensor) -> Tensor:
        """B,K,P shares of the merged slots, from the network's B,P,S logits."""
        return self.members[self.parts] @ logits.mT.contiguous().softmax(1) + 1e-8

    def pool_pulls(self, slots: Tensor, pulls: Tensor) -> Tensor:
        """B,K,P from B,S,P. One pull to a merged slot's centre would make all parts round."""
        if len(self.parts) == len(self.members):
            return pulls
        members, odds = self.members[self.parts], pulls.clamp(min=-40).exp()
        return (members @ (slots * odds)).log() - (members @ slots).log()

    def observe(self, pieces: Pieces, owned: Tensor, explain: Callable[[Tensor], Tensor]) -> None:
        """Try merging pieces that touch. `owned` is B,M,P, and 0 or 1.

        `explain` gives the log likelihood of each set of pixels under its own best motion.
        """
        count, sizes = owned.shape[1], owned.sum(2)
        borders, pairs = pieces.borders().triu().flatten(1).topk(min(_PAIRS, count**2))
        scenes = torch.arange(len(owned), device=owned.device)[:, None]
        first, second = (scenes, pairs // count), (scenes, pairs % count)
        fits = explain(torch.cat([owned, owned[first] + owned[second]], 1))
        smaller = sizes[first].minimum(sizes[second]) * (borders > 0)
        lost = fits[first] + fits[second] - fits[:, count:]
        trials = torch.stack([lost.clamp(-_MOST_LOST * smaller, _MOST_LOST * smaller), smaller], 2)
        slots = self.parts[pieces.slots]
        pair = slots[first].minimum(slots[second]), slots[first].maximum(slots[second])
        self.trials.index_put_(pair, trials, accumulate=True)
        sizes = sizes.new_zeros(len(sizes), len(self.pixels)).scatter_add_(1, slots, sizes)
        self.pixels.add_(sizes[:, :, None].minimum(sizes[:, None]).sum(0))
        self.batches.add_(1)

    def merge_cheapest(self, limit: float) -> None:
        """Merge the two slots that lose least for each pixel, if that is under `limit`."""
        lost, touching = self.trials.unbind(2)
        smaller = self.pixels.diagonal()[:, None].minimum(self.pixels.diagonal())
        costs = (lost + _UNLIKE * smaller + _APART * self.pixels) / (touching + _FEW * self.batches)
        costs = costs.where((self.is_part[:, None] & self.is_part).triu(1), torch.inf)
        if costs.min() < limit:
            kept, gone = divmod(int(costs.argmin()), len(costs))
            self.members[kept] += self.members[gone]
            self.pixels[kept] = self.pixels[:, kept] = self.pixels[kept] + self.pixels[gone]
            self.is_part[gone] = False
            self.trials[kept] = self.trials[:, kept] = 0
        for sums in (self.trials, self.pixels, self.batches):
            sums.mul_(_MEMORY)
