"""A schedule as a candidate, and back. The recipe is the schedule's trace, as JSON.

The default's recipe also holds the unscheduled module and the target. With those, any machine can
rebuild every schedule of the run, without its device and without running the user's files.
"""

import base64
import json
import zlib
from typing import Any

import tvm
import tvm_ffi
from tvm import s_tir

from isotune.schema.trial import Candidate
from isotune_runner.workloads.tvm.scheduling import decisions


def to_candidate(schedule: Any, *, default: bool = False) -> Candidate:
    recipe = text_of(schedule.trace)
    parameters = decisions.describe(json.loads(recipe))
    return Candidate(key=key_of(schedule), parameters=parameters, recipe=recipe, default=default)


def text_of(trace: Any) -> str:
    # Numbers lose their TVM types here, as they do in MetaSchedule's own database.
    return json.dumps(trace.as_json(), separators=(",", ":"), default=lambda number: number.value)


def with_origin(default: Candidate, module: Any, target: Any) -> Candidate:
    packed = base64.b64encode(zlib.compress(tvm.ir.save_json(module).encode())).decode()
    parts = [*json.loads(default.recipe), {"module": packed, "target": json.loads(str(target))}]
    return default.model_copy(update={"recipe": json.dumps(parts, separators=(",", ":"))})


def origin(default: Candidate) -> tuple[Any, Any]:
    """The unscheduled module and the target."""
    _, _, kept = json.loads(default.recipe)
    module = tvm.ir.load_json(zlib.decompress(base64.b64decode(kept["module"])).decode())
    return module, tvm.target.Target(kept["target"])


def key_of(schedule: Any) -> str:
    return f"{tvm_ffi.structural_hash(schedule.mod) % 2**64:016x}"


def replay(candidate: Candidate, module: Any) -> Any:
    schedule = s_tir.Schedule(module, seed=1)
    s_tir.Trace.apply_json_to_schedule(json.loads(candidate.recipe)[:2], schedule)
    return schedule
