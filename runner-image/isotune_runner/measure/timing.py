"""What one attempt at timing a candidate gave, and the verdict on it."""

from dataclasses import dataclass, field

from pydantic import JsonValue

from isotune.schema.trial import Isolation
from isotune_runner.devices.guard import Findings


@dataclass(frozen=True)
class GuardReport:
    """What the guard made of some samples."""

    findings: Findings = field(default_factory=Findings)
    dropped: int = 0
    """How many samples were disturbed, and don't count."""
    seen: str = ""
    """What disturbed the last of those, or kept the runner waiting."""
    spoiled: bool = False
    """Whether too few samples were clean."""
    waited: float = 0.0
    """Seconds spent waiting for quiet."""

    def isolation(self) -> Isolation:
        evidence: dict[str, JsonValue] = self.findings.evidence | {"droppedSamples": self.dropped}
        if self.seen:
            evidence["seen"] = self.seen
        if self.waited:
            evidence["waitedSeconds"] = round(self.waited, 3)
        if self.spoiled:
            return Isolation(verdict="Disturbed", reason=self.seen, evidence=evidence)
        if unverified := self.findings.unverified:
            return Isolation(verdict="Unverified", reason=unverified, evidence=evidence)
        return Isolation(verdict="Clean", reason=self.findings.caveat, evidence=evidence)


@dataclass(frozen=True)
class Timing:
    samples: list[float]
    """The clean ones. If the watch is spoiled, the disturbed ones too."""
    watch: GuardReport
    pruned: bool = False
    metrics: dict[str, float] = field(default_factory=dict)
    step: float = 0.0
    """Samples differ only by multiples of this."""
