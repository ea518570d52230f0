"""The one error that users are meant to see."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

EXTRAS = {
    "av": "video",
    "collada": "bodies",
    "cv2": "video",
    "matplotlib": "report",
    "mlxtend": "digits",
    "mujoco": "bodies",
    "sleap_io": "sleap",
    "submitit": "slurm",
    "transformers": "dino",
    "trimesh": "bodies",
}
"""The extra that installs each optional library."""


class PsdbenchError(Exception):
    """Bad input, or a failure that the user can act on. The message is one line."""


def unknown(kind: str, name: str, known: Iterable[str]) -> PsdbenchError:
    """The error for a name that is not among the known ones.

    >>> print(unknown("dataset", "shaeps", ["digits", "shapes"]))
    unknown dataset 'shaeps'; did you mean 'shapes'?
    """
    choices = sorted(known)
    if nearest := difflib.get_close_matches(name.lower(), choices, n=1):
        return PsdbenchError(f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?")
    return PsdbenchError(f"unknown {kind} {name!r}; choose from {', '.join(choices)}")


@contextmanager
def naming_extras() -> Iterator[None]:
    """Turn the absence of an optional library into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (library := (error.name or "").partition(".")[0]) not in EXTRAS:
            raise
        raise PsdbenchError(
            f'this needs {library}; in the clone, run: pip install -e ".[{EXTRAS[library]}]"'
        ) from error
