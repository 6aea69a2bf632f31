"""Times one side of the cubins benchmark by stage. Both sides are timed by this code."""

import csv
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_PARSING = "CUDA C++ Frontend"


class Stages:
    def __init__(self) -> None:
        file = Path(sys.argv[1])
        self.schedules: list[dict[str, Any]] = json.loads(file.read_text())
        self._clock = {"wall": time.perf_counter, "cpu": time.process_time}[sys.argv[2]]
        self._phases = file.with_name("phases.csv")
        self.nvrtc_option = f"--time={self._phases}"
        self._seconds: dict[str, float] = {}
        self._reports: list[dict[str, Any]] = []

    def timed(self, stage: str, function: Callable[..., Any], *arguments: Any) -> Any:
        start = self._clock()
        try:
            return function(*arguments)
        finally:
            self._seconds[stage] += self._clock() - start

    def build(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Whatever time no other stage claims is put down to lowering."""
        self._seconds = seconds = dict.fromkeys(("source", "host module", "NVRTC", "total"), 0.0)
        self._phases.unlink(missing_ok=True)
        try:
            cubin = self.timed("total", function, *arguments)
        except Exception as error:
            lines = str(error).strip().splitlines() or [repr(error)]
            reason = next((line for line in lines if "error" in line), lines[0])
            stage = "failed in NVRTC" if seconds["NVRTC"] else "refused before compiling"
            self._reports.append({"error": f"{stage}: {reason}"})
            return
        if not cubin.startswith(b"\x7fELF"):
            sys.exit("what was built is no cubin")
        lowering = seconds["total"] - seconds["source"] - seconds["host module"] - seconds["NVRTC"]
        floor = seconds["NVRTC"] * self._share_after_parsing()
        parts = {"lowering": lowering, "floor": floor, "parsing": seconds["NVRTC"] - floor}
        self._reports.append(seconds | parts)

    def report(self) -> None:
        print(json.dumps(self._reports))

    def _share_after_parsing(self) -> float:
        """A share, because NVRTC's own table is in wall time whichever clock is ours."""
        _, *rows = csv.reader(self._phases.read_text().splitlines(), skipinitialspace=True)
        after = sum(float(took) for _, phase, took, _ in rows if phase != _PARSING)
        return after / sum(float(took) for _, _, took, _ in rows)
