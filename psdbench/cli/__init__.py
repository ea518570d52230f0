"""The command line. Each command imports what it needs, so that `--help` is instant."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from psdbench.errors import PsdbenchError, naming_extras
from psdbench.runs.process import exit_on_sigterm
from psdbench.support.memory import reuse_freed_memory

from . import datasets, dots, footage, pictures, running, scores
from .options import workdir_option


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        with naming_extras():
            yield
    except BrokenPipeError, click.exceptions.NoArgsIsHelpError:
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
    # The process is ours. A library call would leave all this alone.
    exit_on_sigterm()
    reuse_freed_memory()


@click.command("list")
@click.argument("method", required=False)
@workdir_option
def list_(method: str | None, workdir: Path | None) -> None:
    """List datasets, methods and runs, or METHOD's settings."""
    from .listing import list_everything, list_settings

    click.echo(list_settings(method) if method else list_everything(workdir))


for _command in (
    *(datasets.generate, footage.import_, running.run, scores.score, running.predict),
    footage.discover,
    *(
        pictures.show,
        pictures.report,
        datasets.verify,
        datasets.export,
        dots.vector_analysis,
        list_,
    ),
):
    main.add_command(_command)
