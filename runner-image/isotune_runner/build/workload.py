"""The interface of a workload. One is made for a known device, and never opens it."""

from typing import Protocol

from isotune.schema.trial import Candidate
from isotune_runner.build.program import Problem, Program


class CompiledWorkload(Protocol):
    def default(self) -> Candidate:
        """The untuned candidate."""

    def problem(self, seed: int) -> Problem:
        """Inputs, and right answers that owe nothing to any candidate."""

    def build(self, candidate: Candidate) -> Program:
        """Builds any process's candidate, or raises `CandidateError`."""
