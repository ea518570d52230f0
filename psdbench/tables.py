"""Results as the paper's Table 1: a row per method, a column per part, averaged over seeds."""

import json
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple

from .reference import CANONICAL, PAPER_NOTES, PAPER_ROWS, PaperRow
from .results import Result


class Spread(NamedTuple):
    mean: float
    deviation: float | None = None
    """The sample standard deviation over seeds, if there are several."""


Cell = Spread | str | None

_INPUT_NAMES = {
    "part_count": "number of parts",
    "present": "presence",
    "position": "true positions",
    "labels": "true masks",
}
SCORE_COLUMNS = ("mean IoU", "tree accuracy")
DETAIL_COLUMNS = ("seeds", "minutes", "trained on", "tested on", "matched per")


@dataclass(frozen=True)
class Table:
    """The results on one dataset."""

    dataset: str
    fingerprint: str
    title: str
    part_names: list[str]
    rows: list[list[Cell]]
    notes: list[str]

    @property
    def columns(self) -> list[str]:
        return ["method", *self.part_names, *SCORE_COLUMNS, *DETAIL_COLUMNS]


def make_tables(results: Iterable[Result], split: str = "test") -> list[Table]:
    """A table per dataset, the canonical ones first."""
    order = {fingerprint: place for place, fingerprint in enumerate(CANONICAL)}
    groups = _grouped(results, lambda result: result.record.fingerprint)
    groups.sort(key=lambda group: order.get(group[0].record.fingerprint, len(order)))
    return [_make_table(group, split) for group in groups]


def _make_table(results: list[Result], split: str) -> Table:
    record = results[0].record
    canonical = CANONICAL.get(record.fingerprint)
    name = canonical or record.dataset
    title = name if canonical else f"{name} (not canonical: fingerprint {record.fingerprint})"
    rows, notes = [], []
    if split != "test":
        title += f", {split} split"
    elif canonical in PAPER_ROWS:
        rows, notes = [_paper_row(row) for row in PAPER_ROWS[canonical]], [PAPER_NOTES[canonical]]
    for runs in _grouped(results, _row_key):
        rows.append(_row(runs, canonical is not None))
        if missing := [str(run.record.seed) for run in runs if run.scores is None]:
            notes.append(f"{rows[-1][0]}: seed {', '.join(missing)} failed or has not finished.")
    return Table(name, record.fingerprint, title, record.part_names, rows, notes)


def _grouped(results: Iterable[Result], key: Callable[[Result], Hashable]) -> list[list[Result]]:
    groups: dict[Hashable, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return list(groups.values())


def _row_key(result: Result) -> Hashable:
    record = result.record
    # A user's files may be matched either way under one name.
    matching = result.scores["matching"] if result.scores and not record.all_settings else None
    settings = json.dumps(record.all_settings, sort_keys=True)
    return result.published, record.dataset, record.method, record.budget, settings, matching


def _paper_row(row: PaperRow) -> list[Cell]:
    tree = None if row.tree_accuracy is None else Spread(row.tree_accuracy)
    mean = fmean(row.iou) + 1e-12  # So that 0.6805 rounds up, as it does on paper.
    scores = [*map(Spread, row.iou), Spread(mean), tree]
    return [f"{row.method} (paper)", *scores, *[None] * len(DETAIL_COLUMNS)]


def _row(runs: list[Result], canonical: bool) -> list[Cell]:
    record = runs[0].record
    marks = [
        record.remark,
        "" if record.budget == "standard" else record.budget,
        *(f"{name}={value}" for name, value in record.settings.items()),
        "published" if runs[0].published else "",
        "" if canonical else "not canonical",
    ]
    scores = [run.scores for run in runs if run.scores]
    seconds = [run.record.seconds for run in runs if run.record.seconds is not None]
    return [
        f"{record.method} ({', '.join(filter(None, marks))})" if any(marks) else record.method,
        *(
            _spread([s["iou"][part] if s["iou"] else None for s in scores])
            for part in record.part_names
        ),
        _spread([s["mean_iou"] for s in scores]),
        _spread([s["tree_accuracy"] for s in scores]),
        str(len(runs)) if len(scores) == len(runs) else f"{len(scores)} of {len(runs)}",
        f"{fmean(seconds) / 60:.1f}" if seconds else None,
        _inputs(record.train_inputs),
        _inputs(record.test_inputs),
        scores[0]["matching"] if scores else None,
    ]


def _spread(values: list[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    if not known or len(known) < len(values):
        return None
    return Spread(fmean(known), stdev(known) if len(known) > 1 else None)


def _inputs(names: list[str] | None) -> str:
    if names is None:
        return "not declared"
    words = ", ".join(_INPUT_NAMES.get(name, name) for name in names)
    return words.replace("frame, flow, next_frame", "frame pair, flow") or "nothing"
