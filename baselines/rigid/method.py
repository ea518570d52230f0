"""From masks to a tree and futures, for any method whose slots are rigid parts."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.methods.batches import Batch
from psdbench.methods.dynamics import DynamicMethod
from psdbench.methods.method import Prediction
from psdbench.methods.pixels import spaced_pixels, usual_value
from psdbench.methods.segmenter import BUDGETS, SegmenterSettings
from psdbench.methods.synthesis import ImageDecoder
from psdbench.support.arrays import Ints
from psdbench.trees import ROOT

from .bodies import Bodies, Motions, Parts, join, jointed_tree, own_motions, sample_motions

STILL = 0.05  # Pixels a frame.
_DECODER_FROM, _DECODER_SAMPLES = 0.75, 2
_READ_OUT_SCENES = 512


class _Network(Protocol):
    def hidden_layers(self) -> list[nn.Module]: ...


class RigidParts[S: SegmenterSettings](DynamicMethod[S]):
    budgets = BUDGETS
    train_inputs = ("frame", "flow", "next_frame")
    remark = "psdbench"
    touching_parts_join = False
    segmenter: _Network
    image_decoder: ImageDecoder

    def __init__(self, settings: S, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        # Their first rows are those of the slots that are in use.
        self.parents = nn.Buffer(torch.full((settings.slots,), ROOT))
        self.own_motion = nn.Buffer(torch.zeros(settings.slots, 4, 4))

    def segment(self, frame: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        """B,H,W labels of parts, and B,S: each part's slot.

        `features` are the frames' own, if the method has any and they are at hand.
        """
        raise NotImplementedError

    def trees(self, labels: Tensor, slots: Tensor) -> Tensor:
        return self.parents[slots]

    def parts_turn(self) -> bool:
        return True

    def hidden_layers(self) -> list[nn.Module]:
        return [*self.segmenter.hidden_layers(), self.image_decoder.unet]

    def decoder_terms(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        if progress < _DECODER_FROM:
            return {}
        few = [batch[name][:_DECODER_SAMPLES] for name in ("frame", "flow", "next_frame")]
        return {"frame_error": self.image_decoder.error(*few)}

    def moving_parts(self, batches: Iterator[Batch]) -> Iterator[tuple[Parts, Motions]]:
        """The parts of enough scenes to learn from, and their rigid motions."""
        for batch in islice(batches, math.ceil(_READ_OUT_SCENES / self.settings.batch_size)):
            parts = self._find_parts(batch["frame"], features_in(batch))
            yield parts, self._fit(parts.bodies, without_camera(batch["flow"]))

    def calibrate(self, batches: Iterator[Batch]) -> None:
        """Read the tree and each slot's own motion off the parts' motions."""
        count, scenes = self.active_dimensions(), list(self.moving_parts(batches))
        joined = join([(parts.bodies, motions) for parts, motions in scenes], count)
        tree = jointed_tree(*joined, self.touching_parts_join)
        self.parents[:count] = torch.from_numpy(tree)
        sums, seen = torch.zeros_like(self.own_motion), self.own_motion.new_zeros(len(self.parents))
        for (labels, bodies, slots), motions in scenes:
            own, known = own_motions(bodies, motions, self.trees(labels, slots))
            members = F.one_hot(slots, len(seen)).float() * known[..., None]
            sums += torch.einsum("bsk,bsi,bsj->kij", members, own, own)
            seen += members.sum((0, 1))
        self.own_motion.copy_(sums / seen.clamp(min=1)[:, None, None])

    def predict(self, batch: Batch) -> Prediction:
        labels, slots = self.segment(batch["frame"], features_in(batch))
        return Prediction(
            labels, parents=None if self.has_one_tree() else self.trees(labels, slots)
        )

    def has_one_tree(self) -> bool:
        return True

    def tree(self) -> Ints | None:
        return (
            self.parents[: self.active_dimensions()].cpu().numpy() if self.has_one_tree() else None
        )

    def sample_flow(self, frame: Tensor, count: int) -> Tensor:
        return self._sample(self._find_parts(frame), count)

    def explain_flow(self, frame: Tensor, flow: Tensor) -> Tensor:
        return self._explain(self._find_parts(frame), flow)

    def sample_and_explain(self, frame: Tensor, count: int, flow: Tensor) -> tuple[Tensor, Tensor]:
        parts = self._find_parts(frame)
        return self._sample(parts, count), self._explain(parts, flow)

    def next_frame(self, frame: Tensor, flow: Tensor) -> Tensor:
        return self.image_decoder.draw(frame, flow)

    def _find_parts(self, frame: Tensor, features: Tensor | None = None) -> Parts:
        labels, slots = self.segment(frame, features)
        return Parts(labels, Bodies.of(labels, slots.shape[1]), slots)

    def _sample(self, parts: Parts, count: int) -> Tensor:
        parents = self.trees(parts.labels, parts.slots)
        return sample_motions(parts, parents, self.own_motion, count).flow(parts.labels)

    def _explain(self, parts: Parts, flow: Tensor) -> Tensor:
        camera = camera_motion(flow)
        shift, spin = self._fit(parts.bodies, flow - camera)
        return Motions(shift[:, None], spin[:, None]).flow(parts.labels)[:, 0] + camera

    def _fit(self, bodies: Bodies, flow: Tensor) -> Motions:
        return Motions.fit(bodies, flow, turns=self.parts_turn())


def features_in(batch: Batch) -> Tensor | None:
    return batch["features"] if "features" in batch else None


def camera_motion(flow: Tensor) -> Tensor:
    """B,1,1,2: the flow that a good part of each image shares, or 0 if there is none."""
    usual = usual_value(flow)[:, None]
    errors = (spaced_pixels(flow) - usual).norm(dim=2, keepdim=True)
    shared = (errors < STILL * (1 + usual.norm(dim=2, keepdim=True))).float().mean(1, True) > 0.4
    return (usual * shared)[:, None]


def without_camera(flow: Tensor) -> Tensor:
    rows = camera_motion(flow)[:, 0].repeat(1, 1, flow.shape[2])  # Whole rows subtract faster.
    return (flow.flatten(2) - rows).view(flow.shape)
