"""A TVM run's schedules, rebuilt for the run's own device from what the ledger kept."""

import json
import re
from pathlib import Path
from typing import Any

from pydantic import JsonValue
from tvm.s_tir import meta_schedule as ms

from isotune.protocol.subcommands import ExportRequest, ExportResult
from isotune.schema.trial import split_key
from isotune.schema.workloads.tvm import TvmWorkload
from isotune_runner.errors import CandidateError, Unavailable
from isotune_runner.workloads.tvm.scheduling import export_library, recipes, tensor_cores
from isotune_runner.workloads.tvm.scheduling.computation import parameters_of
from isotune_runner.workloads.tvm.scheduling.messages import summarize

_COMMENTED_IMPORT = re.compile(r"^# (from tvm\S* import .*|import tvm.*)$", re.M)


def export_winner(request: ExportRequest, folder: Path) -> ExportResult:
    try:
        return _export(request, folder)
    except (Unavailable, OSError):
        raise
    except Exception as error:  # TVM raises its errors as any of Python's built-in types.
        said = str(error) if isinstance(error, CandidateError) else summarize(error)
        raise Unavailable(
            f"TVM can't rebuild the run's schedules here ({said}); install the versions that "
            "isotune show -o json gives under status.versions"
        ) from error


def _export(request: ExportRequest, folder: Path) -> ExportResult:
    assert request.default
    module, target = recipes.origin(request.default)
    tensor_cores.register(module["main"], target)
    winner = recipes.replay(request.winner, module)
    if recipes.key_of(winner) != split_key(request.winner.key)[0]:
        raise ValueError("the winner's recipe gives another schedule")
    function = winner.mod["main"]
    details: dict[str, JsonValue] = {
        "target": json.loads(str(target)),
        "passConfig": {**tensor_cores.lowering_config(function)},
        "arguments": [
            {"name": each.name, "dtype": each.dtype, "shape": [*each.shape]}
            for each in parameters_of(function)
        ],
    }
    if request.format == "best":
        _write_script(winner.mod, folder / "scheduled.py")
        fast_math = request.definition.workload.of(TvmWorkload).fast_math
        library = export_library.write(function, target, fast_math, folder)
        return ExportResult(details=details | library.details, notes=library.notes)

    suffix = f"_{request.winner.problem_number}" * bool(request.winner.problem)
    _write_script(module, folder / f"workload{suffix}.py")
    database = ms.database.JSONDatabase(work_dir=str(folder))
    for each in request.timings:
        commit_record(
            database, module, recipes.replay(each.candidate, module), each.seconds, target
        )
    tensorized = any(each.candidate.parameters.get("tensorCores") for each in request.timings)
    notes = [
        "its schedules use tensor cores, so import tvm.s_tir.tensor_intrin before you open it",
        "TVM's own CUDA printer gives wrong code for some of these; check what you build, or "
        "use --format best, whose source is repaired",
    ]
    return ExportResult(details=details, notes=notes if tensorized else [])


def commit_record(database: Any, module: Any, schedule: Any, seconds: float, target: Any) -> None:
    if not schedule.trace.insts:
        # TVM skips a record with an empty trace, as a CPU's untuned one is. It may have won.
        schedule.sample_categorical([0], [1.0])
    entry = database.commit_workload(module)
    arguments = ms.arg_info.ArgInfo.from_prim_func(module["main"])
    record = ms.database.TuningRecord(schedule.trace, entry, [seconds], target, arguments)
    database.commit_tuning_record(record)


def _write_script(module: Any, path: Path) -> None:
    """TVM prints its imports as comments, and the file should be a module that Python imports."""
    text = _COMMENTED_IMPORT.sub(r"\1", module.script())
    path.write_text(f"{text}\n", encoding="utf-8")
