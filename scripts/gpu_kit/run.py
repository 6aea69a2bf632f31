"""Installs the kit, runs its stages one after another, and sums them up.

It uses only the standard library, since nothing is installed yet.
"""

import argparse
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

KIT = Path(__file__).resolve().parents[2]
SUMMARY, ARCHIVE = "summary.txt", "results.tar.gz"
# Each stage's share of the time, in seconds. What one leaves over goes to those after it.
FIRST = {"install": 20, "identify": 15}
STAGES = {
    "record": 20,
    "doctor": 25,
    "faults": 35,
    "tvm": 25,
    "timers": 40,
    "guard": 50,
    "tune": 60,
    "triton": 110,
    "tests": 120,
}
_MOST_SHARES = 3
_GRACE_SECONDS = 2
_LAST_LINES = 6


@dataclass(frozen=True)
class Ended:
    name: str
    result: str
    seconds: float
    lines: Sequence[str]


def main() -> None:
    parser = argparse.ArgumentParser("sh run.sh", description="Checks isotune on this host's GPU.")
    parser.add_argument("out", metavar="OUT", type=Path, help=f"gets {SUMMARY} and {ARCHIVE}")
    parser.add_argument("stages", metavar="STAGE", nargs="*", help=f"of: {', '.join(STAGES)}")
    parser.add_argument("--quick", action="store_true", help="use small sizes, for a trial run")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.stages if name not in STAGES]:
        parser.error(f"there is no stage {unknown[0]}; choose from {', '.join(STAGES)}")
    built = json.loads((KIT / "kit.json").read_text())
    if (here := "{}.{}".format(*sys.version_info)) != built["python"]:
        parser.error(
            f"this kit is for Python {built['python']}, and {sys.executable} is {here}; name "
            f"another in PYTHON, or build the kit with: make gpu-kit KIT_PYTHON={here}"
        )
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / SUMMARY).touch(exist_ok=False)
    except FileExistsError as error:
        parser.error(f"{error.filename} is already there; name a new folder for OUT")
    except OSError as error:
        parser.error(f"can't write to {options.out}: {error.strerror}; name another folder")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chosen = {name: share for name, share in STAGES.items() if name in (options.stages or STAGES)}
    spare = sum(STAGES.values()) - sum(chosen.values())
    heading = f"isotune GPU kit {built['revision']}{', with small sizes' * options.quick}"
    with tempfile.TemporaryDirectory(prefix="kit-", ignore_cleanup_errors=True) as temporary:
        work = Path(temporary)
        commands = {name: _command(name, work, options.quick) for name in FIRST | chosen}
        try:
            passed = run_all(commands, FIRST | chosen, work, options.out, heading, spare)
        except KeyboardInterrupt:
            sys.exit(130)
    sys.exit(not passed)


def _command(name: str, work: Path, quick: bool) -> list[str]:
    if name == "install":
        offline = ["--no-index", "--no-deps", "--no-cache-dir", "--disable-pip-version-check"]
        wheels = map(str, sorted((KIT / "wheels").glob("*.whl")))
        pip = [sys.executable, "-m", "pip", "--isolated", "install", *offline]
        return [*pip, "--target", str(work / "site"), *wheels]
    folder = str(work / "results" / name)
    return [sys.executable, "-m", "scripts.gpu_kit.stages", name, folder, *["--quick"] * quick]


def run_all(
    commands: Mapping[str, Sequence[str]],
    shares: Mapping[str, float],
    work: Path,
    out: Path,
    heading: str,
    spare: float = 0,
) -> bool:
    """`out` is brought up to date after each stage, so that little is lost if this is killed.

    `spare` is the time of the stages that were left out.
    """
    start, ended, results = time.monotonic(), list[Ended](), work / "results"
    due = start + spare
    print(heading, flush=True)
    for name, command in commands.items():
        due += shares[name]
        seconds = min(due - time.monotonic(), _MOST_SHARES * shares[name])
        ended.append(_run(name, command, seconds, work))
        print(_described(ended[-1]), flush=True)
        verdict = _verdict(ended, [*commands])
        total = f"{verdict} It took {time.monotonic() - start:.0f} s."
        text = "\n".join([heading, *map(_described, ended), "", total, ""])
        (results / SUMMARY).write_text(text, encoding="utf-8")
        shutil.copyfile(results / SUMMARY, out / SUMMARY)
        with tarfile.open(out / ARCHIVE, "w:gz") as archive:
            archive.add(results, "results")
    print(f"\n{total}\nWrote {out / SUMMARY} and {out / ARCHIVE}")
    return all(each.result == "passed" for each in ended)


def _run(name: str, command: Sequence[str], seconds: float, work: Path) -> Ended:
    (folder := work / "results" / name).mkdir(parents=True)
    start, log = time.monotonic(), folder / "log.txt"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=KIT,
            env=_environment(work),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            result = "FAILED" if process.wait(max(seconds - _GRACE_SECONDS, 1)) else "passed"
        except subprocess.TimeoutExpired:
            result = "TIMED OUT"
        finally:
            _stop(process)
    lines = _lines(folder / SUMMARY)
    if result != "passed" and not any(each.startswith("FAULT") for each in lines):
        lines += [f"| {each:.200}" for each in _lines(log)[-_LAST_LINES:]]
    return Ended(name, result, time.monotonic() - start, lines)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """With all that it started. isotune's own runners end with the command that started them."""
    for number in (signal.SIGINT, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS / 2)


def _environment(work: Path) -> dict[str, str]:
    """Everything that a stage writes goes under `work`."""
    site, inherited = work / "site", os.environ.get("PYTHONPATH", "")
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [str(site), str(KIT), inherited])),
        "PATH": os.pathsep.join([str(site / "bin"), os.environ.get("PATH", os.defpath)]),
        "PYTHONUNBUFFERED": "1",
        "PYTHONUTF8": "1",
        "TMPDIR": str(work),
        "ISOTUNE_HOME": str(work / "home"),
        "ISOTUNE_BUILD_CACHE": str(work / "builds"),
        "TRITON_CACHE_DIR": str(work / "triton"),
        "CUDA_CACHE_PATH": str(work / "cuda"),
    }
    with contextlib.suppress(OSError, ValueError):
        gpu = json.loads((work / "results" / "identify" / "data.json").read_text())
        environment["CUDA_VISIBLE_DEVICES"] = gpu["id"]
    return environment


def _lines(file: Path) -> list[str]:
    return file.read_text("utf-8", "replace").splitlines() if file.exists() else []


def _described(stage: Ended) -> str:
    title = f"\n{stage.name:<10}{stage.result:<11}{stage.seconds:4.0f} s"
    return "\n    ".join([title, *stage.lines])


def _verdict(ended: Sequence[Ended], planned: Sequence[str]) -> str:
    if failed := [each.name for each in ended if each.result != "passed"]:
        verdict = f"FAILED: {', '.join(failed)}."
    else:
        verdict = "PASSED, on a real GPU." if len(ended) == len(planned) else "UNFINISHED."
    unrun = [name for name in STAGES if name not in {each.name for each in ended}]
    return f"{verdict} Not run: {', '.join(unrun)}." if unrun else verdict


if __name__ == "__main__":
    main()
