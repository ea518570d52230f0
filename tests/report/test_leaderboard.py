"""The leaderboard, on results that are made by hand."""

import csv
import json
import shutil
import subprocess
from dataclasses import replace
from itertools import batched

import numpy as np
import pytest
from scipy import stats

from psdbench.data.canonical import CANONICAL
from psdbench.data.suites import SUITES
from psdbench.report.tables.formats import format_results
from psdbench.report.tables.leaderboard import make_leaderboards
from psdbench.runs.records import Record, Result, published_results, scores_path
from psdbench.scoring.schema import no_scores
from psdbench.support.files import write_json

FINGERPRINTS = {name: fingerprint for fingerprint, name in CANONICAL.items()}
DATA = SUITES["paper"].datasets


def runs(method, values, error=0.01, joints="tree", published=False, **changes):
    """A run on each of the first datasets. None stands for one that failed."""
    results = []
    for name, value in zip(DATA, values, strict=False):
        record = Record(name, FINGERPRINTS[name], ["a"], [8, 8], method, 0, "standard")
        record = replace(record, **{"train_inputs": ["frame"], "test_inputs": ["frame"], **changes})
        figures = dict.fromkeys(["score", "pq", "joint_f1", "mean_iou"], value)
        figures |= {"mean_best_overlap": 1 - (value or 0), "joints_from": joints}
        scores = (
            no_scores() | figures | {"standard_errors": error and dict.fromkeys(figures, error)}
        )
        results.append(Result(record, None if value is None else scores, published))
    return results


FIELD = [
    *runs("plain", [0.1, 0.2, 0.3, 0.4, 0.5], joints="touching"),
    *runs("good", [0.6, 0.6, 0.6, 0.6, 0.1]),
    *runs("good", [0.8] * 5, true_flow=True),
    *runs("partial", [0.7, 0.5]),
    *runs("supervised", [0.9] * 5, train_inputs=["frame", "labels"]),
]


def rows(results, data=DATA):
    return json.loads(format_results(results, "json", "test", data, "score"))


def lines(results, form="text", data=DATA):
    text = format_results(results, form, "test", data, "score")
    return [" ".join(line.split()) for line in text.splitlines()]


def test_json_is_best_first_and_an_incomplete_method_has_no_score():
    found = rows(FIELD)
    assert [(row["method"], row["group"], row["score"]) for row in found] == [
        ("supervised", "ceiling", pytest.approx(0.9)),
        ("good", "true flow", pytest.approx(0.8)),
        ("good", "main", pytest.approx(0.5)),
        ("plain", "main", pytest.approx(0.3)),
        ("partial", "main", None),
    ]
    assert found[-1]["datasets"] == dict(zip(DATA, [0.7, 0.5, None, None, None], strict=True))
    assert (found[-1]["low"], found[-1]["high"], found[-1]["seeds"]) == (None, None, 1)
    assert found[2]["high"] == pytest.approx(0.5 + 1.96 * 0.01 / 5**0.5, abs=1e-6)


def test_true_flow_and_ceilings_stand_apart_and_are_never_the_best():
    shown = lines(FIELD)
    assert shown[0] == "The score on psdbench's paper suite, version 1"
    assert shown[4:11] == [
        "good 0.500* 0.491–0.509 0.600 0.600* 0.600* 0.600* 0.100 1 frame frame",
        "plain 0.300† 0.291–0.309 0.100† 0.200† 0.300† 0.400† 0.500*† 1 frame frame",
        "partial – – 0.700* 0.500 – – – 1 frame frame",
        "-- Given the true flow --",
        "good (true flow) 0.800 0.791–0.809 0.800 0.800 0.800 0.800 0.800 1 frame frame",
        "-- Given ground truth --",
        "supervised 0.900 0.891–0.909 0.900 0.900 0.900 0.900 0.900 1 frame, true masks frame",
    ]
    assert "| good | **0.500** |" in "".join(lines(FIELD, "markdown"))
    assert r"good & \textbf{0.500} &" in "".join(lines(FIELD, "latex"))
    first = next(csv.DictReader(lines(FIELD, "csv")))
    assert (first["method"], first["figure"], first["suite_version"]) == ("supervised", "0.9", "1")


def test_over_seeds_alone_the_interval_is_students():
    values = [0.5, 0.54, 0.6]
    results = [run for k, v in enumerate(values) for run in runs("m", [v], 1e-9, seed=k)]
    (row,) = rows(results, DATA[:1])
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (row["low"], row["high"], row["seeds"]) == pytest.approx((*expected, 3))


@pytest.mark.parametrize("by_seed", [0.002, 0.05])
def test_the_interval_holds_the_truth_95_times_in_100(by_seed):
    random, held = np.random.default_rng(0), []
    for _ in range(400):
        values = random.normal(0.5, 0.01, 5) + random.normal(0, by_seed, (3, 5))
        results = [run for k, row in enumerate(values) for run in runs("m", row.tolist(), seed=k)]
        low, high = make_leaderboards(results, DATA)[0].entries[0].interval
        held.append(low < 0.5 < high)
    assert 0.92 < np.mean(held) < 0.99


def test_scores_without_standard_errors_get_no_interval():
    (row,) = rows(runs("m", [0.5] * 5, error=None))
    assert (row["score"], row["low"]) == (0.5, None)


def test_a_failed_seed_is_named():
    shown = lines(runs("m", [0.5] * 5) + runs("m", [0.5, None], seed=4))
    assert shown[4].endswith(" 1–2 frame frame")
    assert shown[-1] == "m on digits: seed 4 failed or has not finished."


def test_runs_that_an_earlier_release_scored_are_said_to_be_left_out():
    (older,) = runs("older", [0.5])
    older.scores.update(score=None, pq=None)
    assert lines([*FIELD, older])[-1].endswith("earlier release scored them: runs of older.")


def test_rows_say_whose_they_are_only_if_they_would_read_alike():
    ours = runs("linkage", [0.5], published=True, remark="psdbench")
    assert rows(ours)[0]["title"] == "linkage (psdbench)"
    assert rows(runs("Mine", [0.5], budget="recorded"))[0]["title"] == "Mine"
    titles = [row["title"] for row in rows(ours + runs("linkage", [0.4], remark="psdbench"))]
    assert titles == ["linkage (psdbench, published)", "linkage (psdbench)"]
    edited = runs("m", [0.5], revision="a") + runs("m", [0.4], revision="b", seed=1)
    assert [row["title"] for row in rows(edited)] == ["m (code a)", "m (code b)"]


def test_other_data_of_the_same_name_never_competes_with_canonical_data():
    small = runs("small", [1.0], fingerprint="abc")
    replaced = [replace(run, other_data=True) for run in runs("gone", [1.0], fingerprint="old")]
    canonical, own = make_leaderboards(FIELD + small + replaced, DATA)
    assert canonical.as_table() == make_leaderboards(FIELD, DATA)[0].as_table()
    assert own.title.endswith("version 1 (not canonical)")
    assert [(row["method"], row["canonical"]) for row in own.as_json()] == [("small", False)]


def test_users_choose_rows_datasets_and_the_score(cli, refused):
    assert "no runs to show on cheetah" in refused("score", "--leaderboard")
    for result in FIELD:
        result.record.write(folder := result.record.folder(None))
        write_json(scores_path(folder, "test"), result.scores)
    command = ("score", "--leaderboard", "--data=digits", "--data=shapes")
    chosen = (*command, "--method=partial", "--method=plain", "--score=mBO")
    found = json.loads(cli(*chosen, "--format=json"))
    assert [row["method"] for row in found] == ["plain", "partial"]
    assert found[1]["score"] == pytest.approx(0.4)
    assert list(found[1]["datasets"]) == ["digits", "shapes"]
    assert "mBO on 2 of the 5 datasets of psdbench's paper suite, version 1" in cli(*chosen)
    assert "supervised" in cli("score", "--leaderboard", "--suite=paper")
    assert "did you mean 'fg_ari'" in refused(*command, "--score=fgari")
    assert "no run on that data has" in refused(*command, "--score=FG-ARI")
    assert "no run of 'plane'" in refused(*command, "--method=plane")
    assert "unknown core dataset 'digits'" in refused(*command, "--suite=core")
    assert "did you mean 'digits'" in refused(*command, "--data=digts")
    assert "not both" in refused("run", "colour", "--suite=core", "--data=shapes")


@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_compiles_whatever_the_names(workdir, packages):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    letters = "".join(map(chr, range(32, 0x460)))
    names = [
        "[a]",
        "*b",
        "β-VAE 部品 😀",
        *map("".join, batched(letters, 40, strict=False)),
    ]
    results = FIELD + [run for name in names for run in runs(name, [0.2])]
    board = format_results(results, "latex", "test", DATA, "score")
    tables = format_results(published_results() + FIELD, "latex", "test", (), None)
    start = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (workdir / "paper.tex").write_text(f"{start}\n{board}\n{tables}\n\\end{{document}}", "utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True)
    assert done.returncode == 0, done.stdout[-600:]
    assert r"$\beta$-VAE (U+90E8)" in board
    assert (b"Overfull \\hbox" in done.stdout) == (packages == "booktabs")
