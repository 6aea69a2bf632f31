"""Copies, on the host, of whatever a user's function takes or returns."""

import contextlib
from collections import OrderedDict
from collections.abc import Awaitable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isotune.schema.trial import Outcome
from isotune_runner.errors import CandidateError
from isotune_runner.workloads.python import libraries


@dataclass(frozen=True)
class Leaf:
    numbers: NDArray[Any] | None
    kind: str
    """The name of the numbers' type as it was, or of the object's."""
    text: str | None = None
    """Set for a string, bytes or None. Other objects can't be compared."""

    @property
    def comparable(self) -> bool:
        return self.numbers is not None or self.text is not None

    def same_as(self, other: "Leaf") -> bool:
        if self.numbers is None or other.numbers is None:
            return (self.kind, self.text) == (other.kind, other.text)
        mine, theirs = self.numbers, other.numbers
        return np.array_equal(mine, theirs) or np.array_equal(mine, theirs, equal_nan=True)


Snapshot = dict[str, Leaf]
"""By the path to each, such as `outputs[1]['mask']`."""


def leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from leaves(item, f"{path}[{key!r}]")
    elif isinstance(value, tuple | list) and not libraries.is_list_of_numbers(value):
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]")
    else:
        yield path, value


def leaf(value: Any) -> Leaf:
    if found := libraries.to_host(value):
        return Leaf(*found)
    plain = value is None or isinstance(value, str | bytes | int)
    return Leaf(None, type(value).__name__, repr(value) if plain else None)


def take(value: Any, path: str) -> Snapshot:
    return {where: leaf(each) for where, each in leaves(value, path)}


def is_plain(value: Any) -> bool:
    """False for anything that could put off its work until it is read."""
    if type(value) in (dict, OrderedDict):
        return all(map(is_plain, value.values()))
    if type(value) is list or (isinstance(value, tuple) and type(value).__iter__ is tuple.__iter__):
        return all(map(is_plain, value))
    return libraries.is_plain(value)


def read(value: Any) -> None:
    """Makes it do any work that it has put off."""
    for _, each in leaves(value, ""):
        if isinstance(each, Iterator | Awaitable | Future):
            message = f"it returned a {type(each).__name__}, whose work is still to be done"
            raise CandidateError(Outcome.WRONG_RESULT, f"{message}; return its result")
        if not libraries.is_plain(each):
            libraries.to_host(each)


def changed(value: Any, path: str, before: Snapshot) -> dict[str, Any]:
    """The leaves of `value` that differ from the snapshot."""
    return {
        where: each
        for where, each in leaves(value, path)
        if where not in before or not leaf(each).same_as(before[where])
    }


def refill(value: Any, path: str, contents: Snapshot) -> bool:
    """Gives `value` other contents in the same memory. False if some of it can't take them."""
    now = take(value, path)
    if now.keys() != contents.keys() or any(
        not each.comparable or each.kind != contents[where].kind for where, each in now.items()
    ):
        return False
    differing = {w: each for w, each in leaves(value, path) if not now[w].same_as(contents[w])}
    # A view whose elements share memory may refuse to be written, or keep only some values.
    with contextlib.suppress(RuntimeError, ValueError):
        return restore(differing, contents) and not changed(value, path, contents)
    return False


def restore(found: Mapping[str, Any], before: Snapshot) -> bool:
    """Undoes what `changed` found. False if some of it can't be undone in place."""
    for where, each in found.items():
        numbers = before[where].numbers if where in before else None
        if numbers is None or not (isinstance(each, list) or np.shape(each) == numbers.shape):
            return False
        if not libraries.overwrite(each, numbers):
            return False
    return True
