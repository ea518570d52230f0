"""The command that scores predictions and prints tables."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from psdbench.data.suites import find_suite
from psdbench.errors import PsdbenchError

from .options import PATH, device_option, split_option, suite_option, workdir_option

if TYPE_CHECKING:
    from psdbench.runs.records import Result


@click.command()
@click.argument("predictions", type=PATH, nargs=-1)
@click.option(
    "--data",
    multiple=True,
    help="A name or file; may repeat.  [default: shapes; --table: all; --leaderboard: core]",
)
@suite_option
@click.option("--leaderboard", is_flag=True, help="Print one table of methods by datasets.")
@click.option("--table", is_flag=True, help="Print every score, in tables for each dataset.")
@click.option("--published", is_flag=True, help="Add psdbench's published runs.")
@click.option("--method", "methods", multiple=True, help="Only this method's rows; may repeat.")
@click.option("--score", "shown", metavar="NAME", help="The leaderboard's, such as FG-ARI or mBO.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "latex", "csv", "json"]),
    default="text",
)
@click.option("--record", metavar="NAME", help="Keep the predictions as a row of the tables.")
@click.option("--seed", default=0, help="The seed to record them under.")
@click.option("--trained-on", metavar="INPUTS", help="What the method saw, such as frame,flow.")
@click.option("--tested-on", metavar="INPUTS", help="What it saw at test time.")
@click.option("--pretrained", multiple=True, metavar="NAME", help="Weights from other data.")
@click.option("--true-flow", is_flag=True, help="It saw the true flow, not the estimate.")
@split_option
@device_option
@click.option("--force", is_flag=True, help="Replace what was recorded under that name and seed.")
@workdir_option
def score(
    predictions: tuple[Path, ...],
    data: tuple[str, ...],
    suite: str | None,
    leaderboard: bool,
    table: bool,
    published: bool,
    methods: tuple[str, ...],
    shown: str | None,
    form: str,
    split: str,
    device: str,
    workdir: Path | None,
    **recording: Any,
) -> None:
    """Score prediction files or a run, or print the leaderboard or the tables of results.

    PREDICTIONS is one file. For several datasets it is a folder or a list of files, each with the
    name of its dataset, such as cheetah.npz. A run's folder is scored on any --data.
    """
    from psdbench.report.tables.formats import format_results, format_scores
    from psdbench.report.tables.rows import find_score
    from psdbench.runs import records
    from psdbench.support.workdir import find_run

    if table and leaderboard:
        raise PsdbenchError("give --table or --leaderboard, not both")
    with_stored = table or leaderboard or published
    if not predictions:
        for name in ("record", "trained_on", "tested_on", "pretrained", "true_flow"):
            if recording[name]:
                raise PsdbenchError(f"--{name.replace('_', '-')} needs a prediction file")
        if not with_stored:
            raise PsdbenchError("name a prediction file, or give --table or --leaderboard")
    leaderboard = leaderboard or (not table and bool(suite or shown))
    if shown and not leaderboard:
        raise PsdbenchError("--score is for --leaderboard; --table shows every score")
    key = find_score(shown or "score") if leaderboard else None
    if suite or (leaderboard and not data):
        data = find_suite(suite or "core").choose(data)

    if len(predictions) == 1 and (find_run(predictions[0], workdir) / records.RECORD).is_file():
        new = _score_run(predictions[0], data, split, device, workdir, **recording)
    else:
        new = _score_files(predictions, data or ("shapes",), split, workdir, **recording)
    scores = new[0].scores if len(new) == 1 and not (with_stored or leaderboard) else None
    if scores and form in ("json", "text"):
        click.echo(json.dumps(scores, indent=2) if form == "json" else format_scores(scores))
        return
    results = records.select(data, split, published, workdir, methods) if with_stored else []
    results += [] if with_stored and recording["record"] else new
    click.echo(format_results(results, form, split, data, key))


def _score_run(
    folder: Path,
    data: tuple[str, ...],
    split: str,
    device: str,
    workdir: Path | None,
    record: str | None,
    force: bool,
    **declared: Any,
) -> list[Result]:
    from psdbench.runs.process import tune_for_torch

    for name in (name for name, value in declared.items() if value):
        raise PsdbenchError(
            f"--{name.replace('_', '-')} is for prediction files; a run has its own"
        )
    tune_for_torch()
    from psdbench.runs.loaded_run import load_run
    from psdbench.runs.recording import score_files

    run = load_run(folder, device, workdir=workdir)
    own = run.record
    with TemporaryDirectory() as scratch:
        files = {
            name: run.predict_dataset(name, Path(scratch, f"{k}.h5"), split, workdir=workdir)
            for k, name in enumerate(data or [own.data_path or own.dataset])
        }
        kept = ("seed", "train_inputs", "test_inputs", "pretrained", "true_flow")
        return score_files(
            files,
            split,
            keep=record is not None,
            force=force,
            workdir=workdir,
            method=own.method if record is None else record,
            remark=f"trained on {own.dataset}",
            **{name: getattr(own, name) for name in kept},
        )


def _score_files(
    paths: tuple[Path, ...],
    data: tuple[str, ...],
    split: str,
    workdir: Path | None,
    record: str | None,
    trained_on: str | None,
    tested_on: str | None,
    pretrained: tuple[str, ...],
    **options: Any,
) -> list[Result]:
    if not paths:
        return []
    from psdbench.runs import recording

    unnamed = paths[0].absolute().stem if len(paths) == 1 else "predictions"
    return recording.score_files(
        recording.files_by_dataset(paths, data),
        split,
        keep=record is not None,
        workdir=workdir,
        method=unnamed if record is None else record,
        train_inputs=recording.parse_inputs(trained_on),
        test_inputs=recording.parse_inputs(tested_on),
        pretrained=list(pretrained),
        **options,
    )
