"""Takes devices for a command, and says for whom it waits."""

from collections.abc import Callable, Mapping

from isotune.host import cores
from isotune.host.locks import LockHolder
from isotune.local import reservation
from isotune.local.reservation import Reservation
from isotune.protocol.subcommands import Discovery

_MOST_NAMED = 4


def claim(
    discovery: Discovery,
    title: str,
    say: Callable[[str], None],
    count: int = 1,
    size: int = 1,
    *,
    strict: bool = False,
) -> list[Reservation]:
    said = ""

    def on_wait(holders: Mapping[str, LockHolder | None], ahead: int) -> None:
        nonlocal said
        cores.step_aside()
        if (words := waiting_line(holders, ahead)) != said:
            say(said := words)

    return reservation.reserve(discovery, count, size, title, on_wait, strict)


def waiting_line(holders: Mapping[str, LockHolder | None], ahead: int) -> str:
    held: dict[str, list[str]] = {}
    for key, party in holders.items():
        held.setdefault(str(party or "another process"), []).append(key)
    parts = [f"{who} holds {_some(keys, ', ')}" for who, keys in held.items()]
    queue = f" {ahead} ahead in the queue." if ahead else ""
    return f"Waiting for a device: {_some(parts, '; ')}.{queue}"


def _some(items: list[str], between: str) -> str:
    rest = len(items) - _MOST_NAMED
    return between.join([*items[:_MOST_NAMED], *([f"and {rest} more"] if rest > 0 else [])])
