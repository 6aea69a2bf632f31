"""A command's winner: its arguments and variables, as its first repeat had them."""

from pathlib import Path

from isotune.protocol.messages import Definition
from isotune.protocol.subcommands import ExportResult
from isotune.schema.trial import Candidate
from isotune_runner.workloads.command.invocation import Template

# A program may empty the folder that it is given, so only the user can choose one.
_OWN_FOLDER = "{dir}"


def export_winner(definition: Definition, winner: Candidate) -> ExportResult:
    assert definition.workload.command
    template = Template(definition.workload.command, {}, Path(), definition.seed)
    call = template.fill(winner, 0, Path(_OWN_FOLDER))
    needs_folder = any(_OWN_FOLDER in each for each in call.arguments)
    return ExportResult(
        details={"args": [*call.arguments], "env": {**call.environment}},
        notes=[f"replace {_OWN_FOLDER} in the arguments with an empty folder"] * needs_folder,
    )
