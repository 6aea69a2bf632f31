"""The interface of a guard, which watches a device for other users while a candidate is timed.

"Ours" is the process that made the guard and all its descendants, and the rest of its runner.
"""

from dataclasses import dataclass, field
from typing import Protocol

from pydantic import JsonValue


@dataclass(frozen=True)
class Findings:
    """What a guard has recorded since `begin`."""

    unverified: str = ""
    """If the checks could not run, which ones and why. The verdict can then never be Clean."""
    evidence: dict[str, JsonValue] = field(default_factory=dict)
    """Small, with camelCase keys."""
    caveat: str = ""
    """What a reader should know of a timing that counts, such as that the clock stayed low."""
    speed: float = 1.0
    """How fast a GPU ran at its slowest, as a share of its rated speed."""


class Guard(Protocol):
    @property
    def stretch(self) -> float:
        """Seconds of samples that one `before` and `after` should enclose. 0 is each sample."""

    def attach(self) -> None:
        """Called once this process has the device open, if it ever does."""

    def begin(self) -> None:
        """A candidate's timing starts."""

    def before(self) -> None:
        """A stretch of samples starts."""

    def during(self) -> None:
        """Called now and then in a stretch that may last minutes. `after` tells what it saw."""

    def after(self) -> str | None:
        """What disturbed the stretch, in words for people, if anything did."""

    def look(self) -> str | None:
        """Who else uses the device now, while we leave it idle. Takes up to a second or so."""

    def findings(self) -> Findings: ...


@dataclass(frozen=True)
class Unwatched:
    """The guard of a device that offers no evidence."""

    why: str
    stretch: float = 0.0

    def attach(self) -> None:
        pass

    def begin(self) -> None:
        pass

    def before(self) -> None:
        pass

    def during(self) -> None:
        pass

    def after(self) -> str | None:
        return None

    def look(self) -> str | None:
        return None

    def findings(self) -> Findings:
        return Findings(unverified=self.why)
