"""MetaSchedule's whole-model tuning, spared the slow import of other processors' intrinsics."""

import importlib
import json
import os
import sys

import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx
from tvm.s_tir import meta_schedule as ms

from benchmarks.peers.metaschedule import skip_intrinsics


def main() -> None:
    file, shapes, described, trials, folder = sys.argv[1:]
    skip_intrinsics()
    importlib.import_module("tvm.s_tir.tensor_intrin.x86")
    target, cores = tvm.target.Target(described), len(os.sched_getaffinity(0))
    with target:
        module = from_onnx(onnx.load(file), json.loads(shapes))
        module = relax.get_pipeline("zero")(relax.transform.DecomposeOpsForInference()(module))
    tasks = ms.relax_integration.extract_tasks(module, target)
    work = f"{folder}/database"
    contexts, weights = ms.relax_integration.extracted_tasks_to_tune_contexts(
        tasks, work, num_threads=cores, seed=1
    )
    ms.tune_tasks(
        tasks=contexts,
        task_weights=weights,
        work_dir=work,
        max_trials_global=int(trials),
        # With its default of 64, most subgraphs would get no trial, and run unscheduled.
        num_trials_per_iter=max(int(trials) // len(tasks), 1),
        builder=ms.builder.LocalBuilder(
            max_workers=cores, timeout_sec=120, initializer=skip_intrinsics
        ),
    )
    with target:
        module = relax.transform.MetaScheduleApplyDatabase(work)(module)
    tvm.compile(module, target).export_library(f"{folder}/metaschedule.so")


if __name__ == "__main__":
    main()
