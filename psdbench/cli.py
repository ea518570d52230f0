"""The command line. Each command imports what it needs, so that `--help` is instant."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from .errors import PsdbenchError
from .options import DEFAULT_FRAMES, DEFAULT_N, DEFAULT_SIZE, LIMITS
from .settings import BUDGETS, parse_changes

PATH = click.Path(path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except (BrokenPipeError, click.exceptions.NoArgsIsHelpError):
        raise  # Click deals with these.
    except click.UsageError as error:
        raise click.UsageError(" ".join(error.format_message().split())) from error
    except PsdbenchError as error:
        raise click.ClickException(" ".join(str(error).split())) from error
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        raise click.ClickException(" ".join(cause.split())) from error


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _one_line_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _one_line_errors():
            return super().invoke(ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # In the order in which people use them.


def _inherit(context: click.Context, _: click.Parameter, value: Path | None) -> Path | None:
    return value or context.find_root().params.get("workdir")


workdir_option = click.option(
    "--workdir",
    type=PATH,
    callback=_inherit,
    help="The folder that holds data/ and runs/.  [default: $PSDBENCH_WORKDIR, or .]",
)
device_option = click.option("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps.")
split_option = click.option(
    "--split", type=click.Choice(["val", "test"]), default="test", help="Tune on val."
)


@click.group(
    cls=_Commands, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="psdbench")
@workdir_option
def main(workdir: Path | None) -> None:
    """Discover object parts, their hierarchy and their motion without labels.

    \b
      psdbench generate shapes --n 100000
      psdbench run psd
      psdbench score --table
    """


@main.command()
@click.argument("name")
@click.option("--n", default=DEFAULT_N, help="Training samples; val and test get a tenth each.")
@click.option("--seed", default=0, help="The same seed gives the same samples.")
@click.option("--out", type=PATH, help="The file to write.  [default: data/NAME.h5]")
@click.option("--frames", default=DEFAULT_FRAMES, help="Frames a sample; 20 makes NAME-t20.")
@click.option("--size", default=DEFAULT_SIZE, help="Height and width in pixels.")
@click.option(
    "--mnist", metavar="FOLDER|download", help="Digits to use in place of the built-in 5,000."
)
@click.option("--bvh", multiple=True, metavar="FILE", help="Motion capture for figure; may repeat.")
@click.option("--workers", type=int, help="Threads.  [default: one per core, up to 16]")
@click.option("--force", is_flag=True, help="Replace a file that holds something else.")
@workdir_option
def generate(**options: Any) -> None:
    """Generate a dataset.

    NAME is shapes, digits or another that `psdbench list` shows, or your own scene as FILE.toml.
    """
    from .generation import generate

    click.echo(generate(**options))


@main.command("import")
@click.argument("sources", type=PATH, nargs=-1, required=True)
@click.option("--name", required=True, help="What to call the dataset.")
@click.option("--size", default=DEFAULT_SIZE, help="The longer side of its frames, in pixels.")
@click.option(
    "--gap", type=int, help="Frames between a pair's two.  [default: 0.1 s; 1 in folders]"
)
@click.option("--crop", type=int, nargs=4, metavar="LEFT TOP WIDTH HEIGHT", help="What to keep.")
@click.option("--flow", type=FOLDER, help="Your own flow, as FRAME.flo files.")
@click.option("--labels", type=FOLDER, help="True masks of some frames, as FRAME.png files.")
@click.option(
    "--part", "parts", multiple=True, metavar="NAME[:PARENT]", help="For labels 1, 2, ... in turn."
)
@click.option("--force", is_flag=True, help="Replace the dataset of that name.")
@workdir_option
def import_(**options: Any) -> None:
    """Make a dataset of your own videos, GIFs or folders of frames."""
    from .generation import import_footage

    click.echo(import_footage(**options))


@main.command()
@click.argument("methods", nargs=-1, required=True)
@click.option("--data", multiple=True, default=["shapes"], help="A name or file; may repeat.")
@click.option("--seed", "seeds", multiple=True, default=[0], type=int, help="May repeat.")
@click.option("--budget", type=click.Choice(BUDGETS), default="standard", help="How long to train.")
@click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="NAME=VALUE",
    help="Change a setting; `psdbench list METHOD` shows them.",
)
@device_option
@split_option
@click.option("--force", is_flag=True, help="Discard the run that is there and start again.")
@click.option("--report", is_flag=True, help="Afterwards, write reports/report.html.")
@click.option("--slurm", is_flag=True, help="Submit each run as a Slurm job, and wait for them.")
@click.option("--partition", help="For --slurm.")
@click.option("--account", help="For --slurm.")
@click.option("--time", type=click.IntRange(3), help="Minutes, for --slurm.  [default: 60]")
@click.option("--cpus", type=click.IntRange(1), help="For --slurm.  [default: 2]")
@click.option("--gpus", type=click.IntRange(0), help="For --slurm.")
@click.option("--mem", help="Such as 8G, for --slurm.")
@click.option("--sbatch", multiple=True, metavar="NAME=VALUE", help="Any other option of sbatch.")
@workdir_option
def run(
    methods: tuple[str, ...],
    data: tuple[str, ...],
    seeds: tuple[int, ...],
    changes: tuple[str, ...],
    report: bool,
    slurm: bool,
    sbatch: tuple[str, ...],
    **options: Any,
) -> None:
    """Train methods and print their scores.

    A method is a name that `psdbench list` shows, or your own class as MODULE:CLASS. A missing
    built-in dataset is generated, an unfinished run resumes and a finished one is skipped. If one
    run of several fails, the others still run.
    """
    from . import devices, sweeps
    from .slurm import RESOURCES, run_on_slurm
    from .table_formats import format_tables
    from .tables import make_tables

    resources = {name: value for name in RESOURCES if (value := options.pop(name))}
    resources |= parse_changes(sbatch, "--sbatch")
    if not slurm:
        if resources:
            raise PsdbenchError(f"the resource {next(iter(resources))} needs --slurm")
        devices.choose_device(options["device"])
    jobs = sweeps.plan(methods, data, seeds, parse_changes(changes), options)
    results, failures = [], []
    for job, outcome in run_on_slurm(jobs, resources) if slurm else sweeps.run_here(jobs):
        if not isinstance(outcome, str):
            results.append(outcome)
        elif len(jobs) == 1:
            raise PsdbenchError(outcome)
        else:
            failures.append(str(job))
            click.echo(f"{job} failed: {outcome}", err=True)
    click.echo(format_tables(make_tables(results, options["split"]), "text"))
    if report and results:
        from .report.page import write_report

        click.echo(write_report(split=options["split"], workdir=options["workdir"]))
    if failures:
        raise PsdbenchError(f"{len(failures)} of {len(jobs)} runs failed: {'; '.join(failures)}")
    if len(jobs) > 1:
        click.echo(f"All {len(jobs)} runs are finished", err=True)


@main.command()
@click.argument("predictions", type=PATH, required=False)
@click.option("--data", help="The dataset's name or file.  [default: shapes; all for --table]")
@click.option("--table", is_flag=True, help="Print the table of every run.")
@click.option("--published", is_flag=True, help="Add our published runs to the table.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "latex", "csv", "json"]),
    default="text",
)
@click.option("--record", metavar="NAME", help="Keep the scores as a row of the table.")
@click.option("--seed", default=0, help="The seed to record them under.")
@split_option
@click.option("--force", is_flag=True, help="Replace what was recorded under that name and seed.")
@workdir_option
def score(
    predictions: Path | None,
    data: str | None,
    table: bool,
    published: bool,
    form: str,
    record: str | None,
    seed: int,
    split: str,
    force: bool,
    workdir: Path | None,
) -> None:
    """Score a prediction file, or print the table of results."""
    from . import dataset, results
    from .table_formats import format_scores, format_tables
    from .tables import make_tables

    table = table or published
    if predictions is None and (record or not table):
        raise PsdbenchError("name a prediction file" + ("" if record else ", or give --table"))
    rows = []
    if predictions is not None:
        from . import scoring

        info = dataset.find(data or "shapes", workdir)
        scores = scoring.score(predictions, info.path, split)
        label = results.Record.on(
            info, method=record or predictions.stem, seed=seed, budget="recorded"
        )
        if record:
            results.keep(label, scores, split, force, workdir)
        if not table and form in ("json", "text"):
            click.echo(json.dumps(scores, indent=2) if form == "json" else format_scores(scores))
            return
        if not (table and record):  # Else the table has it already.
            rows.append(results.Result(label, scores))
    if table:
        rows = results.select(data, split, published, workdir) + rows
    if form == "json":
        click.echo(json.dumps([row.as_json() for row in rows], indent=2))
    elif rows:
        click.echo(format_tables(make_tables(rows, split), form))
    else:
        on = f" on {data}" if data else ""
        raise PsdbenchError(f"there are no runs to show{on}; try `psdbench run` or --published")


@main.command()
@click.argument("run", type=PATH)
@click.argument("images", type=PATH, nargs=-1, required=True)
@click.option("--out", type=PATH, required=True, help="The folder to write into.")
@click.option("--futures", type=click.IntRange(0, 64), default=0, help="Futures to sample.")
@click.option(
    "--move",
    type=(int, float, float),
    metavar="SLOT RIGHT DOWN",
    help="Move one part by so many pixels; its descendants follow.",
)
@click.option("--seed", type=click.IntRange(*LIMITS["seed"]), default=0, help="For the futures.")
@device_option
@click.option("--force", is_flag=True, help="Replace files of the same names.")
@workdir_option
def predict(run: Path, device: str, workdir: Path | None, **options: Any) -> None:
    """Segment your own images with a trained run, and imagine how they move.

    RUN is a folder such as runs/shapes/psd/standard-seed0. Each image gets STEM.labels.png
    (slot + 1, or 0 for background) and STEM.overlay.png; tree.json has each slot's parent.
    """
    from .own_images import predict
    from .trained import load_run

    for path in predict(load_run(run, device, workdir=workdir), **options):
        click.echo(path)


@main.command()
@click.argument("name")
@click.option(
    "--out", type=PATH, help="PNG or, for a run, PDF or SVG.  [default: pictures/NAME.png]"
)
@click.option("--samples", type=click.IntRange(1, 64), default=8, help="How many of a dataset's.")
@click.option(
    "--split", type=click.Choice(["train", "val", "test"]), help="[default: train; test for a run]"
)
@click.option("--data", help="A run's dataset, if it is not in the working folder.")
@click.option("--force", is_flag=True, help="Replace the file that --out names.")
@workdir_option
def show(**options: Any) -> None:
    """Draw a dataset's frames, flow, masks and tree, or the summary of a run."""
    from .report.showing import show

    click.echo(show(**options))


@main.command()
@click.option("--out", type=PATH, help="The HTML file to write.  [default: reports/report.html]")
@click.option("--data", help="Only the runs on this dataset, by name or file.")
@click.option("--published", is_flag=True, help="Add our published runs to the tables.")
@click.option("--figures", type=PATH, help="A folder that gets each figure as PDF and SVG.")
@split_option
@click.option("--force", is_flag=True, help="Replace the files that --out and --figures name.")
@workdir_option
def report(out: Path | None, **options: Any) -> None:
    """Write one HTML file with the tables, and pictures of every run."""
    from .files import check_output
    from .report.page import write_report

    if out:
        check_output(out, [".html", ".htm"], options["force"])
    click.echo(write_report(out, **options))


@main.command()
@click.argument("name")
@workdir_option
def verify(name: str, workdir: Path | None) -> None:
    """Check a dataset's content against its fingerprint."""
    from .verification import verify

    canonical = verify(name, workdir=workdir)
    kind = f"the canonical {canonical}" if canonical else "not a canonical dataset"
    click.echo(f"{name} is intact, and is {kind}")


@main.command()
@click.argument("name")
@click.option("--out", type=PATH, required=True, help="A new folder to write.")
@click.option("--n", type=click.IntRange(1), help="The most pairs of each split.  [default: all]")
@workdir_option
def export(name: str, out: Path, n: int | None, workdir: Path | None) -> None:
    """Write a dataset as the PSD authors' PNG and .npy files."""
    from .exporting import export

    click.echo(export(name, out, n, workdir=workdir))


@main.command("vector-analysis")
@click.argument("tracks")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
@click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="NAME=VALUE",
    help="Change max_depth, gamma, alpha, rho, tau, lam or sigma2.",
)
@click.option("--draw", "figure", type=PATH, help="Draw each node's flow field: PNG, PDF or SVG.")
@click.option("--frame", default=0, help="The frame to draw, counted from 0.")
@click.option("--seed", type=click.IntRange(0), default=0, help="For the search.")
@click.option("--restarts", type=click.IntRange(1), default=30, help="Of the search.")
@click.option("--force", is_flag=True, help="Replace the file that --draw names.")
def vector_analysis(
    tracks: str,
    form: str,
    changes: tuple[str, ...],
    figure: Path | None,
    frame: int,
    force: bool,
    **search: int,
) -> None:
    """Find the most probable motion tree of a dot display.

    TRACKS is a CSV file with the columns frame, dot, x and y; a JSON file with positions and
    velocities; or one of johansson, johansson-two-dots, duncker, duncker-rim, transparency and
    motion-contrast.
    """
    from dataclasses import asdict

    from .files import check_output
    from .vector_analysis import analyse, read_display, report

    if figure:
        check_output(figure, report.FIGURE_FORMATS, force)
    display = read_display(tracks, parse_changes(changes))
    if figure:
        report.check_frame(display, frame)
    report.note_poor_scale(display)
    analysis = analyse(display, **search)
    if figure:
        report.draw(display, analysis.paths, frame, figure)
    as_json = json.dumps({"dots": report.dot_names(display), **asdict(analysis)})
    click.echo(as_json if form == "json" else report.describe(display, analysis))


@main.command("list")
@click.argument("method", required=False)
@workdir_option
def list_(method: str | None, workdir: Path | None) -> None:
    """List datasets, methods and runs, or METHOD's settings."""
    from .listing import list_everything, list_settings

    click.echo(list_settings(method) if method else list_everything(workdir))
