"""Why something that was asked for can't be done, with the exit code that says so."""

from collections.abc import Iterable

FAILED = 1
BAD_INPUT = 2
INTERRUPTED = 130


class CommandError(Exception):
    """Printed without a traceback."""

    def __init__(self, message: str, code: int = BAD_INPUT) -> None:
        super().__init__(escaped(message))
        self.code = code


class BadManifest(CommandError):
    def __init__(self, message: str, causes: Iterable[object]) -> None:
        super().__init__(message)
        self.causes = [escaped(str(each)) for each in causes]
        """Without the file and the line, for a manifest that has none."""

    @classmethod
    def at(cls, place: str, cause: str) -> "BadManifest":
        return cls(f"{place}: {cause}", [cause])


def escaped(message: str) -> str:
    """It may quote a file or a server, whose escape sequences a terminal would obey."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in message)
