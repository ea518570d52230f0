"""The decorator for Numba kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, keep the result on disk if it can be, and run outside the GIL."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # Numba found no folder that it can write.
        compiled._cache = _OptionalCache(function)  # type: ignore[no-untyped-call]
    return cast(Function, compiled)


class _OptionalCache(FunctionCache):
    """The cache of `cache=True`, except that a full disk or a spent quota stops nothing."""

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
