"""For a device that offers no evidence."""

from dataclasses import dataclass

from isotune_runner.devices.guard import Findings


@dataclass(frozen=True)
class Unwatched:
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
