"""The commands that take footage."""

from collections.abc import Callable
from typing import Any

import click

from psdbench.data.options import DEFAULT_SIZE
from psdbench.runs.process import tune_for_torch
from psdbench.settings import BUDGETS, parse_changes

from .options import FOLDER, PATH, device_option, workdir_option

type Command = Callable[..., None]


def _importing(usual_gap: str, usual_crop: str) -> Callable[[Command], Command]:
    options = (
        click.argument("sources", type=PATH, nargs=-1, required=True),
        click.option("--size", default=DEFAULT_SIZE, help="The frames' longer side, in pixels."),
        click.option(
            "--gap", type=int, help=f"Frames between a pair's two.  [default: {usual_gap}]"
        ),
        click.option(
            "--crop",
            type=int,
            nargs=4,
            metavar="LEFT TOP WIDTH HEIGHT",
            help=f"What to keep.  [default: {usual_crop}]",
        ),
        click.option("--flow", type=FOLDER, help="Your own flow, as FRAME.flo files."),
        click.option(
            "--labels", type=FOLDER, help="True masks, as FRAME.png or LabelMe's FRAME.json."
        ),
        click.option(
            "--part",
            "part_names",
            multiple=True,
            metavar="NAME[:PARENT]",
            help="For labels 1, 2, ... in turn.",
        ),
        click.option(
            "--keypoints",
            type=PATH,
            multiple=True,
            help="A DeepLabCut, SLEAP or COCO file, or OpenPose's folder.",
        ),
        click.option(
            "--point",
            "points",
            multiple=True,
            metavar="PATTERN",
            help="Only these keypoints, such as 'paw*'.",
        ),
        click.option(
            "--val", type=int, help="Labelled frames for tuning.  [default: a fifth of 50 or more]"
        ),
    )

    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


@click.command("import")
@click.option("--name", required=True, help="What to call the dataset.")
@_importing("0.1 s; 1 in folders", "all")
@click.option("--auto", is_flag=True, help="Choose the crop, gap and pairs as `discover` does.")
@click.option("--force", is_flag=True, help="Replace the dataset of that name.")
@workdir_option
def import_(part_names: tuple[str, ...], **options: Any) -> None:
    """Make a dataset of your own videos, GIFs, TIFF stacks or folders of frames."""
    from psdbench import import_footage

    click.echo(import_footage(parts=part_names, **options))


@click.command()
@click.option("--out", type=PATH, required=True, help="The folder to write into.")
@click.option("--parts", type=int, help="How many parts to find.  [default: as many as there are]")
@_importing("by the subject's speed", "what moves")
@click.option("--budget", type=click.Choice(BUDGETS), default="standard", help="How long to train.")
@click.option(
    "--set", "changes", multiple=True, metavar="NAME=VALUE", help="See `psdbench list linkage`."
)
@click.option("--seed", default=0, help="For training.")
@device_option
@click.option("--force", is_flag=True, help="Start again, and replace files of the same names.")
def discover(changes: tuple[str, ...], **options: Any) -> None:
    """Find the parts and joints of what moves in your clips, without labels.

    Each clip gets STEM.overlay.mp4, STEM.labels.h5 and STEM.points.csv. There are also tree.json,
    report.html and, given labels, scores.json. If it is stopped, the same command resumes.
    """
    settings = parse_changes(changes)
    tune_for_torch()
    from psdbench import discover

    for path in discover(settings=settings, **options):
        click.echo(path)
