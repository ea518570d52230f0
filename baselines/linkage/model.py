"""linkage: parts are the pieces of a body that one rigid motion explains in every scene.

docs/linkage.md gives the loss. B is the batch, K the parts and P the pixels that are drawn.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from psdbench.methods.batches import Batch
from psdbench.methods.method import Inputs, geometric, ramp
from psdbench.methods.pixels import draw_from, label_coarse_to_fine
from psdbench.methods.segmenter import Head, Segmenter, SegmenterSettings
from psdbench.methods.synthesis import ImageDecoder
from psdbench.scoring.prediction_files import MAX_SLOTS
from psdbench.settings import override, setting

from ..rigid.method import RigidParts, features_in
from .figure import Figure
from .merging import Merger
from .motions import Evidence, Scenes, log_t
from .pretrained import (
    MOST_SAMPLES,
    ON_FOOTAGE,
    PretrainedSegmenter,
    PretrainedSettings,
    with_features,
)

_CELL = 4  # Pixels between the places at which the figure is looked for.
_NEAR, _FAR = 0.3, 0.015  # How likely ground is to be drawn, against the figure's 1.
_CAMERA_NOISE = 0.05  # Pixels.
_MOVING = 0.1  # Squared pixels. Before the network knows better, what is faster is figure.
_MERGING = (0.5, 0.9)  # Shares of the steps.
_MERGE_CHANCES = 40


@dataclass(frozen=True)
class LinkageSettings(PretrainedSettings):
    steps: int = override(SegmenterSettings, "steps", 1200)
    slots: int = override(SegmenterSettings, "slots", 24)
    width: int = override(SegmenterSettings, "width", 48)
    pairs: int = setting(320, "half the number of pixels drawn a scene", low=1, high=8192)
    parts: int = setting(0, "the number of parts; 0 to find it", low=0, high=MAX_SLOTS)
    merge_cost: float = setting(1.5, "the most nats a pixel that a merge may lose", low=0)
    first_noise: float = setting(0.6, "deviation of the flow, in pixels, at first", low=0.01)
    last_noise: float = setting(0.15, "the same from 60% of the steps on", low=0.01)
    flow_weight: float = setting(1.0, "weight of the flow in choosing a pixel's part", low=0)
    frame_weight: float = setting(1.0, "the same for the second frame", low=0)
    compactness: float = setting(8.0, "early pull of pixels to the nearest part", low=0)
    spread: float = setting(0.5, "early reward for using every slot", low=0)


class Linkage(RigidParts[LinkageSettings]):
    """A network cuts the figure into too many pieces, which merge where they move as one."""

    settings_type = LinkageSettings
    on_footage = ON_FOOTAGE
    segmenter: Segmenter | PretrainedSegmenter

    def __init__(self, settings: LinkageSettings, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        self.segmenter = (PretrainedSegmenter if settings.weights else Segmenter)(settings)
        self.figure = Figure()
        self.merger = Merger(settings.slots)
        self.image_decoder = ImageDecoder()

    @classmethod
    def inputs(cls, settings: LinkageSettings) -> Inputs:
        return with_features(super().inputs(settings), settings.weights)

    def frozen_features(self, frame: Tensor) -> Tensor:
        assert isinstance(self.segmenter, PretrainedSegmenter)
        return self.segmenter.dino(frame)

    def prepare(self, batches: Iterator[Batch]) -> None:
        if isinstance(self.segmenter, PretrainedSegmenter):
            self.segmenter.prepare(batches)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        settings, after = self.settings, batch["next_frame"].permute(0, 3, 1, 2)
        scenes = Scenes(batch["frame"], after.float().contiguous(), batch["flow"])
        noise = geometric(settings.first_noise, settings.last_noise, ramp(progress, 0, 0.6))
        head = self._head(scenes.frame, features_in(batch))
        pixels, camera = self._survey(head, scenes)
        evidence, (foreground, logits, _) = scenes.at(pixels), head(pixels)
        shares = self.merger.pool(logits)

        with torch.no_grad():
            off_camera = evidence.flow_errors(evidence.moves(camera))
            moving, believed = (off_camera > _MOVING).float(), foreground[:, None].sigmoid()
            on_figure = torch.lerp(moving, believed, ramp(progress, 0.02, 0.1)).square()
            moves = evidence.moves(evidence.fit(shares * on_figure, noise, to_frames=True))
            flows = log_t(evidence.flow_errors(moves), noise**2, 2)
            fits = settings.flow_weight * flows
            fits += settings.frame_weight * self.figure.look(evidence, moves)
            if compactness := settings.compactness * (1 - ramp(progress, 0.2, 0.5)):
                fits -= compactness * _remoteness(evidence, shares, on_figure)
            body = (shares[:, :, None] * moves).sum(1, keepdim=True)
            body_flow = (shares.log() + flows).logsumexp(1, keepdim=True)
            either_flow = torch.cat([log_t(off_camera, noise**2, 2), body_flow], 1)
            if _MERGING[0] <= progress < _MERGING[1] and round(progress * settings.steps) % 3 == 0:
                owned = (shares == shares.amax(1, keepdim=True)) & (on_figure > 0.3)
                self.merger.observe(evidence, owned.float(), noise)

        weights = on_figure / (on_figure.sum(2, keepdim=True) + 1e-3)
        mixture = (shares.log() + fits).logsumexp(1, keepdim=True)
        terms = {
            "parts": -(mixture * on_figure).sum() / (on_figure.sum() + 1e-3),
            "figure": 2
            * self.figure.cost(foreground, scenes, pixels, camera, body, either_flow).mean(),
            **self.decoder_terms(batch, progress),
        }
        usage = (shares * weights).sum(2) + 1e-6
        crowding = (usage * usage.log()).sum(1).mean()
        spread = settings.spread * (1 - ramp(progress, 0.3, 0.5))
        return {"loss": sum(terms.values(), spread * crowding), **terms}

    def after_step(self, step: int) -> None:
        settings, (start, end) = self.settings, _MERGING
        every = max(6, round((end - start) * settings.steps / _MERGE_CHANCES))
        if start < step / settings.steps <= end and step % every == 0:
            if not settings.parts:
                self.merger.merge_cheapest(settings.merge_cost)
            elif self.active_dimensions() > settings.parts:
                self.merger.merge_cheapest(torch.inf)

    def labels(self, frame: Tensor, features: Tensor | None = None) -> Tensor:
        head = self._head(frame, features)

        def decide(pixels: Tensor) -> tuple[Tensor, Tensor]:
            answers = head(pixels)
            return answers._replace(slots=self.merger.pool(answers.slots).log().mT).labels()

        return label_coarse_to_fine(frame, decide)

    def active_dimensions(self) -> int:
        return len(self.merger.parts)

    def training_samples(self) -> int | None:
        return MOST_SAMPLES if self.settings.weights else None

    def _head(self, frame: Tensor, features: Tensor | None) -> Head:
        if isinstance(self.segmenter, PretrainedSegmenter):
            return self.segmenter(frame, features)
        slots = torch.arange(self.settings.slots, device=frame.device)
        return self.segmenter(frame, slots, progress=0)  # Colour says nothing about a body's parts.

    @torch.no_grad()
    def _survey(self, head: Head, scenes: Scenes) -> tuple[Tensor, Tensor]:
        """Pixels on and around what the network takes for the figure, and the camera's motion.

        Drawing by the flow would favour ground that seems to move, and teach the network a halo.
        """
        count, height, width, _ = scenes.frame.shape
        grid = torch.arange(height * width, device=scenes.frame.device).view(height, width)
        grid = grid[_CELL // 2 :: _CELL, _CELL // 2 :: _CELL]
        centres = grid.flatten().expand(count, -1)
        figure = head(centres).foreground.sigmoid()[:, None]
        camera = scenes.at(centres[:, ::5]).fit(1.01 - figure[..., ::5], _CAMERA_NOISE)
        near = F.max_pool2d(figure.unflatten(2, grid.shape), 3, 1, 1).flatten(2)
        cells, _ = draw_from(figure + _NEAR * near + _FAR, 2 * self.settings.pairs)
        within = torch.randint(_CELL, (2, *cells.shape), device=cells.device) - _CELL // 2
        return scenes.shifted(centres.gather(1, cells), *within), camera


def _remoteness(evidence: Evidence, shares: Tensor, on_figure: Tensor) -> Tensor:
    """B,K,P: each pixel's squared distance from each part's centre, over the figure's variance."""
    (_, from_parts), (_, from_all) = map(evidence.distances, (shares * on_figure, on_figure))
    variance = (from_all * on_figure).sum(2, keepdim=True) / (on_figure.sum(2, keepdim=True) + 1e-3)
    return from_parts / (variance + 0.01)
