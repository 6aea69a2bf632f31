"""Workaround: Kernel Tuner closes its cache's braces only at exit, so a crash leaves bad JSON."""

import json
import re
from contextlib import suppress
from typing import Any

_CACHE = re.compile(r'"cache"\s*:\s*\{')
_KEY = re.compile(r'[\s,]*"((?:[^"\\]|\\.)*)"\s*:\s*')
_LATER_ROW = re.compile(r'(\n|\},)[ \t]*"[^"\n]*"\s*:\s*\{')


def read_open_cache(text: str) -> dict[str, Any] | None:
    """The cache up to its last whole row. None if it is no cache, or is damaged before its end."""
    if not (opening := _CACHE.search(text)):
        return None
    try:
        document: dict[str, Any] = json.loads(text[: opening.end()] + "}}")
    except (ValueError, RecursionError):
        return None
    decoder, position = json.JSONDecoder(), opening.end()
    with suppress(ValueError, RecursionError):
        while key := _KEY.match(text, position):
            document["cache"][key[1]], position = decoder.raw_decode(text, key.end())
    # A row after the broken one means damage, not an early end.
    return None if _LATER_ROW.search(text[position:].lstrip(", \t\r\n")) else document
