"""Builds TVM's schedules into cubins beforehand, since TVM itself is too large to travel."""

import pickle
from dataclasses import dataclass
from pathlib import Path

from isotune.protocol.messages import Definition
from isotune.schema.spec import Spec
from isotune_runner.build.program import Program
from isotune_runner.check import preparation
from isotune_runner.devices.cuda.limits import typical_gpu
from isotune_runner.errors import CandidateError
from isotune_runner.workloads.adapter import adapter_for

_MATMUL = {"operator": "matmul", "shapes": [[256, 256]] * 2}
# Each with whose schedules follow the untuned one, and how many.
_OPERATORS = {
    "matmul float32 by isotune": (_MATMUL, "isotune", 6),
    "matmul float32 by MetaSchedule": (_MATMUL, "MetaSchedule", 6),
    "matmul float16": (_MATMUL | {"dtype": "float16"}, "isotune", 3),
    "softmax float32": ({"operator": "softmax", "shapes": [[64, 256]]}, "isotune", 0),
}


@dataclass(frozen=True)
class Built:
    title: str
    problem: str
    """The name of a file beside this one's."""
    programs: list[Program]
    """The untuned one first."""


def build(architecture: str, folder: Path) -> None:
    from scripts.gpu_kit.searches import SEARCHES

    device, found = typical_gpu(architecture), []
    folder.mkdir(parents=True, exist_ok=True)
    for title, (operator, search, count) in _OPERATORS.items():
        definition = Definition.of(Spec.model_validate({"workload": {"tvm": operator}}), {}, "cuda")
        workload = adapter_for(definition).load_workload(definition, folder, device)
        problem = folder / f"{title.replace(' ', '-')}.problem"
        default = preparation.write_problem(workload, definition, problem).default
        programs = [workload.build(default)]
        for candidate in SEARCHES[search](workload, 1).ask(3 * count) if count else ():
            if len(programs) <= count:
                try:
                    programs.append(workload.build(candidate))
                except CandidateError as error:
                    print(f"Left out a schedule of {title}: {error}".partition("\n")[0])
        found.append(Built(title, problem.name, programs))
    (folder / device.architecture).write_bytes(pickle.dumps(found))
