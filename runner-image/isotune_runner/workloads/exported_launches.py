"""Launches as `best.json` shows them, under the names that a manifest uses."""

from collections.abc import Iterable

from pydantic import JsonValue

from isotune_runner.build.program import Launch


def described(launches: Iterable[Launch], *, geometry: bool = True) -> list[JsonValue]:
    found: list[JsonValue] = []
    for each in launches:
        call: dict[str, JsonValue] = {"name": each.kernel, "arguments": [*each.arguments]}
        if geometry:
            call |= {"grid": [*each.grid], "block": [*each.block]}
            call |= {"sharedMemory": each.shared_memory}
        if each.cluster:
            call["cluster"] = [*each.cluster]
        if each.cooperative:
            call["cooperative"] = True
        found.append(call)
    return found
