"""Data goes to standard output, and everything else to standard error."""

import json
import sys
import textwrap
from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.text import Text

from isotune.results.screens import plain

_WIDTH_WITHOUT_A_TERMINAL = 200


def show(screen: RenderableType) -> None:
    console = Console(width=None if sys.stdout.isatty() else _WIDTH_WITHOUT_A_TERMINAL)
    with console.capture() as captured:
        console.print(screen)
    for line in captured.get().splitlines():
        print(line.rstrip(), flush=True)


def say(message: str | Text) -> None:
    Console(stderr=True, soft_wrap=True).print(
        plain(message) if isinstance(message, str) else message
    )


def show_json(data: object) -> None:
    print(json.dumps(data, indent=2), flush=True)


def show_json_list(items: Iterable[object]) -> None:
    """As `show_json` would, but holding one item at a time."""
    before = "["
    for item in items:
        print(before, textwrap.indent(json.dumps(item, indent=2), "  "), sep="\n", end="")
        before = ","
    print("[]" if before == "[" else "\n]", flush=True)
