"""From masks to a tree and futures, for any method whose slots are rigid parts."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Protocol, TypeVar

import torch
from torch import Tensor, nn

from psdbench.methods.batches import Batch
from psdbench.methods.dynamics import DynamicMethod
from psdbench.methods.pixels import spaced_pixels, usual_value
from psdbench.methods.segmenter import BUDGETS, SegmenterSettings
from psdbench.methods.synthesis import ImageDecoder
from psdbench.support.arrays import Ints
from psdbench.trees import ROOT

from .bodies import Bodies, Motions, join, jointed_tree, own_covariances, sample_motions

STILL = 0.05  # Pixels a frame.
_DECODER_FROM, _DECODER_SAMPLES = 0.75, 2
_READ_OUT_SCENES = 512

S = TypeVar("S", bound=SegmenterSettings)


class _Network(Protocol):
    def hidden_layers(self) -> list[nn.Module]: ...


class RigidParts(DynamicMethod[S]):
    budgets = BUDGETS
    train_inputs = ("frame", "flow", "next_frame")
    remark = "psdbench"
    segmenter: _Network
    image_decoder: ImageDecoder

    def __init__(self, settings: S, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        # Their first rows are those of the slots that are in use.
        self.parents = nn.Buffer(torch.full((settings.slots,), ROOT))
        self.own_motion = nn.Buffer(torch.zeros(settings.slots, 4, 4))

    def labels(self, frame: Tensor, features: Tensor | None = None) -> Tensor:
        """`features` are the frames' own, if the method has any and they are at hand."""
        raise NotImplementedError

    def parts_turn(self) -> bool:
        return True

    def hidden_layers(self) -> list[nn.Module]:
        return [*self.segmenter.hidden_layers(), self.image_decoder.unet]

    def decoder_terms(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        if progress < _DECODER_FROM:
            return {}
        few = [batch[name][:_DECODER_SAMPLES] for name in ("frame", "flow", "next_frame")]
        return {"frame_error": self.image_decoder.error(*few)}

    def calibrate(self, batches: Iterator[Batch]) -> None:
        """Fit rigid motions to the slots, and read the tree and each slot's own motion off them."""
        count, fits = self.active_dimensions(), []
        for batch in islice(batches, math.ceil(_READ_OUT_SCENES / self.settings.batch_size)):
            _, bodies = self._find_bodies(batch["frame"], features_in(batch))
            fits.append((bodies, self._fit(bodies, without_camera(batch["flow"]))))
        bodies, motions = join(fits)
        self.parents[:count] = torch.from_numpy(jointed_tree(bodies, motions))
        self.own_motion[:count] = own_covariances(bodies, motions, self.parents[:count])

    def predict(self, batch: Batch) -> Tensor:
        return self.labels(batch["frame"], features_in(batch))

    def tree(self) -> Ints:
        return self.parents[: self.active_dimensions()].cpu().numpy()

    def sample_flow(self, frame: Tensor, count: int) -> Tensor:
        return self._sample(*self._find_bodies(frame), count)

    def explain_flow(self, frame: Tensor, flow: Tensor) -> Tensor:
        return self._explain(*self._find_bodies(frame), flow)

    def sample_and_explain(self, frame: Tensor, count: int, flow: Tensor) -> tuple[Tensor, Tensor]:
        found = self._find_bodies(frame)
        return self._sample(*found, count), self._explain(*found, flow)

    def next_frame(self, frame: Tensor, flow: Tensor) -> Tensor:
        return self.image_decoder.draw(frame, flow)

    def _find_bodies(self, frame: Tensor, features: Tensor | None = None) -> tuple[Tensor, Bodies]:
        labels = self.labels(frame, features)
        return labels, Bodies.of(labels, self.active_dimensions())

    def _sample(self, labels: Tensor, bodies: Bodies, count: int) -> Tensor:
        slots = self.active_dimensions()
        motions = sample_motions(bodies, self.parents[:slots], self.own_motion[:slots], count)
        return motions.flow(labels)

    def _explain(self, labels: Tensor, bodies: Bodies, flow: Tensor) -> Tensor:
        camera = camera_motion(flow)
        shift, spin = self._fit(bodies, flow - camera)
        return Motions(shift[:, None], spin[:, None]).flow(labels)[:, 0] + camera

    def _fit(self, bodies: Bodies, flow: Tensor) -> Motions:
        return Motions.fit(bodies, flow, turns=self.parts_turn())


def features_in(batch: Batch) -> Tensor | None:
    return batch["features"] if "features" in batch else None  # noqa: SIM401


def camera_motion(flow: Tensor) -> Tensor:
    """B,1,1,2: the flow that a good part of each image shares, or 0 if there is none."""
    usual = usual_value(flow)[:, None]
    errors = (spaced_pixels(flow) - usual).norm(dim=2, keepdim=True)
    shared = (errors < STILL * (1 + usual.norm(dim=2, keepdim=True))).float().mean(1, True) > 0.4
    return (usual * shared)[:, None]


def without_camera(flow: Tensor) -> Tensor:
    rows = camera_motion(flow)[:, 0].repeat(1, 1, flow.shape[2])  # Whole rows subtract faster.
    return (flow.flatten(2) - rows).view(flow.shape)
