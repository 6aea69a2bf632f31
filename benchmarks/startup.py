"""How long `isotune --help` and `isotune validate` take, as whole processes.

    python -m benchmarks.startup

The peer is a bare import of the libraries that they can't do without. All commands take turns, so
that a busy machine slows each alike.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
PEER = "import typer, pydantic, yaml"


def commands() -> dict[str, list[str]]:
    program = str(Path(sys.executable).with_name("isotune"))
    found = {PEER: [sys.executable, "-c", PEER], "--help": [program, "--help"]}
    for path in sorted((ROOT / "examples").rglob("*.yaml")):
        found[f"validate {path.relative_to(ROOT)}"] = [program, "validate", str(path)]
    return found


def seconds(command: list[str]) -> tuple[float, float]:
    """On the clock, and on a CPU."""
    # An installed package has its bytecode, so the first round must be free to write it.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds, named = parser.parse_args().rounds, commands()
    _, *taken = [{name: seconds(each) for name, each in named.items()} for _ in range(rounds + 1)]
    print("| command | seconds, median (range) | CPU seconds | CPU over the peer's |")
    print("|---|---|---|---|")
    for name in named:
        wall, cpu = zip(*(each[name] for each in taken), strict=True)
        ratio = statistics.median(each[name][1] / each[PEER][1] for each in taken)
        print(
            f"| `{name}` | {statistics.median(wall):.2f} ({min(wall):.2f} to {max(wall):.2f}) "
            f"| {statistics.median(cpu):.2f} | {ratio:.1f}x |"
        )


if __name__ == "__main__":
    main()
