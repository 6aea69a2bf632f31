"""Compares an output with the right answer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from isotune_runner.check.problem import Argument


def difference(argument: Argument, actual: NDArray[Any]) -> str | None:
    """How `actual` differs from what `argument` expects, if by more than is allowed."""
    expected = argument.expected
    assert expected is not None
    if actual.dtype.name == "bfloat16":  # NumPy's own functions don't know it as a float.
        actual = actual.astype(np.float32)
    if actual.dtype.kind in "biu" and not (argument.rtol or argument.atol):
        wrong = actual != expected
    else:
        with np.errstate(all="ignore"):
            wrong = ~np.isclose(actual, expected, argument.rtol, argument.atol, equal_nan=True)
    if not wrong.any():
        return None
    place = np.unravel_index(wrong.argmax(), wrong.shape)
    return (
        f"{argument.name}: {wrong.sum()} of {wrong.size} values are wrong; the first, at "
        f"{[int(index) for index in place]}, is {_shown(actual[place])} where "
        f"{_shown(expected[place])} is right (rtol {argument.rtol:.2g}, atol {argument.atol:.2g})"
    )


def _shown(value: Any) -> str:
    return str(value) if isinstance(value, np.integer) else f"{value:.7g}"
