"""linkage: parts are the pieces of a body that one rigid motion explains in every scene.

docs/linkage.md gives the loss. B is the batch, K the slots, M their pieces and P the pixels drawn.
"""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, nn

from psdbench.methods.batches import Batch
from psdbench.methods.devices import whole_number
from psdbench.methods.method import Inputs, geometric, ramp
from psdbench.methods.pixels import label_coarse_to_fine
from psdbench.methods.segmenter import BUDGETS, Answers, Head, Segmenter
from psdbench.methods.synthesis import ImageDecoder

from ..rigid.method import RigidParts, features_in
from . import priors
from .copies import Copies
from .likelihood import Likelihood, figure_loss
from .merging import Merger
from .motions import Evidence, Scenes, log_t, places_in_units
from .pieces import Ellipses, Lattice, Pieces
from .pretrained import MOST_SAMPLES, ON_FOOTAGE, PretrainedSegmenter, with_features
from .settings import LinkageSettings
from .survey import Survey

_TRAINING_CELLS, _TEST_CELLS = 48, 64  # Along a frame's side.
_PIECES, _FEWEST_COPIES = 20, 4  # In training, where each costs a motion.
_SHELTER = 1.8  # Amid the figure, the rent turns into a reward.
_MOVING = 0.1  # Squared pixels. Before the network knows better, what is faster is figure.
_LEAST_FOCUS = 0.1
# Shares of the steps.
_SETTLING, _COPYING, _TRIALS, _MERGING = 0.2, 0.45, 0.47, (0.5, 0.9)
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
        self.habits = priors.Habits(settings.slots)
        self.merger = Merger(settings.slots)
        self.copies = Copies(settings.slots)
        self.image_decoder = ImageDecoder()
        self.areas = nn.Buffer(torch.ones(settings.slots, 2))  # See priors.steadiness.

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
        (pixels, shelter, camera), pieces = self._survey(head, scenes, progress)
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
            fits += settings.turning * priors.turning(motions)
            fits += self._piece_pulls(evidence, shares * figure, pieces, progress)
            body = (shares[:, :, None] * moves).sum(1, keepdim=True)
            body_flow = (shares.log() + flows).logsumexp(1, keepdim=True)
            best, owner = shares.max(1, keepdim=True)
            if self._tries_merges(progress):
                owned = ((shares == best) & (figure > 0.3)).float()
                lenient = variance + settings.merge_slack**2 * speeds
                self.merger.observe(pieces, owned, partial(self._explain_sets, evidence, lenient))

        either = self.likelihood.as_ground_and_figure(
            scenes, evidence, camera, body, body_flow, variance.detach()
        )
        rent = settings.rent * (1 - _SHELTER * ramp(progress, 0.4, 0.6) * shelter)
        pulls = self._slot_pulls(evidence, slots, figure, camera, progress)
        fits = fits + pulls.gather(1, pieces.slots[..., None].expand_as(fits))
        mixture = (shares.log() + fits).logsumexp(1, keepdim=True)
        weights = figure
        if settings.focus:
            weights = figure * (scenes.activity(pixels) ** settings.focus + _LEAST_FOCUS)
        terms = {
            "parts": -(mixture * weights).sum() / (weights.sum() + 1e-3),
            "figure": 2 * figure_loss(foreground, either, rent),
            "noise": -(log_t(errors.gather(1, owner), variance, 2) * figure).mean(),
            **self.decoder_terms(batch, progress),
        }
        crowding = settings.spread * self._fading(progress, 0.3) * priors.crowding(slots, weights)
        return {"loss": sum(terms.values(), crowding), **terms}

    def _of_frames(self, evidence: Evidence, moves: Tensor) -> Tensor | float:
        weight = self.settings.frame_weight
        return weight and weight * self.likelihood.of_frames(evidence, moves)

    def _piece_pulls(
        self, evidence: Evidence, weights: Tensor, pieces: Pieces, progress: float
    ) -> Tensor:
        settings, early = self.settings, 1 - ramp(progress, _SETTLING, _MERGING[0])
        closeness = Ellipses.of(weights, evidence.places).closeness(evidence.places)
        steadiness = priors.steadiness(weights, self.merger.parts[pieces.slots], self.areas)
        return (settings.shape + early) * closeness + settings.steadiness * (1 - early) * steadiness

    def _slot_pulls(
        self, evidence: Evidence, slots: Tensor, figure: Tensor, camera: Tensor, progress: float
    ) -> Tensor:
        settings, pulls = self.settings, torch.zeros_like(slots[:, : self.active_dimensions()])
        if strength := self._fading(progress, _SETTLING):
            # What lasts of the early pull into the pieces' ellipses passes to the slots'.
            lasting = settings.lasting * ramp(progress, _SETTLING, _MERGING[0])
            to_centre = settings.compactness * strength
            own = priors.compactness(evidence.places, slots, figure, to_centre, lasting)
            pulls = self.merger.pool_pulls(slots, own)
        if settings.habit:
            flow = evidence.flow - evidence.moves(camera)[:, 0]
            pulls = pulls + settings.habit * self.habits(self.merger.parts, flow)
        return pulls

    def _fading(self, progress: float, start: float) -> float:
        return 1 - (1 - self.settings.lasting) * ramp(progress, start, _MERGING[0])

    def _tries_merges(self, progress: float) -> bool:
        settings = self.settings
        is_due = round(progress * settings.steps) % max(1, self._between_merges() // 2) == 0
        merges = bool(settings.merge_cost or settings.parts)
        return merges and is_due and _TRIALS <= progress < _MERGING[1]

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
        head = self._head(frame, features)
        copies = 0 if self.has_one_tree() else self.settings.copies
        lattice = Lattice.of(self.size, _TEST_CELLS if copies else 1, frame.device)
        pieces = self._pieces(head(lattice.pixels(len(frame))), lattice, copies)

        def decide(pixels: Tensor) -> tuple[Tensor, Tensor]:
            answers, places = head(pixels), places_in_units(pixels, self.size)
            shares = pieces.split(self.merger.pool(answers.slots), places)
            return answers._replace(slots=shares.log().mT).labels()

        return label_coarse_to_fine(frame, decide), pieces.slots

    def _pieces(self, answers: Answers, lattice: Lattice, copies: int) -> Pieces:
        labels = (self.merger.pool(answers.slots).max(1).indices + 1) * (answers.foreground > 0)
        return Pieces(labels, lattice, self.copies.repeats[: self.active_dimensions()], copies)

    def _head(self, frame: Tensor, features: Tensor | None, progress: float = 1.0) -> Head:
        if isinstance(self.segmenter, PretrainedSegmenter):
            return self.segmenter(frame, features)
        slots = torch.arange(self.settings.slots, device=frame.device)
        colour = ramp(progress, self.settings.colour_from - 0.1, self.settings.colour_from)
        return self.segmenter(frame, slots, progress=0, colour=colour)

    @torch.no_grad()
    def _survey(self, head: Head, scenes: Scenes, progress: float) -> tuple[Survey, Pieces]:
        settings, lattice = (
            self.settings,
            Lattice.of(self.size, _TRAINING_CELLS, scenes.flow.device),
        )
        answers = head(lattice.pixels(len(scenes.frame)))
        copies = min(settings.copies, max(_FEWEST_COPIES, _PIECES - self.active_dimensions()))
        pieces = self._pieces(answers, lattice, copies if progress >= _COPYING else 0)
        return Survey.of(scenes, lattice, answers.foreground, 2 * settings.pairs), pieces
