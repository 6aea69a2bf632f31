"""Turns a candidate into a program's arguments and environment."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from isotune.schema.expressions import fill_in, template_names
from isotune.schema.trial import Candidate
from isotune.schema.workloads.command import CommandWorkload
from isotune_runner.errors import WorkloadError


@dataclass(frozen=True)
class Invocation:
    arguments: list[str]
    environment: dict[str, str]
    folder: Path


@dataclass(frozen=True)
class Template:
    workload: CommandWorkload
    environment: Mapping[str, str]
    files: Path
    seed: int

    def prepare(self) -> None:
        """Lets the run's scripts be executed, and makes sure that the program is there."""
        for file in self.files.rglob("*"):
            if file.is_file() and file.read_bytes().startswith(b"#!"):
                file.chmod(0o755)
        if program := self.missing_program():
            advice = (
                "put it on the runner's PATH, or give a script in spec.files as ./NAME with #!. "
                "Only isotune run can use an executable file beside the manifest"
            )
            if " " in program:
                advice = "no shell splits it, so give each argument as an item of its own"
            raise WorkloadError(
                f"spec.workload.command.args[0]: there is no program {program!r}; {advice}"
            )

    def missing_program(self) -> str | None:
        """The program that every trial runs, if there is one such, and it is not there."""
        if template_names(self.workload.args[0]):
            return None
        program = fill_in(self.workload.args[0], {})
        place = str(self.files / program) if "/" in program else program
        return None if shutil.which(place, path=self.environment.get("PATH")) else program

    def fill(self, candidate: Candidate, repeat: int, own_folder: Path) -> Invocation:
        # Every trial gets the same seeds, so that trials differ only in their parameters.
        ours = {
            "trial": candidate.number,
            "repeat": repeat,
            "seed": self.seed + repeat,
            "dir": str(own_folder),
        }
        environment = {
            **self.environment,
            **{f"ISOTUNE_{name.upper()}": str(value) for name, value in ours.items()},
            **{
                f"ISOTUNE_PARAM_{name}": fill_in("{value}", {"value": value})
                for name, value in candidate.values.items()
            },
            "ISOTUNE_PARAMETERS": json.dumps(candidate.values),
        }
        values = {**candidate.values, **ours}
        arguments = [fill_in(each, values) for each in self.workload.args]
        return Invocation(arguments, environment, self.files)
