"""The one error that users are meant to see."""

import difflib
from collections.abc import Iterable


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
