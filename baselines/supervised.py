"""The ceiling: our methods' network, trained on the true masks and trees.

Interchangeable parts are of one kind. The network says which kind a pixel is on, and its
embedding tells the parts of that kind apart, so their order never enters the loss.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.errors import PsdbenchError
from psdbench.methods.batches import Batch
from psdbench.methods.grouping import border_lengths, find_parts, grow_forest, togetherness
from psdbench.methods.method import Method, Prediction
from psdbench.methods.pixels import draw_pixels, label_coarse_to_fine, places_of, survey, values_at
from psdbench.methods.segmenter import BUDGETS, Head, Segmenter, SegmenterSettings
from psdbench.settings import override
from psdbench.trees import ROOT

_ANCHORS, _SURVEYED, _TREE_BATCHES = 48, 384, 32
_LEAST_AREA = 0.001  # Of the image, for a part that is one of several of its kind.
_NEVER = -1e4


@dataclass(frozen=True)
class SupervisedSettings(SegmenterSettings):
    slots: int = override(SegmenterSettings, "slots", 32)


class Supervised(Method[SupervisedSettings]):
    settings_type = SupervisedSettings
    budgets = BUDGETS
    revision = 2
    train_inputs = ("frame", "labels", "parents", "kinds")
    remark = "ceiling"

    def __init__(self, settings: SupervisedSettings, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        self.segmenter = Segmenter(settings, embeds=True)
        self.parts = nn.Buffer(torch.tensor(1))
        self.kinds = nn.Buffer(torch.arange(settings.slots))
        # Whether a part of kind i is ever the parent of one of kind k.
        self.carries = nn.Buffer(torch.zeros(settings.slots, settings.slots, dtype=torch.bool))
        self.knows_tree = nn.Buffer(torch.tensor(False))

    def migrated(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Weights of revision 1 know no kinds and no tree, and neither does a new model."""
        if "kinds" in weights:
            return weights
        new = ("kinds", "carries", "knows_tree", "segmenter.embedder")
        return {k: v for k, v in self.state_dict().items() if k.startswith(new)} | weights

    def hidden_layers(self) -> list[nn.Module]:
        return self.segmenter.hidden_layers()

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        settings, labels, kinds = self.settings, batch["labels"], batch["kinds"]
        if len(kinds) > settings.slots:
            raise PsdbenchError(f"the data has {len(kinds)} parts; raise the setting slots")
        draw = draw_pixels(labels.float(), settings.pairs, settings.edge_weight)
        slots = torch.arange(len(kinds), device=kinds.device)
        foreground, logits, embedding = self.segmenter(batch["frame"], slots, progress)(draw.pixels)
        # An empty scene draws background pixels, which have no weight.
        parts = values_at(labels[..., None], draw.foreground)[..., 0].long().clamp(min=1) - 1
        kind, inside = kinds[parts], slice(parts.shape[1])
        together = togetherness(embedding[:, inside], embedding[:, inside][:, :_ANCHORS])
        same_part, same_kind = (x[:, :, None] == x[:, None, :_ANCHORS] for x in (parts, kind))
        same_kind &= ((kinds[:, None] == kinds).sum(1) > 1)[kind][..., None]
        pairs = F.binary_cross_entropy_with_logits(together, same_part.float(), reduction="none")
        terms = {
            "kind": draw.mean(F.cross_entropy(logits[:, inside].mT, kind, reduction="none")),
            "part": 4 * draw.mean((pairs * same_kind).sum(2) / same_kind.sum(2).clamp(min=1)),
            "foreground": draw.foreground_loss(foreground),
        }
        return {"loss": torch.stack(list(terms.values())).sum(), **terms}

    def calibrate(self, batches: Iterator[Batch]) -> None:
        for batch in islice(batches, _TREE_BATCHES):
            kinds, parents = batch["kinds"], batch["parents"]
            is_child = parents != ROOT
            self.carries[kinds[parents[is_child]], kinds.expand_as(parents)[is_child]] = True
        self.parts.fill_(len(kinds))
        self.kinds[: len(kinds)] = kinds
        self.knows_tree.fill_(True)

    def predict(self, batch: Batch) -> Prediction:
        frame, kinds = batch["frame"], self.kinds[: int(self.parts)]
        head = self.segmenter(frame, torch.arange(len(kinds), device=frame.device))
        groups = [(kinds == kind).nonzero()[:, 0] for kind in kinds.unique()]
        found = [(group, *self._find(head, frame, group)) for group in groups if len(group) > 1]

        def decide(pixels: Tensor) -> tuple[Tensor, Tensor]:
            answers = head(pixels)
            logits = answers.slots[..., kinds]
            for group, centres, exists in found:
                together = togetherness(answers.embedding, centres).masked_fill(~exists, _NEVER)
                logits[..., group] += together - together.amax(2, keepdim=True).clamp(min=0)
            return answers._replace(slots=logits).labels()

        labels = label_coarse_to_fine(frame, decide)
        return Prediction(labels, parents=self._trees(labels, kinds) if self.knows_tree else None)

    def _find(self, head: Head, frame: Tensor, group: Tensor) -> tuple[Tensor, Tensor]:
        """The embeddings of the parts of one kind, and B,1,S: which of them are in the image."""

        def on_kind(pixels: Tensor) -> Tensor:
            return head(pixels).labels()[0] == group[0] + 1

        pixels, area = survey(on_kind, frame, _SURVEYED)
        centres, areas = find_parts(head(pixels).embedding, area.expand_as(pixels), len(group))
        return centres, areas[:, None] > _LEAST_AREA * frame[0, ..., 0].numel()

    def _trees(self, labels: Tensor, kinds: Tensor) -> Tensor:
        """A part hangs from one that may carry it: by the longest border, else the nearest."""
        masks = F.one_hot(labels.flatten(1), len(kinds) + 1)[..., 1:].float()
        pixels = torch.arange(masks.shape[1], device=labels.device)[None]
        areas = masks.sum(1)
        centres = masks.mT @ places_of(pixels, self.size) / areas.clamp(min=1)[..., None]
        links = border_lengths(labels, len(kinds)) - torch.cdist(centres, centres) / max(self.size)
        allowed = self.carries[kinds][:, kinds] & (areas[:, :, None] > 0) & (areas[:, None] > 0)
        as_root = torch.where(allowed.any(1), _NEVER + areas / masks.shape[1], -_NEVER)
        return grow_forest(links.masked_fill(~allowed, -torch.inf), as_root)
