"""Matplotlib figures: the methods side by side, a run's summary, and IoU against training time."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from psdbench.runs.records import Result
from psdbench.support.text import printable
from psdbench.trees import ROOT

from .comparison import Comparison
from .evidence import Evidence, Tree
from .pictures import GAP, PALETTE, TILE, mosaic
from .tables.rows import grouped, has, row_title, scores_of

_WIDTH, _LEFT, _SPACE, _PANEL = 11.0, 0.9, 0.45, 2.6  # Inches.
_COLOURS = PALETTE / 255
_WRONG = "#D55E00"
_STYLE = {
    "font.size": 9,
    "text.parse_math": False,  # A name with dollar signs stays text.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.titlelocation": "left",
    "legend.frameon": False,
}

type Place = Callable[[float, float], Axes]
"""Makes axes in a row, from their left edge and their width in inches."""


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def render(figure: Figure, suffix: str) -> bytes:
    content = io.BytesIO()
    with _styled():
        figure.savefig(content, format=suffix.lstrip(".").lower(), dpi=110)
    return content.getvalue()


@_styled()
def comparison_figure(comparison: Comparison) -> Figure:
    titles, images = zip(*comparison.rows, strict=True)
    columns, step, left, top = len(images[0]), TILE + GAP, 1.7, 0.3
    side = min(1.0, (_WIDTH - left) / columns)
    width, height = left + side * columns, top + side * len(titles)
    figure = Figure((width, height))
    axes = _plain(figure.add_axes((left / width, 0, 1 - left / width, 1 - top / height)))
    axes.imshow(mosaic(np.concatenate(images), columns), interpolation="none")
    for row, title in enumerate(titles):
        lines = textwrap.fill(printable(title), 22, max_lines=4, placeholder="…")
        axes.text(-2 * GAP, (row + 0.5) * step, lines, ha="right", va="center")
    for place, name in enumerate(comparison.datasets):
        start = place * columns // len(comparison.datasets) * step
        axes.text(start, -2 * GAP, printable(name), fontsize=10)
        axes.axvline(start - GAP / 2 - 0.5, color="black" if place else "none", lw=0.8)
    return figure


@_styled()
def run_figure(evidence: Evidence) -> Figure | None:
    """Masks, then trees and curves, then motion: as many of those rows as the run has."""
    rows: list[tuple[float, Callable[[Evidence, Place], None]]] = []
    if evidence.pictures:
        count, height, width, _ = evidence.pictures["frame"].shape
        rows.append((3 * (_WIDTH - _LEFT) * height / width / max(count, 10), _draw_pictures))
    if evidence.trees or evidence.log:
        nodes = max((len(tree.nodes) for tree in evidence.trees), default=0)
        rows.append((max(1.7, 0.17 * nodes), _draw_structure))
    if evidence.motions:
        parts = len(evidence.result.record.part_names)
        rows.append((2 * min(1.0, (_WIDTH - 2 * _LEFT) / parts), _draw_motions))
    if not rows:
        return None
    top = total = sum(height + _SPACE for height, _ in rows) + _SPACE
    figure = Figure((_WIDTH, total))
    for height, draw in rows:
        top -= height + _SPACE

        def place(left: float, width: float, bottom: float = top, height: float = height) -> Axes:
            return figure.add_axes((left / _WIDTH, bottom / total, width / _WIDTH, height / total))

        draw(evidence, place)
    return figure


def _plain(axes: Axes, title: str = "") -> Axes:
    axes.set_axis_off()
    axes.set_anchor("NW")
    axes.text(0, 1.03, title, transform=axes.transAxes, fontsize=10)
    return axes


def _draw_pictures(evidence: Evidence, place: Place) -> None:
    axes, rows = _plain(place(_LEFT, _WIDTH - _LEFT - 0.1)), evidence.pictures
    count, height, width, _ = rows["frame"].shape
    axes.imshow(mosaic(np.concatenate(list(rows.values())), count), interpolation="none")
    for row, title in enumerate(rows):
        axes.text(-GAP, (row + 0.5) * (height + GAP), title, ha="right", va="center")
    for column, caption in enumerate(evidence.captions):
        top = ((column + 0.5) * (width + GAP), 0)
        axes.annotate(caption, top, (0, 4), textcoords="offset points", ha="center")
    above = (0, 18 if evidence.captions else 6)
    axes.annotate(evidence.heading, (0, 1), above, "axes fraction", "offset points", fontsize=10)


def _draw_structure(evidence: Evidence, place: Place) -> None:
    for number, tree in enumerate(evidence.trees):
        _draw_tree(_plain(place(0.2 + 2.2 * number, 2.1), tree.title), tree)
    if evidence.matrix is not None:
        axes = _plain(place(5.6, 1.7), "row is an ancestor of column")
        axes.imshow(
            evidence.matrix, "Blues", vmin=-0.1, vmax=1, interpolation="none", aspect="auto"
        )
        for slot, name in enumerate(evidence.slot_names):
            axes.text(-0.6, slot, printable(name), ha="right", va="center", fontsize=8)
    if evidence.log:
        axes = place(8.0, 1.9) if evidence.trees else place(_LEFT, 4)
        terms = dict.fromkeys(name for row in evidence.log for name in row)
        shown = [name for name in terms if name not in ("step", "seconds", "loading_seconds")]
        for name, colour in zip(shown, cycle(_COLOURS)):
            points = [(row["step"], row[name]) for row in evidence.log if name in row]
            axes.plot(*zip(*points, strict=True), color=colour, label=printable(name), lw=1.2)
        axes.locator_params(nbins=4)
        if min(row.get(name, 1) for row in evidence.log for name in shown) > 0:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
        axes.set_title("loss by step")
        axes.legend(fontsize=7, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)


def _draw_tree(axes: Axes, tree: Tree) -> None:
    places = {node: (depth, line) for line, (node, depth) in enumerate(tree.nodes)}
    if not places:
        return
    wrong = np.zeros(len(tree.names), bool) if tree.wrong is None else tree.wrong
    children = [node for node in places if tree.parents[node] != ROOT]
    starts = [places[tree.parents[node]] for node in children]
    edges = [
        [start, (start[0], places[node][1]), places[node]]
        for start, node in zip(starts, children, strict=True)
    ]
    colours = [_WRONG if wrong[node] else "grey" for node in children]
    styles = ["--" if wrong[node] else "-" for node in children] or "-"
    axes.add_collection(LineCollection(edges, colors=colours, linestyles=styles, zorder=1))
    across, down = np.array(list(places.values())).T
    axes.scatter(across, down, s=60, c=_COLOURS[np.array(list(places)) % len(_COLOURS)])
    for node, (x, y) in places.items():
        text = printable(tree.names[node]) + " (wrong)" * int(wrong[node])
        axes.text(x + 0.6, y, text, va="center", color=_WRONG if wrong[node] else "black")
    axes.set(xlim=(-0.5, 12), ylim=(max(len(places), 7) - 0.5, -0.7))


def _draw_motions(evidence: Evidence, place: Place) -> None:
    names, rows = evidence.result.record.part_names, evidence.motions
    reach = 2.2 * np.abs(np.nan_to_num([true for _, true in rows.values()])).max() + 1e-6
    axes = _plain(place(_LEFT + 0.3, _WIDTH - 2 * _LEFT))
    for which, colour, size in ((1, "silver", 4), (0, _COLOURS[0], 1)):
        clouds = [
            (pair[which] / reach).clip(-0.5, 0.5) + [(part, row) for part in range(len(names))]
            for row, pair in enumerate(rows.values())
        ]
        points = np.concatenate(clouds).reshape(-1, 2).T
        axes.plot(*points, ".", color=colour, markersize=size, rasterized=True)
    for row, title in enumerate(rows):
        axes.text(-0.55, row, title, ha="right", va="center")
    for part, name in enumerate(names):
        axes.text(part, -0.5, printable(name), ha="center", fontsize=min(9, 100 / len(names)))
    legend = f"Displacements: sampled in blue, true in grey. A cell is {reach:.0f} px wide."
    axes.text(-0.5, 1.7, legend)
    axes.set(xlim=(-0.5, len(names) - 0.5), ylim=(1.5, -0.5), aspect=1)


@_styled()
def time_figure(results: Sequence[Result]) -> Figure | None:
    """Mean IoU against minutes of training: a point per run, a panel per dataset and processor."""
    timed = [run for run in results if run.record.seconds is not None and has([run], "mean_iou")]
    if not (panels := grouped(timed, lambda run: (run.record.fingerprint, run.record.hardware))):
        return None
    titles = dict.fromkeys(map(row_title, timed))
    rows, legend_rows = -(-len(panels) // 4), -(-len(titles) // 4)
    height = _PANEL * rows + 0.22 * legend_rows + 0.3
    figure = Figure((_WIDTH, height))
    styles = dict(zip(titles, zip(cycle(_COLOURS), cycle("osD^vPX")), strict=False))
    handles = {}
    for number, panel in enumerate(panels):
        left, bottom = 0.7 + 2.6 * (number % 4), height - _PANEL * (number // 4) - 1.9
        axes = figure.add_axes((left / _WIDTH, bottom / height, 2 / _WIDTH, 1.6 / height))
        for runs in grouped(panel, row_title):
            colour, marker = styles[title := row_title(runs[0])]
            minutes = [(run.record.seconds or 0) / 60 for run in runs]
            ious = [scores["mean_iou"] or 0 for scores in scores_of(runs)]
            (handles[title],) = axes.plot(minutes, ious, marker, color=colour, clip_on=False)
        record = panel[0].record
        machine = textwrap.fill(printable(f"minutes on {record.hardware}"), 36, max_lines=2)
        axes.set(title=printable(record.dataset), ylim=(0, 1), xlim=(0, None))
        axes.set_xlabel(machine, fontsize=8)
        axes.set_ylabel("" if number % 4 else "mean IoU")
        axes.locator_params(nbins=4)
    figure.legend(handles.values(), map(printable, handles), loc="lower left", ncols=4)
    return figure
