"""Checks and times TVM's schedules, from the cubins that came with the kit."""

import pickle
import statistics
import tempfile
from pathlib import Path
from typing import Any

from isotune.protocol.messages import Sampling
from isotune.schema.trial import Candidate
from isotune_runner.build.program import Program
from isotune_runner.devices import backend
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import CandidateError
from isotune_runner.measure.device_session import CANDIDATE, DeviceSession, Setting
from isotune_runner.measure.loaded_program import BuiltProgram
from scripts.gpu_kit.run import KIT
from scripts.gpu_kit.stages import Fault, Stage
from tests.support.device_contract.fresh_process import FreshProcess

_FOLDER = KIT / "schedules"


def run(stage: Stage) -> None:
    gpu, results = stage.gpu, list[dict[str, Any]]()
    if not (file := _FOLDER / gpu.architecture).exists():
        arch = gpu.architecture.removesuffix("a")
        raise Fault(f"this kit has no cubins for {arch}; build it with: make gpu-kit ARCH={arch}")
    operators = pickle.loads(file.read_bytes())
    left = [(each.title, each.problem, program) for each in operators for program in each.programs]
    while len(results) < len(left):
        # A new process after a fault, as in a run.
        with FreshProcess() as worker:
            results += worker.call(_try_until_fault, gpu, left[len(results) :])
        stage.save(results)
    for operator in operators:
        own = [each for each in results if each["title"] == operator.title]
        times = [f"{each['seconds'] * 1e6:.1f}" if "seconds" in each else "failed" for each in own]
        stage.say(f"{operator.title}, the untuned schedule first: {', '.join(times)} µs")
    for each in results:
        stage.require("seconds" in each, f"{each['title']}: {each.get('error')}")


def _try_until_fault(gpu: DeviceInfo, left: list[tuple[str, str, Program]]) -> list[dict[str, Any]]:
    setting = Setting(
        gpu, Sampling(precision=0.02, max_samples=20), Path(tempfile.mkdtemp(), "turn")
    )
    bench, results = DeviceSession(backend("cuda"), setting), list[dict[str, Any]]()
    for title, problem, program in left:
        try:
            bench.load(CANDIDATE, BuiltProgram(Candidate(key=title), _FOLDER / problem, program))
            bench.check(CANDIDATE)
            seconds = statistics.median(bench.time(5, ()).samples)
            bench.finish(pruned=False, keep=False)
        except CandidateError as error:
            return [*results, {"title": title, "error": f"{error.outcome}: {error}"}]
        results.append({"title": title, "seconds": seconds})
    return results
