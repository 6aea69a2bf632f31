"""Writes the kit's archive: isotune, what the host lacks, the GPU tests and the stages."""

import argparse
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

from isotune_runner.errors import Unavailable, WorkloadError
from scripts.gpu_kit import schedules

ROOT = Path(__file__).parents[2]
NAME = "isotune-gpu-kit"
LARGEST = 40 * 2**20
# The host has NumPy and SciPy, and the kit talks to no cluster. ml_dtypes would bring NumPy.
_LEFT_OUT, _ALONE = ("kubernetes", "numpy", "scipy"), ("ml_dtypes",)
_MORE = ("nvidia-cuda-cccl", "nvidia-cuda-crt", "nvidia-ml-py", "pytest", "pytest-timeout")
_SOURCES = (
    "benchmarks",
    "examples/hopper",
    "examples/triton",
    "scripts/gpu_kit",
    "tests/gpu",
    "tests/support",
)
_PLATFORMS = (
    "manylinux_2_28",
    "manylinux_2_27",
    "manylinux_2_17",
    "manylinux2014",
    "manylinux2010",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--python", default="3.12", help="the host's version")
    parser.add_argument("--arch", nargs="+", default=["sm_90"], help="for TVM's cubins")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        kit = Path(temporary, NAME)
        try:
            for architecture in options.arch:
                schedules.build(architecture, kit / "schedules")
        except (Unavailable, WorkloadError) as error:
            sys.exit(str(error))
        _wheels(kit / "wheels", options.python)
        for name in _SOURCES:
            shutil.copytree(ROOT / name, kit / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "tests/conftest.py", kit / "tests")
        shutil.move(kit / "scripts/gpu_kit/run.sh", kit)
        # Else a package of the same name among the host's would be found first.
        for package in ("benchmarks", "scripts", "tests"):
            (kit / package / "__init__.py").touch()
        (kit / "kit.json").write_text(
            json.dumps({"python": options.python, "revision": _revision()})
        )
        with tarfile.open(draft := Path(temporary, "draft.tar"), "w") as archive:
            archive.add(kit, NAME)
        if (size := draft.stat().st_size) > LARGEST:
            sys.exit(
                f"the kit has {size / 2**20:.0f} MiB, and the most is 40; name fewer in --arch"
            )
        options.out.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(draft, options.out)
    print(f"Wrote {options.out} ({size / 2**20:.1f} MiB). See docs/tasks/prepare-a-machine.md.")


def _wheels(folder: Path, python: str) -> None:
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    carried = [each for each in needs if not each.startswith((*_LEFT_OUT, *_ALONE))]
    download = [
        *("download", "--dest", folder, "--constraint", ROOT / "constraints.txt"),
        *("--only-binary=:all:", "--python-version", python),
        *(f"--platform={each}_x86_64" for each in _PLATFORMS),
    ]
    _pip(*download, *carried, *_MORE)
    _pip(*download, "--no-deps", *_ALONE)
    _pip("wheel", "--wheel-dir", folder, "--no-deps", ROOT)


def _pip(*arguments: object) -> None:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"pip {arguments[0]} failed:\n{done.stderr[-2000:]}")


def _revision() -> str:
    command = "git describe --always --dirty 2>/dev/null || echo of an unknown commit"
    return subprocess.check_output(command, shell=True, cwd=ROOT, text=True).strip()


if __name__ == "__main__":
    main()
