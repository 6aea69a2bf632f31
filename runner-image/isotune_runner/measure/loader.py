"""What differs between workloads on a worker: how a candidate is loaded, run once and judged.

All else is the same for each. `Measurer` decides the steps, and `DeviceSession` takes them.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from isotune.protocol.messages import Sampling
from isotune.schema.trial import Candidate
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.measure.new_inputs import NewInputs
from isotune_runner.measure.timed_call import TimedCall


@dataclass(frozen=True)
class BuiltCandidate:
    """A workload's subclass adds whatever else its loader needs."""

    candidate: Candidate
    problem_file: Path


class LoadedCandidate(Protocol):
    """Its methods raise the candidate's faults as `CandidateError`."""

    last_launch: float
    """The seconds of the last `launch`, less any in which the device may have waited."""

    @property
    def timed_call(self) -> TimedCall:
        """Use it only after a `launch`."""

    def set_up(self) -> None:
        """Leaves nothing of any earlier candidate in the outputs."""

    def launch(self) -> float:
        """Runs it once, to be judged, and gives the seconds."""

    def judge(self) -> None: ...

    def check_bounds(self) -> None:
        """Looks for stray writes, without running it again."""

    def check_again(self, *, alone: bool = True) -> NewInputs:
        """Judges what timed calls left, then times and judges a call on other inputs.

        Unless it was loaded `alone`, what its inputs hold now may be another's doing.
        """

    def time_new_inputs(self) -> NewInputs:
        """Likewise on contents that it can't have seen, however often this is called."""

    def run_in_a_row(self, repeats: int) -> float:
        """With no flush between runs, whose energy would count as theirs."""

    def end_timing(self) -> None:
        """Gives back any memory that timing took, which is not the candidate's."""

    def close(self) -> None: ...


class Loader(Protocol):
    """It is made in the runner's main process, and each new worker opens a copy."""

    @property
    def interpreted(self) -> bool:
        """Whether candidates are a user's Python, which opens the device by itself.

        Their worker is a new interpreter, whose memory is watched. A first run may compile, so it
        has the build's time limit and says nothing of speed. They could meet each other's memory,
        threads and processes, so only one is loaded at a time. They may share what they remember.
        """

    def open(self, backend: Any, device: DeviceInfo, sampling: Sampling) -> None:
        """`backend` is what the workers' parent holds, or None in a new interpreter."""

    def has_device(self) -> bool:
        """Whether this process has the device open."""

    def prepare(self, built: Any) -> bool:
        """Makes what the candidate's problem still lacks, and tells if it lacked anything."""

    def load(self, built: Any) -> LoadedCandidate: ...

    def is_tidy(self, for_a_trial: bool) -> bool:
        """Whether nothing is left that could be charged to another candidate."""
