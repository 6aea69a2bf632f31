"""`spec.workload.command`: any program, which prints its metrics as lines of JSON."""

import fnmatch
import glob
import os
import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from isotune.schema.expressions import as_template, fill_in, template_names
from isotune.schema.model import FieldError
from isotune.schema.workloads.base import Timing, WorkloadModel

PLACEHOLDERS = ("trial", "repeat", "seed", "dir")
INTERPRETER = re.compile(r"python[\d.]*|(?:ba|da|k|z)?sh|perl|ruby|node|julia")
# What follows these is an output, or a path in another folder or on another machine.
_ELSEWHERE = re.compile(r"-o|-C|--(?:chdir|directory).*|(?:.*/)?(?:docker|podman|kubectl|ssh)")
_REFUSED = {
    "cache": "a program is timed whole, and what it finds in the cache is its own affair",
    "warmup": "each run of a program starts afresh, so there is nothing to warm; see repeats",
    "rtol": "a program's output is not compared with anything",
    "atol": "a program's output is not compared with anything",
}


class CommandWorkload(WorkloadModel):
    """Any program. It prints its metrics as lines of JSON, such as {"loss": 0.31, "step": 2}."""

    args: Annotated[
        list[Annotated[str, Field(max_length=65536)]], Field(min_length=1, max_length=256)
    ]
    """The program and its arguments, run without a shell in the folder of the run's files.
    {PARAMETER}, {trial}, {repeat}, {seed} and {dir}, a folder of its own, are filled in. {{ is a
    brace."""
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    """How many times each trial runs the program. The trial's value is their mean."""
    trials_per_device: Annotated[int, Field(ge=1, le=64)] = 1
    """The most trials to run at once on one device, as far as its memory allows. Above 1 only
    where the objective is not a time."""

    prints_metrics = True
    libraries = ()
    why_not_sampled = (
        "a command's start can't be told from its work; to see what running several at once "
        "gains, set its trialsPerDevice and read `packing` in the run's status"
    )

    def command_line(self) -> list[str]:
        return self.args

    def beside(self, folder: Path, files: Mapping[str, str]) -> tuple[Self, dict[str, str]]:
        """Only the program, which may follow `env` or the like, or an interpreter's script.

        Its arguments may be outputs.
        """
        for at, argument in enumerate(self.args):
            wild = os.path.normpath(fill_in(argument, dict.fromkeys(template_names(argument), "*")))
            is_own = "*" not in wild[:1] and fnmatch.filter(files, wild)
            if is_own or _ELSEWHERE.fullmatch(argument):
                break
            before = [each for each in self.args[:at] if not each.startswith("-")]
            is_script = any(INTERPRETER.fullmatch(Path(each).name) for each in before[-1:])
            is_script &= not {"-c", "-m"} & {*self.args[:at]}
            is_path = is_script or (argument.startswith(("./", "../")) if at else "/" in argument)
            # pathlib's glob refuses some patterns.
            found = glob.glob(wild, root_dir=folder) if is_path and wild[0] not in "/*" else []  # noqa: PTH207
            if any((os.path.isfile if is_script else shutil.which)(folder / e) for e in found):
                args = [*self.args]
                args[at] = f"{as_template(str(folder))}/{argument.removeprefix('./')}"
                advice = (
                    f"{argument} is on this machine, where a cluster can't run it; add a script to "
                    "spec.filesFrom, or put a compiled program in runner.image or on a volume"
                )
                return self.model_copy(update={"args": args}), {f"args[{at}]": advice}
        return self, {}

    def check_timed(self, objective: str) -> None:
        if self.trials_per_device > 1:
            raise FieldError(
                "trialsPerDevice",
                f"trials that share a device slow each other, and the objective {objective} is a "
                "timing; set this to 1",
            )

    def timing(self, kind: str) -> Timing:
        return Timing("wall")

    def refusals(self, measurement: Mapping[str, object]) -> dict[str, str]:
        found = {field: why for field, why in _REFUSED.items() if field in measurement}
        if measurement.get("clock") == "device":
            found["clock"] = "a program is timed by the wall, unless it prints a time of its own"
        return found

    def check_names(self, parameters: Collection[str]) -> None:
        known = [*parameters, *PLACEHOLDERS]
        for index, argument in enumerate(self.args):
            field = f"args[{index}]"
            if "\0" in argument:
                raise FieldError(field, "can't hold a NUL character; remove it")
            try:
                names = template_names(argument)
            except ValueError as error:
                raise FieldError(field, str(error)) from None
            for name in names:
                if name not in known:
                    advice = f"use one of {', '.join(known)}, or write {{{{ for a brace"
                    raise FieldError(field, f"{{{name}}} is not a parameter; {advice}")
                if name in PLACEHOLDERS and name in parameters:
                    raise FieldError(field, f"isotune fills in {{{name}}}; rename that parameter")
