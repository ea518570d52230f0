"""linkage: parts are the pieces of a body that one rigid motion explains in every scene.

docs/linkage.md gives the loss. B is the batch, K the slots, M their pieces and P the pixels drawn.
"""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from psdbench.methods.batches import Batch
from psdbench.methods.devices import whole_number
from psdbench.methods.method import Inputs, geometric, ramp
from psdbench.methods.pixels import draw_from, label_coarse_to_fine
from psdbench.methods.segmenter import BUDGETS, Answers, Head, Segmenter
from psdbench.methods.synthesis import ImageDecoder
from psdbench.scoring.prediction_files import MAX_SLOTS

from ..rigid.method import RigidParts, features_in
from .copies import Copies
from .likelihood import Habits, Likelihood, figure_loss
from .merging import Merger
from .motions import Evidence, Scenes, log_t, places_in_units, squared_turn
from .pieces import Ellipses, Pieces, lattice
from .pretrained import MOST_SAMPLES, ON_FOOTAGE, PretrainedSegmenter, with_features
from .settings import LinkageSettings

_TRAINING_CELLS, _TEST_CELLS = 48, 64  # Along a frame's side.
_NEAR, _FAR = 0.3, 0.015  # How likely ground is to be drawn, against the figure's 1.
_SHELTER = 1.8  # Amid the figure, the rent turns into a reward.
_CAMERA_NOISE = 0.05  # Pixels.
_MOVING = 0.1  # Squared pixels. Before the network knows better, what is faster is figure.
_LEAST_TURN = 0.03  # Radians.
_LEAST_FOCUS = 0.1
_COPYING = 0.45  # Shares of the steps.
_MERGING = (0.5, 0.9)
_MERGE_CHANCES = 40


class Linkage(RigidParts[LinkageSettings]):
    """A network cuts the figure into too many slots, which merge where they move as one."""

    settings_type = LinkageSettings
    budgets = BUDGETS | {"quick": {"steps": 500, "width": 32}}
    touching_parts_join = True
    on_footage = ON_FOOTAGE
    segmenter: Segmenter | PretrainedSegmenter

    def __init__(self, settings: LinkageSettings, size: tuple[int, int]) -> None:
        super().__init__(settings, size)
        self.segmenter = (PretrainedSegmenter if settings.weights else Segmenter)(settings)
        self.likelihood = Likelihood()
        self.habits = Habits(settings.slots)
        self.merger = Merger(settings.slots)
        self.copies = Copies(settings.slots)
        self.image_decoder = ImageDecoder()
        # For each slot, fading sums over its pieces of area × log area, and of area.
        self.areas = nn.Buffer(torch.ones(settings.slots, 2))

    @classmethod
    def inputs(cls, settings: LinkageSettings) -> Inputs:
        return with_features(super().inputs(settings), settings.weights)

    def frozen_features(self, frame: Tensor) -> Tensor:
        assert isinstance(self.segmenter, PretrainedSegmenter)
        return self.segmenter.dino(frame)

    def training_samples(self) -> int | None:
        return MOST_SAMPLES if self.settings.weights else None

    def prepare(self, batches: Iterator[Batch]) -> None:
        if isinstance(self.segmenter, PretrainedSegmenter):
            self.segmenter.prepare(batches)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        settings, after = self.settings, batch["next_frame"].permute(0, 3, 1, 2)
        scenes = Scenes(batch["frame"], after.float().contiguous(), batch["flow"])
        head = self._head(scenes.frame, features_in(batch), progress)
        pixels, shelter, camera, pieces = self._survey(head, scenes, progress)
        evidence, (foreground, logits, _) = scenes.at(pixels), head(pixels)
        shares = pieces.split(self.merger.pool(logits), evidence.places)
        slots = logits.mT.contiguous().softmax(1) + 1e-8  # The network's own, merged or not.
        speeds = evidence.flow_errors(evidence.moves(camera))
        noise = geometric(settings.first_noise, settings.last_noise, ramp(progress, 0, 0.6))
        variance = self.likelihood.flow_variance(speeds, noise)

        with torch.no_grad():
            moving, believed = (speeds > _MOVING).float(), foreground[:, None].sigmoid()
            figure = torch.lerp(moving, believed, ramp(progress, 0.02, 0.1)).square()
            motions = evidence.fit(shares * figure, variance, to_frames=settings.frame_weight > 0)
            moves = evidence.moves(motions)
            errors = evidence.flow_errors(moves)
            flows = log_t(errors, variance, 2)
            fits = flows + self._of_frames(evidence, moves)
            fits += settings.turning / 2 * (squared_turn(motions) + _LEAST_TURN**2).log()
            fits += self._layout(evidence.places, shares * figure, pieces.slots, progress)
            body = (shares[:, :, None] * moves).sum(1, keepdim=True)
            body_flow = (shares.log() + flows).logsumexp(1, keepdim=True)
            best, owner = shares.max(1, keepdim=True)
            if _MERGING[0] - 0.03 <= progress < _MERGING[1] and self._merges(progress):
                owned = ((shares == best) & (figure > 0.3)).float()
                lenient = variance + settings.merge_slack**2 * speeds
                self.merger.observe(pieces, owned, partial(self._explain_sets, evidence, lenient))

        either = self.likelihood.as_ground_and_figure(
            scenes, evidence, camera, body, body_flow, variance.detach()
        )
        pulls = self._compactness(evidence.places, slots, figure, progress)
        if settings.habit:
            usual = self.habits(self.merger.parts, evidence.flow - evidence.moves(camera)[:, 0])
            pulls = pulls + settings.habit * usual
        fits = fits + pulls.gather(1, pieces.slots[..., None].expand_as(fits))
        mixture = (shares.log() + fits).logsumexp(1, keepdim=True)
        weights = figure
        if settings.focus:
            weights = figure * (scenes.activity(pixels) ** settings.focus + _LEAST_FOCUS)
        terms = {
            "parts": -(mixture * weights).sum() / (weights.sum() + 1e-3),
            "figure": 2
            * figure_loss(
                foreground,
                either,
                settings.rent * (1 - _SHELTER * ramp(progress, 0.4, 0.6) * shelter),
            ),
            "noise": -(log_t(errors.gather(1, owner), variance, 2) * figure).mean(),
            **self.decoder_terms(batch, progress),
        }
        usage = (slots * weights).sum(2) / (weights.sum(2) + 1e-3) + 1e-6
        crowding = (usage * usage.log()).sum(1).mean()
        spread = settings.spread * self._fading(progress, 0.3)
        return {"loss": sum(terms.values(), spread * crowding), **terms}

    def _of_frames(self, evidence: Evidence, moves: Tensor) -> Tensor | float:
        weight = self.settings.frame_weight
        return weight and weight * self.likelihood.of_frames(evidence, moves)

    def _layout(self, places: Tensor, weights: Tensor, slot_of: Tensor, progress: float) -> Tensor:
        """B,M,P: what speaks for a piece at a pixel, apart from its motion."""
        settings, early = self.settings, 1 - ramp(progress, 0.2, _MERGING[0])
        pulls = (settings.shape + early) * Ellipses.of(weights, places).closeness(places)

        areas, parts = weights.sum(2, keepdim=True) + 1, self.merger.parts[slot_of]
        sums = torch.cat([areas * areas.log(), areas], 2)
        self.areas.mul_(0.9).index_put_((parts,), sums, accumulate=True)
        usual = self.areas[parts, :1] / self.areas[parts, 1:]
        return pulls + settings.steadiness * (1 - early) * (areas.log() - usual)

    def _compactness(
        self, places: Tensor, slots: Tensor, figure: Tensor, progress: float
    ) -> Tensor:
        """B,K,P: the pull to the nearest of the network's slots that were merged into each.

        A pull to their common centre would make all parts round, and of one size.
        """
        settings, parts = self.settings, self.merger.parts
        if not (strength := self._fading(progress, 0.2)):
            return slots.new_zeros(len(slots), len(parts), slots.shape[2])
        with torch.no_grad():
            own = Ellipses.of(slots * figure, places)
            extent = Ellipses.of(figure, places).covariances.diagonal(0, 2, 3).sum(2, keepdim=True)
            squared = (own.centres[..., None] - places[:, None, :2]).square().sum(2)
            pulls = -settings.compactness * strength / extent * squared
            if taken_over := settings.lasting * ramp(progress, 0.2, _MERGING[0]):
                pulls += taken_over * own.closeness(places)  # From the pieces' ellipses.
        if len(parts) == settings.slots:
            return pulls
        members, odds = self.merger.members[parts], pulls.clamp(min=-40).exp()
        return (members @ (slots * odds)).log() - (members @ slots).log()

    def _fading(self, progress: float, start: float) -> float:
        return 1 - (1 - self.settings.lasting) * ramp(progress, start, _MERGING[0])

    def _merges(self, progress: float) -> bool:
        settings = self.settings
        is_due = round(progress * settings.steps) % max(1, self._between_merges() // 2) == 0
        return is_due and bool(settings.merge_cost or settings.parts)

    def _between_merges(self) -> int:
        return max(1, round((_MERGING[1] - _MERGING[0]) * self.settings.steps / _MERGE_CHANCES))

    def _explain_sets(self, evidence: Evidence, variance: Tensor, sets: Tensor) -> Tensor:
        moves = evidence.moves(evidence.fit(sets, variance, self.settings.frame_weight > 0))
        flows = log_t(evidence.flow_errors(moves), variance, 2)
        # The frames count for more: an estimate lags at a limb's tip, which would pass for a joint.
        flows /= 1 + self.settings.frame_weight
        return (sets * (flows + self._of_frames(evidence, moves))).sum(2)

    def after_step(self, step: int) -> None:
        settings, (start, end) = self.settings, _MERGING
        if start < step / settings.steps <= end and step % self._between_merges() == 0:
            if not settings.parts:
                self.merger.merge_cheapest(settings.merge_cost)
            elif self.active_dimensions() > settings.parts:
                self.merger.merge_cheapest(torch.inf)

    def calibrate(self, batches: Iterator[Batch]) -> None:
        self.copies.repeats.fill_(self.settings.copies > 0)
        self.copies.varies.fill_(self.settings.copies > 0)
        if self.settings.copies:
            self.copies.learn(self.moving_parts(batches))
        super().calibrate(batches)

    def has_one_tree(self) -> bool:
        return not whole_number(self.copies.varies)

    def trees(self, labels: Tensor, slots: Tensor) -> Tensor:
        if self.has_one_tree():
            return super().trees(labels, slots)
        return self.copies.trees(labels, slots)

    def active_dimensions(self) -> int:
        return len(self.merger.parts)

    def segment(self, frame: Tensor, features: Tensor | None) -> tuple[Tensor, Tensor]:
        head, (cells, _) = (
            self._head(frame, features),
            lattice(self.size, _TEST_CELLS, frame.device),
        )
        copies = 0 if self.has_one_tree() else self.settings.copies
        cells = cells if copies else cells[:1, :1]
        may_repeat = self.copies.repeats[: self.active_dimensions()]
        answers = head(cells.flatten().expand(len(frame), -1))
        pieces = self._pieces(answers, cells, may_repeat, copies)

        def decide(pixels: Tensor) -> tuple[Tensor, Tensor]:
            answers, places = head(pixels), places_in_units(pixels, self.size)
            shares = pieces.split(self.merger.pool(answers.slots), places)
            return answers._replace(slots=shares.log().mT).labels()

        return label_coarse_to_fine(frame, decide), pieces.slots

    def _pieces(self, answers: Answers, cells: Tensor, may_repeat: Tensor, copies: int) -> Pieces:
        labels = (self.merger.pool(answers.slots).max(1).indices + 1) * (answers.foreground > 0)
        return Pieces(
            labels, cells, self.size, may_repeat, min(copies, MAX_SLOTS - len(may_repeat))
        )

    def _head(self, frame: Tensor, features: Tensor | None, progress: float = 1.0) -> Head:
        if isinstance(self.segmenter, PretrainedSegmenter):
            return self.segmenter(frame, features)
        slots = torch.arange(self.settings.slots, device=frame.device)
        colour = ramp(progress, self.settings.colour_from - 0.1, self.settings.colour_from)
        return self.segmenter(frame, slots, progress=0, colour=colour)

    @torch.no_grad()
    def _survey(
        self, head: Head, scenes: Scenes, progress: float
    ) -> tuple[Tensor, Tensor, Tensor, Pieces]:
        """Pixels on and around what the network takes for the figure, the figure's share of their
        surroundings, the camera's motion, and the pieces.

        Drawing by the flow would favour ground that seems to move, and teach the network a halo.
        """
        settings, count = self.settings, self.active_dimensions()
        cells, step = lattice(self.size, _TRAINING_CELLS, scenes.frame.device)
        centres = cells.flatten().expand(len(scenes.frame), -1)
        answers = head(centres)
        figure = answers.foreground.sigmoid()[:, None]
        camera = scenes.at(centres[:, ::9]).fit(1.01 - figure[..., ::9], _CAMERA_NOISE**2)
        copies = min(settings.copies, max(4, 20 - count)) * (progress >= _COPYING)
        pieces = self._pieces(answers, cells, self.copies.repeats[:count], copies)

        figure = figure.unflatten(2, cells.shape)
        weights = figure + _NEAR * F.max_pool2d(figure, 3, 1, 1) + _FAR
        drawn, _ = draw_from(weights, 2 * settings.pairs)
        within = torch.randint(step, (2, *drawn.shape), device=drawn.device) - step // 2
        shelter = F.avg_pool2d(figure, 3, 1, 1).flatten(1).gather(1, drawn)
        return scenes.shifted(centres.gather(1, drawn), *within), shelter, camera, pieces
