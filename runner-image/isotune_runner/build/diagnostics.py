"""Finds the most telling line of a compiler's log, since lists and logs show only the first."""

import re

# A linker's complaint comes before the line that says "error", which only gives its exit status.
_TELLING = re.compile(r"\berror(?: #[\w-]+| *):|undefined reference|cannot find -l|multiple def")


def with_headline(log: str) -> str:
    """The log, led by its first error."""
    lines = log.splitlines()
    place = next((n for n, line in enumerate(lines) if _TELLING.search(line)), 0)
    return f"{lines[place].strip()}\n\n{log}" if place else log
