"""What the harness asks of a method."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from psdbench import registry
from psdbench.errors import PsdbenchError
from psdbench.scoring.counting import exclusive_labels
from psdbench.scoring.prediction_files import Matching
from psdbench.settings import Settings, Value
from psdbench.support.arrays import Ints

from .batches import Batch, Input


class Inputs(NamedTuple):
    train: tuple[Input, ...]
    test: tuple[Input, ...]
    pretrained: tuple[str, ...] = ()


class Prediction(NamedTuple):
    """What `predict` returns if labels alone will not do. Give `labels` or `masks`."""

    labels: Tensor | None = None
    """B,H,W: 0 for background and s + 1 for slot s."""
    masks: Tensor | None = None
    """B,S,H,W: boolean, or in [0, 1] and cut at a half. Slots may overlap."""
    parents: Tensor | None = None
    """B,S: a tree for each image, with -1 for a root."""

    def exclusive(self) -> Tensor:
        """As labels, by the scorer's rule."""
        if self.labels is not None:
            return self.labels.long()
        assert self.masks is not None
        labels = exclusive_labels((self.masks > 0.5).cpu().numpy())
        return torch.from_numpy(labels).to(self.masks.device, torch.long)


class Method[S: Settings](nn.Module):
    """A model, its loss and its read-out.

    Whatever changes in training must be a parameter or a buffer, so that checkpoints hold it.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    budgets: ClassVar[Mapping[str, Mapping[str, Value]]] = {}
    """For `quick` and `long`, the settings that differ from the defaults."""
    on_footage: ClassVar[Mapping[str, Value]] = {}
    """The settings that have other defaults if the data is imported footage."""
    revision: ClassVar[int] = 1
    """Raised whenever a built-in method comes to learn or predict something else."""
    trains_as: ClassVar[tuple[int, ...]] = ()
    """Earlier revisions that differ only in predicting, so that their checkpoints resume."""
    train_inputs: ClassVar[tuple[Input, ...]] = ("frame", "flow")
    test_inputs: ClassVar[tuple[Input, ...]] = ("frame",)
    pretrained_weights: ClassVar[tuple[str, ...]] = ()
    """The names of any weights that were trained on other data."""
    matching: ClassVar[Matching] = "dataset"
    segments: ClassVar[bool] = True
    """False if the method gives no masks. Any tree is then over the true parts."""
    remark: ClassVar[str] = ""
    """Stands beside the method's name in tables."""

    def __init__(self, settings: S, size: tuple[int, int]) -> None:
        super().__init__()
        self.settings = settings
        self.size = size

    @classmethod
    def inputs(cls, settings: S) -> Inputs:
        """What the method is handed. Override this where that depends on a setting."""
        return Inputs(cls.train_inputs, cls.test_inputs, cls.pretrained_weights)

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Scalars to log, of which "loss" is minimised. `progress` runs from 0 to just under 1."""
        raise PsdbenchError(f"{type(self).__name__} must define loss(batch, progress)")

    def frozen_features(self, frame: Tensor) -> Tensor:
        """The input "features" of B,H,W,3 frames. It is cached, so training must not change it."""
        raise PsdbenchError('a method that declares "features" must define frozen_features(frame)')

    def training_samples(self) -> int | None:
        """The most samples to train on, spread evenly over the split, if features cost too much."""
        return None

    def hidden_layers(self) -> list[nn.Module]:
        """The modules whose weight matrices Muon trains. Adam trains everything else."""
        return []

    def migrated(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Stored weights, which an earlier revision may have written, in this model's form."""
        return weights

    def prepare(self, batches: Iterator[Batch]) -> None:
        """Set first weights from as many training batches as it needs, without gradients."""

    def after_step(self, step: int) -> None:
        """Change the model between steps, without gradients. Steps count from 1."""

    def calibrate(self, batches: Iterator[Batch]) -> None:
        """Prepare the read-out once training ends, from as many training batches as it needs."""

    def predict(self, batch: Batch) -> Tensor | Prediction:
        """B,H,W labels, with 0 for background and s + 1 for slot s, or a `Prediction`."""
        raise PsdbenchError(f"{type(self).__name__} must define predict(batch)")

    def ancestry(self) -> Tensor | None:
        """S,S beliefs that slot i is an ancestor of slot k, if there is more to it than `tree`."""
        return None

    def tree(self) -> Ints | None:
        """Each slot's parent, -1 for a root, if the method finds a hierarchy."""
        return None


def find_method(name: str) -> type[Method[Any]]:
    """A registered method, or a user's class as "module:Class"."""
    kind = registry.find_in_module(name) if ":" in name else registry.find("method", name)
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        raise PsdbenchError(f"{name} is not a subclass of psdbench.Method")
    return kind


def loss_of(terms: object) -> Tensor:
    """What is minimised, given whatever `Method.loss` returned."""
    if not isinstance(terms, Mapping) or "loss" not in terms:
        raise PsdbenchError(f'loss must return a dict with the key "loss", not {_describe(terms)}')
    for name, value in terms.items():
        if not isinstance(value, Tensor) or (name == "loss" and value.numel() != 1):
            raise PsdbenchError(
                f"loss must return tensors of one number, but {name!r} is {_describe(value)}"
            )
    return terms["loss"]


def prediction_of(answer: object, count: int, size: tuple[int, int]) -> Prediction:
    """Whatever `Method.predict` returned for `count` images, with its form checked."""
    if isinstance(answer, Tensor):
        answer = Prediction(answer.squeeze(-1) if answer.ndim == 4 else answer)
    if not isinstance(answer, Prediction) or (answer.labels is None) == (answer.masks is None):
        raise PsdbenchError(
            "predict must return a tensor of labels, or a psdbench.Prediction with either labels "
            f"or masks, not {_describe(answer)}"
        )
    shapes = {"labels": (count, *size), "masks": (count, "S", *size), "parents": (count, "S")}
    for name, value in answer._asdict().items():
        wanted, found = shapes[name], getattr(value, "shape", ())
        fits = len(found) == len(wanted) and all(
            side in ("S", given) for side, given in zip(wanted, found, strict=True)
        )
        if value is not None and not (isinstance(value, Tensor) and fits):
            as_masks = name == "labels" and len(found) == 4
            raise PsdbenchError(
                f"predict must give {name} as a tensor of shape ({', '.join(map(str, wanted))}), "
                f"not {_describe(value)}"
                + "; return masks as psdbench.Prediction(masks=…)"
                * as_masks
            )
    return answer


def _describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"a tensor of shape {tuple(value.shape)}"
    keys = f" with the keys {list(value)}" if isinstance(value, Mapping) else ""
    return f"a value of type {type(value).__name__}{keys}"


def ramp(progress: float, start: float, end: float) -> float:
    """0 up to `start`, 1 from `end` on, and a straight line between.

    >>> ramp(0.25, 0, 0.5)
    0.5
    """
    return 1.0 if progress >= end else max(0.0, (progress - start) / max(end - start, 1e-12))


def geometric(first: float, last: float, share: float) -> float:
    """The value `share` of the way from `first` to `last` on a logarithmic scale."""
    return float(first * (last / first) ** share)
