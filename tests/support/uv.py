"""Python environments from PyPI's own wheels. uv ignores pip's settings, and so local wheels."""

import subprocess
import sys
from pathlib import Path

from tests.support.runs import REPOSITORY

CONSTRAINTS = REPOSITORY / "constraints.txt"


def uv(*arguments, given=""):
    command = [Path(sys.executable).with_name("uv"), "--quiet", "--no-config", *arguments]
    done = subprocess.run(command, input=given, capture_output=True, text=True, cwd=REPOSITORY)
    assert done.returncode == 0, done.stderr
    return done.stdout


def resolve(*requirements, pinned=False):
    """Each package's version, on an ordinary Linux machine. It downloads only metadata."""
    printed = uv(
        *("pip", "compile", "-", "--no-header", "--no-annotate", "--python", sys.executable),
        *("--python-platform", "x86_64-manylinux_2_28"),
        *(["--constraints", CONSTRAINTS] if pinned else []),
        given="\n".join(requirements),
    )
    return dict(line.split("==") for line in printed.splitlines() if "==" in line)


def environment(folder, *requirements, python=sys.executable):
    """Returns its interpreter."""
    uv("venv", "--python", python, folder)
    install(folder / "bin" / "python", *requirements)
    return folder / "bin" / "python"


def install(python, *requirements):
    uv("pip", "install", "--python", python, *requirements)
