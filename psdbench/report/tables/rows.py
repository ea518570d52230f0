"""What all tables share: their cells, and how runs become a row."""

import json
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import Any, NamedTuple

from psdbench.data.canonical import CANONICAL
from psdbench.errors import unknown
from psdbench.runs.records import INPUTS, Record, Result
from psdbench.scoring.schema import Scores

from .paper import NO_EDGES, needs_no_edges


class Mark(NamedTuple):
    """A sign beside a figure, and the footnote that explains it."""

    sign: str
    meaning: str


class Spread(NamedTuple):
    mean: float
    deviation: float | None = None
    """The sample standard deviation over seeds, if there are several."""
    mark: Mark | None = None
    best: bool = False


type Cell = Spread | str | None

TOUCHING = Mark("†", "The method gives no tree, so slots that touch count as joined")
SCORE_NAMES = {
    "mean_iou": "mean IoU",
    "tree_accuracy": "tree accuracy",
    "score": "score",
    "pq": "PQ",
    "joint_f1": "joint F1",
    "fg_ari": "FG-ARI",
    "video_fg_ari": "video FG-ARI",
    "mean_best_overlap": "mBO",
}
KEYPOINT_NAMES = {"keypoint_error": "keypoint error (px)", "keypoint_floor": "mean pose (px)"}
"""Lower is better, so these rank no leaderboard."""
PAPERS_SCORES = ("mean_iou", "tree_accuracy")


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    notes: list[str]
    full_names: dict[int, str] = field(default_factory=dict)
    """By place, for columns whose own name says too little in a file that holds every table."""
    headings: dict[int, str] = field(default_factory=dict)
    """By place, for rows that begin a group."""
    dataset: str = ""
    fingerprint: str = ""

    @property
    def footnotes(self) -> list[str]:
        marks = (cell.mark for row in self.rows for cell in row if isinstance(cell, Spread))
        meanings = [f"{mark.sign} {mark.meaning}." for mark in dict.fromkeys(marks) if mark]
        return meanings + self.notes


def find_score(name: str) -> str:
    """The key of a score, given that or the name that tables show."""
    for key, shown in SCORE_NAMES.items():
        if name.lower() in (key, shown.lower()):
            return key
    raise unknown("score", name, SCORE_NAMES)


def grouped(results: Iterable[Result], key: Callable[[Result], Hashable]) -> list[list[Result]]:
    groups: dict[Hashable, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return list(groups.values())


def variant_of(result: Result) -> Hashable:
    """Runs share a row only if they agree in this."""
    record = result.record
    settings = json.dumps(record.all_settings, sort_keys=True)
    code = record.method, record.revision, record.budget, settings
    return result.published, code, record.true_flow, inputs_of(record)


def scores_of(runs: Iterable[Result]) -> list[Scores]:
    return [run.scores for run in runs if run.scores]


def has(runs: Iterable[Result], *keys: str) -> bool:
    return any(_value(scores, key) is not None for scores in scores_of(runs) for key in keys)


def _value(scores: Scores, key: str) -> Any:
    if key == "fg_ari" and scores["pq"] is None:
        return None  # Before there was `pq`, this was defined otherwise.
    found = scores.get(key)
    return found["sampled"] if key.startswith("energy") and isinstance(found, dict) else found


def score_cell(scores: list[Scores], key: str) -> Spread | None:
    """One score, over the seeds."""
    cell = spread([_value(each, key) for each in scores])
    by_rule = key in ("score", "joint_f1") and any(s["joints_from"] == "touching" for s in scores)
    return cell._replace(mark=TOUCHING) if cell and by_rule else cell


def spread(values: Sequence[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    if not known or len(known) < len(values):
        return None
    return Spread(fmean(known), stdev(known) if len(known) > 1 else None)


def unfinished_note(title: str, runs: Iterable[Result]) -> list[str]:
    missing = ", ".join(str(run.record.seed) for run in runs if run.scores is None)
    return [f"{title}: seed {missing} failed or has not finished."] if missing else []


def inputs_of(record: Record) -> tuple[str, str]:
    """In words, what the method was trained on and what it was tested on."""

    def words(names: list[str] | None, *more: str) -> str:
        declared = ["not declared"] if names is None else [INPUTS.get(n, n) for n in names]
        text = ", ".join([*declared, *more])
        pair = text.replace("frame, flow, next frame", "frame, next frame, flow")
        return pair.replace("frame, next frame", "frame pair") or "nothing"

    weights = (f"pretrained {name}" for name in record.pretrained)
    return words(record.train_inputs, *weights), words(record.test_inputs)


def marks_of(record: Record) -> list[str]:
    """What sets a run apart from the method's usual one."""
    return [
        record.remark,
        "" if record.budget == "standard" else record.budget,
        *(f"{name}={value}" for name, value in record.settings.items()),
        NO_EDGES if needs_no_edges(record) else "",
        "true flow" if record.true_flow else "",
    ]


def titled(name: str, marks: Sequence[str]) -> str:
    return f"{name} ({', '.join(filter(None, marks))})" if any(marks) else name


def row_title(result: Result) -> str:
    record = result.record
    origin = [
        "published" if result.published else "",
        "made on other data" if result.other_data else "",
        "" if record.fingerprint in CANONICAL else "not canonical",
    ]
    return titled(record.method, marks_of(record) + origin)
