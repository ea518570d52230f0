"""A method's settings: defaults, then a budget's changes, then the user's."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from .errors import PsdbenchError, unknown

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

BUDGETS = ("quick", "standard", "long")

type Value = bool | int | float | str


def setting[T: (bool, int, float, str)](
    default: T, help: str, *, low: float | None = None, high: float | None = None
) -> T:
    """A dataclass field with a description, and the bounds (inclusive) of its values."""
    return field(default=default, metadata={"help": help, "low": low, "high": high})


def override[T: (bool, int, float, str)](base: type[Settings], name: str, default: T) -> T:
    """A setting of `base`, with another default."""
    return field(default=default, metadata=base.__dataclass_fields__[name].metadata)


@dataclass(frozen=True)
class Settings:
    """What the training loop needs. A method's own settings extend these."""

    steps: int = setting(1000, "training steps", low=1)
    batch_size: int = setting(16, "samples a step", low=2, high=4096)
    lr: float = setting(4e-3, "Adam's peak learning rate", low=0)
    muon_lr: float = setting(
        0.02, "Muon's peak rate for hidden layers; 0 leaves them to Adam", low=0
    )
    weight_decay: float = setting(0.05, "decay of the layers that Muon trains", low=0)
    adam_beta2: float = setting(0.99, "decay of Adam's second moment", low=0, high=0.99999)
    warmup: float = setting(0.05, "share of the steps over which rates rise", low=0, high=1)
    cooldown: float = setting(0.5, "share of the steps over which rates fall to 0", low=0, high=1)
    clip: float = setting(1.0, "largest gradient norm; 0 for no limit", low=0)


@dataclass(frozen=True)
class Untrained(Settings):
    """The settings of a method that takes no training steps."""

    steps: int = setting(0, "training steps", low=0, high=0)


def parse_changes(changes: Iterable[str], option: str = "--set") -> dict[str, str]:
    """The values of `--set NAME=VALUE` options."""
    if malformed := [change for change in changes if "=" not in change]:
        raise PsdbenchError(f"{option} needs NAME=VALUE, not {malformed[0]!r}")
    return dict(change.split("=", 1) for change in changes)


def make_settings[S: DataclassInstance](kind: type[S], values: Mapping[str, Value]) -> S:
    """Settings with the given values, which may be text from the command line."""
    known = {entry.name: entry for entry in fields(kind)}
    parsed = {}
    for name, value in values.items():
        if name not in known:
            raise unknown("setting", name, known)
        parsed[name] = _parse(name, value, type(known[name].default))
        low, high = (known[name].metadata.get(bound) for bound in ("low", "high"))
        if low is not None and parsed[name] < low:
            raise PsdbenchError(f"setting {name} must be at least {low}, not {value}")
        if high is not None and parsed[name] > high:
            raise PsdbenchError(f"setting {name} must be at most {high}, not {value}")
    return kind(**parsed)


def _parse(name: str, value: Value, kind: type) -> Any:
    text = str(value).strip()
    if kind is str:
        return text
    if kind is bool:
        if text.lower() not in ("true", "false"):
            raise PsdbenchError(f"setting {name} must be true or false, not {text!r}")
        return text.lower() == "true"
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or number != kind(number):
        wanted = "a whole number" if kind is int else "a number"
        raise PsdbenchError(f"setting {name} must be {wanted}, not {text!r}")
    return kind(number)
