"""The schedules that MetaSchedule may choose from, and the untuned one."""

import functools
import json
import logging
from collections.abc import Sequence
from typing import Any

import tvm
from tvm import s_tir
from tvm.s_tir import meta_schedule as ms

from isotune_runner.workloads.tvm.scheduling import (
    intrinsics,
    launch_limits,
    recipes,
    tensor_cores,
    unrolled_reductions,
)
from isotune_runner.workloads.tvm.scheduling.computation import Computation
from isotune_runner.workloads.tvm.scheduling.targets import (
    CUDA_STATIC_SHARED_MEMORY,
    capped,
    lanes_of,
)
from isotune_runner.workloads.tvm.scheduling.tiling_rules import CpuRules, GpuRules, TilingRules

_UNTUNED_THREADS = 256
_MOST_BLOCKS = 2**31 - 1

# MetaSchedule warns of every sample that it rejects, which is routine.
_quiet = logging.getLogger(f"{__name__}.meta_schedule")
_quiet.setLevel(logging.ERROR)


class ScheduleSpace:
    def __init__(
        self, computation: Computation, target: Any, multiprocessors: int = 0, empty: bool = False
    ) -> None:
        """An `empty` one has only the untuned schedule."""
        self.module = tvm.IRModule({"main": computation.function})
        self.target = self.whole_target = target
        self._generator = _generator(computation, target)
        self.sketches = [] if empty else self.context().generate_design_space()
        """Schedules whose decisions, such as the sizes of tiles, are still to be made."""
        # MetaSchedule knows one limit on shared memory, and only tensor cores use the dynamic kind.
        dynamic = any(tensor_cores.tile_dtypes(each.mod["main"]) for each in self.sketches)
        if target.kind.name == "cuda" and not dynamic:
            self.target = capped(target, "max_shared_memory_per_block", CUDA_STATIC_SHARED_MEMORY)
        self.rules: TilingRules | None = None
        """None for tensor cores, whose tiles follow other rules."""
        if target.kind.name == "llvm":
            self.rules = CpuRules(lanes_of(target))
        elif not dynamic:
            limits = "max_threads_per_block", "max_shared_memory_per_block"
            threads, shared = (int(self.target.attrs[each]) for each in limits)
            self.rules = GpuRules(threads, shared, multiprocessors)

    def context(self, strategy: Any = None, seed: int = 1, threads: int = 1) -> Any:
        """A `TuneContext` over this space. `seed` must lie between 1 and 2**31 - 2."""
        with intrinsics.not_imported():
            return ms.TuneContext(
                self.module,
                target=self.target,
                space_generator=self._generator.clone(),
                search_strategy=strategy,
                rand_state=seed,
                num_threads=threads,
                logger=_quiet,
            )

    @functools.cached_property
    def traces(self) -> list[Any]:
        """Of the sketches, in TVM's JSON form: instructions, and a decision at some of them."""
        return [json.loads(recipes.text_of(each.trace.simplified(True))) for each in self.sketches]

    def decided(self, trace: Any, decisions: Sequence[object]) -> Any:
        """A sketch's schedule with these decisions. None if it is rejected."""
        instructions, slots = trace
        placed = [[place, each] for (place, _), each in zip(slots, decisions, strict=True)]
        schedule = s_tir.Schedule(self.module, seed=1)
        try:
            s_tir.Trace.apply_json_to_schedule([instructions, placed], schedule)
            schedule.enter_postproc()
            fits = all(each.apply(schedule) for each in self._postprocs)
        except Exception:  # TVM raises its errors as any of Python's built-in types.
            return None
        return schedule if fits and self.admits(schedule) else None

    @functools.cached_property
    def _postprocs(self) -> Any:
        return self.context().space_generator.postprocs

    def admits(self, schedule: Any) -> bool:
        """False for what MetaSchedule proposes but TVM can't build, or a GPU can't launch."""
        if self.target.kind.name == "llvm":
            return True
        function = schedule.mod["main"]
        return not (unrolled_reductions.present(function) or launch_limits.exceeded(function))

    def untuned(self) -> Any:
        """The loops as written; on a GPU, with one thread for each element of each stage."""
        schedule = s_tir.Schedule(self.module, seed=1)
        if self.target.kind.name != "llvm":
            narrow = capped(self.target, "max_threads_per_block", _UNTUNED_THREADS)
            bind = ms.postproc.RewriteUnboundBlock(_MOST_BLOCKS // _UNTUNED_THREADS)
            with intrinsics.not_imported():
                bind._initialize_with_tune_context(ms.TuneContext(target=narrow, num_threads=1))
            bind.apply(schedule)
        return schedule


def _generator(computation: Computation, target: Any) -> Any:
    """MetaSchedule's usual rules. Left to pick them by target, it needs every intrinsic."""
    kind = "llvm" if target.kind.name == "llvm" else "cuda"
    rules = list(ms.ScheduleRule.create(kind))
    if on_tensor_cores := tensor_cores.rules(computation, target):
        # After the rule that applies a block's own, and ahead of the plain tiling.
        rules[1:1] = on_tensor_cores
        kind = "cuda-tensorcore"
    return ms.space_generator.PostOrderApply(sch_rules=rules, postprocs=kind, mutator_probs=kind)
