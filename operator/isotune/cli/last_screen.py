"""The last screen and the exit code of a run that a command has followed."""

import sys

from rich.text import Text

from isotune.results import screens
from isotune.results.next_steps import next_steps
from isotune.runs.errors import BAD_INPUT, FAILED, INTERRUPTED
from isotune.runs.sources import public_json
from isotune.schema.reasons import Reason
from isotune.schema.run import TuningRun
from isotune.terminal import printing


def conclude(
    run: TuningRun, *, as_json: bool, context: str | None = None, file: str | None = None
) -> int:
    """`context` is the one that a cluster's run was submitted to, and `file` is a local run's."""
    assert run.status
    details = not as_json and run.status.trials.total
    if as_json:
        printing.show_json(public_json(run))
    elif details:
        printing.say("")
        printing.show(screens.run_details(run))
    code = 0 if run.status.phase == "Succeeded" else INTERRUPTED
    failed = run.status.condition("Failed")
    if failed and failed.status == "True":
        # The details have the cause, unless they went to a file or a pipe.
        if not (details and sys.stdout.isatty()):
            printing.say(f"{run.metadata.name} failed. {failed.message}")
        code = BAD_INPUT if failed.reason == Reason.InvalidSpec.name else FAILED
    if not as_json:
        _suggest(next_steps(run, context, file))
    return code


def _suggest(steps: list[tuple[str, str]]) -> None:
    """Not in a table, which would break a long command with a new line."""
    if steps:
        printing.say("")
    for command, purpose in steps:
        label = f"{purpose}:".ljust(max(len(each) for _, each in steps) + 3)
        printing.say(Text.assemble((label, "dim"), screens.plain(command)))
