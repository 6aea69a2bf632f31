"""Runs isotune and its peers as whole processes, alternating, and reports ratios."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isotune_runner.devices import host

OURS = "isotune"
_PROGRAM = str(Path(sys.executable).with_name("isotune"))
_MANIFEST = "manifest.json"
_STAGES = ("starting", "searching", "building", "timing")

Tool = Callable[[int, Path], float]
"""Tunes with a seed, leaves its winner in a folder, and returns the seconds that it took."""


@dataclass(frozen=True)
class Retimed:
    winners: Mapping[str, float]
    """Each tool's winner, in seconds, by one timer."""
    compiling: float
    """Seconds to compile isotune's candidates one after another."""


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    made.add_argument("--seeds", type=int, default=3)
    return made


def timed(*command: object, **variables: str) -> tuple[float, str]:
    """Seconds for a whole process, and what it printed."""
    words = [str(each) for each in command]
    # The driver would keep what NVRTC has compiled for the next process.
    environment = os.environ | {"CUDA_CACHE_DISABLE": "1", "CCACHE_DISABLE": "1"} | variables
    start = time.perf_counter()
    done = subprocess.run(words, capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(f"{' '.join(words[:3])} failed:\n{done.stderr[-4000:]}")
    return time.perf_counter() - start, done.stdout


def isotune(folder: Path, *arguments: object, **variables: str) -> tuple[float, str]:
    places = {"ISOTUNE_HOME": str(folder / "home"), "ISOTUNE_BUILD_CACHE": str(folder / "builds")}
    return timed(_PROGRAM, *arguments, **places | variables)


def tune(spec: Mapping[str, object], folder: Path, **variables: str) -> float:
    """A run named `bench`, in a new home. `status_in` reads its status."""
    head = {"apiVersion": "isotune.dev/v1alpha1", "kind": "TuningRun"}
    manifest = head | {"metadata": {"name": "bench"}, "spec": spec}
    (file := folder / _MANIFEST).write_text(json.dumps(manifest))
    seconds, printed = isotune(folder, "run", file, "-o", "json", **variables)
    (folder / "run.json").write_text(printed)
    return seconds


def status_in(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "run.json").read_text())["status"]


def race(
    title: str,
    tools: Mapping[str, Tool],
    retime: Callable[[Mapping[str, Path]], Retimed],
    seeds: int,
) -> None:
    cores, names = len(host.allowed_cores()), list(tools)
    print(f"\n{title}; {host.model()}, {cores} cores\n")
    print(f"{'seed':<6}{'tool':<26}{'whole tune':>12}{'winner, by one timer':>24}")
    rounds: list[tuple[dict[str, float], Retimed, dict[str, Any]]] = []
    warm: list[float] = []
    starts: list[float] = []
    # MetaSchedule takes a seed of 0 for 1.
    for seed in range(1, seeds + 1):
        with tempfile.TemporaryDirectory() as top:
            folders = {name: Path(tempfile.mkdtemp(dir=top)) for name in names}
            order = names if seed % 2 else names[::-1]
            took = {name: tools[name](seed, folders[name]) for name in order}
            rounds.append((took, again := retime(folders), status_in(folders[OURS])))
            warm.append(
                took[OURS] / isotune(ours := folders[OURS], "run", ours / _MANIFEST, "--fresh")[0]
            )
            starts.append(_one_trial(ours))
        for name in names:
            winner = again.winners[name] * 1e6
            print(f"{seed:<6}{name:<26}{took[name]:>10.1f} s{winner:>21.1f} µs", flush=True)

    print()
    for peer in (name for name in names if name != OURS):
        sooner = spread([took[peer] / took[OURS] for took, _, _ in rounds])
        slower = [again.winners[OURS] / again.winners[peer] for _, again, _ in rounds]
        print(
            f"{peer}: isotune ends {sooner} times sooner; its winner takes "
            f"{statistics.mean(slower):.3f} of the peer's time on average "
            f"({min(slower):.3f} to {max(slower):.3f})"
        )
    print("isotune's seconds by stage, which overlap:")
    for stage in _STAGES:
        print(f"  {stage:<20}{spread([status['timeSpent'][stage] for _, _, status in rounds])}")
    outside = [took[OURS] - status["timeSpent"]["total"] for took, _, status in rounds]
    print(f"  {'outside the runner':<20}{spread(outside)}")
    print(f"Tuning again, with a warm build cache, ends {spread(warm)} times sooner")
    floors = [again.compiling / cores for _, again, _ in rounds]
    over = [took[OURS] / floor for (took, _, _), floor in zip(rounds, floors, strict=True)]
    print(f"Floor, compile time over cores: {spread(floors)} s; isotune takes {spread(over)} of it")
    print(f"A run of one trial, with nothing to compile, takes {spread(starts)} s")
    least = [start + floor for start, floor in zip(starts, floors, strict=True)]
    print("With only that and the floor, and no time for searching, checking or timing:")
    print(f"  {'over the floor':<32}{spread([a / b for a, b in zip(least, floors, strict=True)])}")
    for peer in (name for name in names if name != OURS):
        bounds = [took[peer] / each for (took, _, _), each in zip(rounds, least, strict=True)]
        print(f"  {f'sooner than {peer}':<32}{spread(bounds)}")


def _one_trial(folder: Path) -> float:
    """What starting and ending cost. It replaces the run that `tune` left in that folder."""
    spec = json.loads((folder / _MANIFEST).read_text())["spec"]
    brief = {"search": {"maxTrials": 1}, "measurement": {"finalists": 0, "maxSamples": 1}}
    (folder / "home").rename(folder / "earlier")
    return tune(spec | brief, folder)


def spread(values: Sequence[float]) -> str:
    """The median, then the least and the greatest."""
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"
