"""Writing files so that a crash or a second process never leaves a broken one."""

import errno
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

from psdbench.errors import PsdbenchError

from .progress import note

type StrPath = str | os.PathLike[str]

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524)  # The last is Linux's ENOTSUPP.


def as_paths(one_or_more: StrPath | Sequence[StrPath]) -> list[Path]:
    alone = isinstance(one_or_more, str | os.PathLike)
    return list(map(Path, cast(Sequence[StrPath], [one_or_more] if alone else one_or_more)))


@contextmanager
def naming_files() -> Iterator[None]:
    """Turn the system's refusal to open a file into one line."""
    try:
        yield
    except OSError as error:
        if error.filename is None:
            raise
        raise PsdbenchError(f"{error.filename}: {error.strerror}") from error


def scratch_path(path: Path) -> Path:
    """Where `path` is written. The name is fixed, so that the next attempt finds what is left."""
    return path.with_name(f".{path.name}.partial")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path, for a file or a folder, that replaces `path` if the block succeeds.

    Writers that may race hold `locked(path)`.
    """
    scratch = scratch_path(path)
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove(scratch)
        try:
            yield scratch
            if scratch.is_file():
                with scratch.open("rb+") as file:
                    os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            _remove(scratch)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait until no other process is working on `path`, and keep others out meanwhile."""
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path.with_name(f".{path.name}.lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            note(f"Waiting for another process to finish with {path}")
            lock.acquire()
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            raise PsdbenchError(
                f"cannot write {path}: its file system does not lock files (errno {error.errno}); "
                "work in a folder on another one, or have this one mounted with flock"
            ) from error
    try:
        _remove(scratch_path(path))  # With the lock ours, it can only be a killed process's.
        yield
    finally:
        lock.release()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # HDF5's own messages run to several lines; the error number says it all.
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise PsdbenchError(f"cannot write {path}: {cause}") from error


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink(missing_ok=True)


def refuse_to_overwrite(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise PsdbenchError(f"{path} already exists; add --force to replace it")


def check_output(path: Path, suffixes: Sequence[str], force: bool) -> None:
    """Refuse, before any work is done, a file name that will not do."""
    if path.suffix.lower() not in suffixes:
        raise PsdbenchError(f"{path} must end in {' or '.join(suffixes)}")
    refuse_to_overwrite(path, force)


def json_bytes(content: Any) -> bytes:
    return (json.dumps(content, indent=2, allow_nan=False) + "\n").encode()


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(json_bytes(content))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise PsdbenchError(f"{path} is not valid JSON: {error}") from error
