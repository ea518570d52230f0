"""What the harness asks of a method."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Generic, TypeVar

from torch import Tensor, nn

from .arrays import Ints
from .batches import Batch, Input
from .predictions import Matching
from .settings import Settings, Value

S = TypeVar("S", bound=Settings)


class Method(nn.Module, Generic[S]):
    """A model, its loss and its read-out.

    Whatever changes in training must be a parameter or a buffer, so that checkpoints hold it.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    budgets: ClassVar[Mapping[str, Mapping[str, Value]]] = {}
    """For `quick` and `long`, the settings that differ from the defaults."""
    train_inputs: ClassVar[tuple[Input, ...]] = ("frame", "flow")
    test_inputs: ClassVar[tuple[Input, ...]] = ("frame",)
    matching: ClassVar[Matching] = "dataset"
    segments: ClassVar[bool] = True
    """False if the method gives a tree over the true parts, and no masks."""
    remark: ClassVar[str] = ""
    """Stands beside the method's name in tables."""

    def __init__(self, settings: S, size: tuple[int, int]) -> None:
        super().__init__()
        self.settings = settings
        self.size = size

    def loss(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Scalars to log, of which "loss" is minimised. `progress` runs from 0 to just under 1."""
        raise NotImplementedError

    def hidden_layers(self) -> list[nn.Module]:
        """The modules whose weight matrices Muon trains. Adam trains everything else."""
        return []

    def after_step(self, step: int) -> None:
        """Change the model between steps, without gradients. Steps count from 1."""

    def calibrate(self, batches: Iterator[Batch]) -> None:
        """Prepare the read-out once training ends, from as many training batches as it needs."""

    def predict(self, batch: Batch) -> Tensor:
        """B,H,W labels: 0 for background and s + 1 for slot s."""
        raise NotImplementedError

    def tree(self) -> Ints | None:
        """Each slot's parent, -1 for a root, if the method finds a hierarchy."""
        return None


def ramp(progress: float, start: float, end: float) -> float:
    """0 up to `start`, 1 from `end` on, and a straight line between.

    >>> ramp(0.25, 0, 0.5)
    0.5
    """
    return 1.0 if progress >= end else max(0.0, (progress - start) / max(end - start, 1e-12))


def geometric(first: float, last: float, share: float) -> float:
    """The value `share` of the way from `first` to `last` on a logarithmic scale."""
    return float(first * (last / first) ** share)
