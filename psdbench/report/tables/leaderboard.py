"""One table of methods by datasets. docs/leaderboard.md gives its rules."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from scipy.special import stdtrit

from psdbench.data.canonical import CANONICAL
from psdbench.data.dataset import read_info
from psdbench.data.suites import SUITES, Suite
from psdbench.errors import unknown
from psdbench.runs.records import RECORDED, Record, Result
from psdbench.scoring.schema import Scores
from psdbench.support.workdir import is_path

from . import rows
from .rows import SCORE_NAMES, Cell, Mark, Spread, Table

_HEADINGS = {"main": "", "true flow": "Given the true flow", "ceiling": "Given ground truth"}
_GROUND_TRUTH = {"labels", "parents", "position", "present"}
_PER_IMAGE = Mark("‡", "Slots are matched to parts in each image, which is easier")
_LEVEL = 0.95
_RECORD_KEYS = ("budget", "settings", "true_flow", "train_inputs", "test_inputs", "pretrained")

type Columns = dict[str, str | None]
"""Each dataset's fingerprint by its name; None if no run is on such a dataset."""


@dataclass(frozen=True)
class Entry:
    """A method's row."""

    title: str
    runs: dict[str, list[Result]]
    """For each dataset, a run for each seed that has the score."""
    key: str

    @property
    def first(self) -> Result:
        return next(run for runs in self.runs.values() for run in runs)

    @property
    def group(self) -> str:
        record = self.first.record
        if _GROUND_TRUTH & {*(record.train_inputs or ()), *(record.test_inputs or ())}:
            return "ceiling"
        return "true flow" if record.true_flow else "main"

    @property
    def scores(self) -> list[list[Scores]]:
        return [rows.scores_of(runs) for runs in self.runs.values()]

    @property
    def seeds(self) -> list[int]:
        """Their numbers on the datasets that it was run on, from fewest to most."""
        return sorted({len(runs) for runs in self.runs.values() if runs})

    @cached_property
    def cells(self) -> list[Spread | None]:
        return [_cell(scores, self.key) for scores in self.scores]

    @property
    def overall(self) -> Spread | None:
        if len(cells := [cell for cell in self.cells if cell]) < len(self.runs):
            return None
        mark = next((cell.mark for cell in cells if cell.mark), None)
        return Spread(fmean(cell.mean for cell in cells), mark=mark)

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        if not (overall := self.overall) or (reach := _reach(self.scores, self.key)) is None:
            return None
        lowest = -1.0 if self.key.endswith("ari") else 0.0
        return max(lowest, overall.mean - reach), min(1.0, overall.mean + reach)

    @property
    def rank(self) -> tuple[int, float]:
        """The lowest comes first: complete rows, then those that lack the fewest datasets."""
        means = [cell.mean for cell in self.cells if cell]
        return -len(means), -fmean(means)


def _cell(scores: list[Scores], key: str) -> Spread | None:
    if not (cell := rows.score_cell(scores, key)):
        return None
    per_image = key in rows.PAPERS_SCORES and any(each["matching"] == "image" for each in scores)
    return Spread(cell.mean, mark=_PER_IMAGE if per_image else cell.mark)


def _reach(datasets: list[list[Scores]], key: str) -> float | None:
    """Half the width of the interval around the mean over datasets, by Welch's approximation."""
    variance = doubt = 0.0
    for seeds in datasets:
        errors = [(scores["standard_errors"] or {}).get(key) for scores in seeds]
        if not (error := rows.spread(errors)):
            return None
        variance += error.mean**2  # All seeds meet the same images, so more seeds do not lessen it.
        if (cell := rows.score_cell(seeds, key)) and cell.deviation:
            variance += (of_seeds := cell.deviation**2 / len(seeds))
            doubt += of_seeds**2 / (len(seeds) - 1)
    freedom = variance**2 / doubt if doubt else math.inf
    return float(stdtrit(freedom, (1 + _LEVEL) / 2)) * math.sqrt(variance) / len(datasets)


@dataclass(frozen=True)
class Leaderboard:
    suite: Suite | None
    """The one that holds all the datasets."""
    columns: Columns
    key: str
    split: str
    entries: list[Entry]
    """The best first."""
    notes: list[str]

    @property
    def other_data(self) -> Columns:
        return {name: f for name, f in self.columns.items() if f and f not in CANONICAL}

    @property
    def title(self) -> str:
        where = "chosen datasets"
        if suite := self.suite:
            where = f"psdbench's {suite.name} suite, version {suite.version}"
            if len(self.columns) < len(suite.datasets):
                where = f"{len(self.columns)} of the {len(suite.datasets)} datasets of {where}"
        remarks = [f"{self.split} split"] * (self.split != "test")
        remarks += ["not canonical"] * bool(self.other_data)
        return rows.titled(f"The {SCORE_NAMES[self.key]} on {where}", remarks)

    @property
    def grouped(self) -> list[Entry]:
        return sorted(self.entries, key=lambda entry: list(_HEADINGS).index(entry.group))

    def as_table(self) -> Table:
        entries = self.grouped
        figures = [[entry.overall, *entry.cells] for entry in entries]
        _set_off_best(
            [f for f, entry in zip(figures, entries, strict=True) if entry.group == "main"]
        )
        lines: list[list[Cell]] = []
        headings: dict[str, int] = {}
        for entry, (overall, *cells) in zip(entries, figures, strict=True):
            headings.setdefault(_HEADINGS[entry.group], len(lines))
            interval = entry.interval and "{:.3f}–{:.3f}".format(*entry.interval)
            seeds = "–".join(map(str, entry.seeds[:1] + entry.seeds[1:][-1:]))
            given = rows.inputs_of(entry.first.record)
            lines.append([entry.title, overall, interval, *cells, seeds, *given])
        is_whole = self.suite and len(self.columns) == len(self.suite.datasets)
        columns = [
            "method",
            SCORE_NAMES[self.key] if is_whole else "mean",
            f"{_LEVEL:.0%} interval",
        ]
        columns += [*self.columns, "seeds", "trained on", "tested on"]
        notes = []
        if any(entry.interval for entry in entries):
            notes.append(
                "An interval is over seeds and test images; with one seed, over images alone."
            )
        if not all(entry.overall for entry in entries):
            notes.append("A method that lacks a dataset has no overall score.")
        if self.other_data:
            listed = ", ".join(f"{name} {f}" for name, f in self.other_data.items())
            notes.append(f"Not canonical, with their fingerprints: {listed}.")
        by_place = {place: heading for heading, place in headings.items() if heading}
        return Table(self.title, columns, lines, notes + self.notes, headings=by_place)

    def as_json(self) -> list[dict[str, Any]]:
        return list(map(self._describe, self.entries))

    def _describe(self, entry: Entry) -> dict[str, Any]:
        record, (low, high) = entry.first.record, entry.interval or (None, None)
        sources = {scores["joints_from"] for each in entry.scores for scores in each}
        return {
            "method": record.method,
            "score": entry.overall and entry.overall.mean,
            "low": low,
            "high": high,
            "seeds": entry.seeds[0],
            "datasets": {
                name: cell and cell.mean
                for name, cell in zip(self.columns, entry.cells, strict=True)
            },
            "title": entry.title,
            "group": entry.group,
            "joints_from": next((s for s in ("touching", "tree") if s in sources), None),
            **{name: getattr(record, name) for name in _RECORD_KEYS},
            "published": entry.first.published,
            "metric": self.key,
            "suite": self.suite and self.suite.name,
            "suite_version": self.suite and self.suite.version,
            "split": self.split,
            "canonical": not self.other_data,
        }


def _set_off_best(figures: list[list[Spread | None]]) -> None:
    """In each column. Figures that print alike are equally good."""
    for column, cells in enumerate(zip(*figures, strict=True)):
        best = max((round(cell.mean, 3) for cell in cells if cell), default=None)
        for row, cell in zip(figures, cells, strict=True):
            if cell and round(cell.mean, 3) == best:
                row[column] = cell._replace(best=True)


def make_leaderboards(
    results: Sequence[Result], data: Sequence[str], key: str = "score", split: str = "test"
) -> list[Leaderboard]:
    """That of the canonical `data`, and that of the user's own files of those names.

    One that would have no row is left out.
    """
    canonical, own = _find_columns(results, data)
    holding = [suite for suite in SUITES.values() if canonical.keys() <= set(suite.datasets)]
    suite = min(holding, key=lambda suite: len(suite.datasets), default=None)
    methods = rows.grouped(results, rows.variant_of)
    only_own = set(own.values()) - set(canonical.values())
    on_own = [runs for runs in methods if any(r.record.fingerprint in only_own for r in runs)]
    boards = [
        Leaderboard(suite, columns, key, split, *_entries(among, columns, key))
        for columns, among in ((canonical, methods), (own, on_own))
    ]
    return [board for board in boards if board.entries]


def _find_columns(results: Sequence[Result], data: Sequence[str]) -> tuple[Columns, Columns]:
    """With canonical data wherever there is any, and with the user's wherever it has been run."""
    listed = {name: fingerprint for fingerprint, name in CANONICAL.items()}
    # Of several files with one name, that in the working folder has no path, and comes last.
    records = sorted((r.record for r in results if not r.other_data), key=lambda r: not r.data_path)
    used = {r.dataset: r.fingerprint for r in records if CANONICAL.get(r.fingerprint) != r.dataset}
    known = {*listed, *(r.record.dataset for r in results)}
    known |= {name for suite in SUITES.values() for name in suite.datasets}
    canonical: Columns = {}
    own: Columns = {}
    for name in sorted(data, key=is_path):  # Names first, so that no file takes one's title.
        if is_path(name):
            fingerprint = read_info(Path(name)).fingerprint
            title = CANONICAL.get(fingerprint, Path(name).stem)
            if fingerprint not in [*canonical.values(), *own.values()]:
                title = name if title in canonical else title
                canonical[title] = own[title] = fingerprint
        elif name in known:
            canonical[name] = listed.get(name, used.get(name))
            own[name] = used.get(name, listed.get(name))
        else:
            raise unknown("dataset", name, known)
    return canonical, own


def _entries(
    methods: list[list[Result]], columns: Columns, key: str
) -> tuple[list[Entry], list[str]]:
    """The rows, and notes on the runs that could not go into them."""
    methods = [[r for r in runs if r.record.fingerprint in columns.values()] for runs in methods]
    methods = list(filter(None, methods))
    entries, notes, older = [], [], []
    for title, runs in zip(_titles([runs[0] for runs in methods]), methods, strict=True):
        by_dataset = {}
        for name, fingerprint in columns.items():
            here = [run for run in runs if run.record.fingerprint == fingerprint]
            notes += rows.unfinished_note(f"{title} on {name}", here)
            # By seed, since copies of one file under two names repeat a run.
            scored = {run.record.seed: run for run in here if rows.has([run], key)}
            by_dataset[name] = list(scored.values())
        if any(by_dataset.values()):
            entries.append(Entry(title, by_dataset, key))
        if any(rows.has([run], "mean_iou") and not rows.has([run], key, "pq") for run in runs):
            older.append(title)
    if older:
        notes.append(f"Left out, since an earlier release scored them: runs of {', '.join(older)}.")
    return sorted(entries, key=lambda entry: entry.rank), notes


def _short_title(record: Record, more: Sequence[str] = ()) -> str:
    """As it would stand in a paper, where it does not matter whose run it is."""
    marks = [mark for mark in rows.marks_of(record) if mark != RECORDED]
    marks = ["psdbench recipe" if mark == "our recipe" else mark for mark in marks]
    return rows.titled(record.method, [*marks, *more])


def _titles(results: list[Result]) -> list[str]:
    """Rows that would read alike also say where they come from."""
    revisions = defaultdict(list)
    for result in results:
        record = result.record
        revisions[_short_title(record)].append(record.budget != RECORDED and record.revision)
    titles = []
    for result in results:
        alike = revisions[_short_title(record := result.record)]
        marks = ["published"] * result.published
        if record.budget == RECORDED:
            marks.append(RECORDED)
        elif len(set(filter(None, alike))) > 1:
            marks.append(f"code {record.revision}")
        titles.append(_short_title(record, marks if len(alike) > 1 else []))
    return titles
