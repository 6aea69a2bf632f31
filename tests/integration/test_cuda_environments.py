"""isotune installs and compiles beside PyPI's PyTorch, which brings CUDA wheels of its own."""

import os
import re
import subprocess
import sys

import pytest

from isotune_runner.build import cuda_installation
from tests.support import uv
from tests.support.runs import REPOSITORY

SAXPY = REPOSITORY / "examples/saxpy.yaml"
COMPILE = """
import sys
from isotune_runner.build import nvrtc
nvrtc.compile_cubin(sys.argv[1], "sm_90a")
print(*nvrtc.version(), sep=".")
"""
PLAIN, WITH_HEADERS = "__global__ void f() {}", "#include <mma.h>\n#include <cuda/barrier>"


def make(*arguments, **variables):
    command = ["make", "--dry-run", "--always-make", *arguments]
    environment = {"PATH": os.environ["PATH"]} | variables
    return subprocess.check_output(command, cwd=REPOSITORY, env=environment, text=True)


@pytest.mark.parametrize("major", [12, 13])
def test_all_that_make_installs_resolves_with_pypis_pytorch(major):
    *others, last = re.findall(r"-e '(\.\[.*\])'", make("demo", "test", f"CUDA={major}"))
    found = uv.resolve(*others, last, pinned=True)
    assert "torch" in found
    # Only PyTorch's CUDA build asks for Triton.
    assert "triton" in found
    assert found["cuda-bindings"].startswith(f"{major}.")


@pytest.mark.parametrize(
    ("gpus", "major"), [("580.82.07, 9.0", 13), ("550.54.15, 9.0", 12), ("580.82.07, 7.0", 12)]
)
def test_make_chooses_the_cuda_that_the_driver_and_gpu_can_run(tmp_path, gpus, major):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{gpus}'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    printed = make("demo", "setup", PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert re.findall(r",cuda(\d+)", printed) == [str(major)] * 2


@pytest.mark.parametrize(
    ("torch", "major"),
    [("2.4.1", 12), ("2.9.1", 12), ("2.10.0", 12), ("2.11.0", 13), ("2.14.1", 13)],
)
def test_an_extra_leaves_pytorchs_own_wheels_as_they_are(torch, major):
    assert uv.resolve(f".[cuda{major}]", f"torch=={torch}")["torch"] == torch


def cuda_wheels_of(torch):
    """Those that decide how CUDA is compiled. The rest of PyTorch is gigabytes."""
    found = uv.resolve(f"torch=={torch}").items()
    return [f"{n}=={version}" for n, version in found if re.search("nvrtc|runtime|bindings", n)]


def compiled(python, source, toolkit):
    environment = os.environ | {"CUDA_HOME": str(toolkit)}
    done = subprocess.run([python, "-c", COMPILE, source], env=environment, capture_output=True)
    return (done.stdout or done.stderr).decode().splitlines()[-1]


def test_pytorch_for_cuda_13_installed_over_the_cuda12_extra_breaks_nothing(tmp_path):
    python = uv.environment(tmp_path / "venv", "--constraints", uv.CONSTRAINTS, ".[cuda12]")
    uv.install(python, *cuda_wheels_of("2.13.0"))
    assert compiled(python, WITH_HEADERS, toolkit=tmp_path) == "12.9"


def test_the_oldest_nvrtc_of_a_pytorch_builds_kernels_and_schedules(tmp_path):
    python = uv.environment(tmp_path / "venv", ".[cuda12,tvm]", *cuda_wheels_of("2.4.1"))
    assert compiled(python, WITH_HEADERS, toolkit=tmp_path) == "12.1"
    for example in (SAXPY, REPOSITORY / "examples/matmul.yaml"):
        subprocess.run([python.with_name("isotune"), "validate", example, "--build"], check=True)


def test_without_the_extra_pytorchs_nvrtc_serves_and_a_toolkit_gives_the_headers(tmp_path):
    python = uv.environment(tmp_path / "venv", ".", *cuda_wheels_of("2.13.0"))
    assert compiled(python, PLAIN, toolkit=tmp_path) == "13.0"
    refusal = compiled(python, WITH_HEADERS, toolkit=tmp_path)
    assert re.search(r"Unavailable: the CUDA header \S+ is missing.*\[cuda13\]", refusal)

    for major, works in ((12, False), (13, True)):
        toolkit = tmp_path / f"cuda-{major}"
        (toolkit / "targets").mkdir(parents=True)
        wheels = [f"nvidia-cuda-{name}" for name in ("runtime", "crt", "cccl")]
        wheels = wheels if works else ["nvidia-cuda-runtime-cu12"]
        uv.install(sys.executable, "--target", toolkit, "--constraints", uv.CONSTRAINTS, *wheels)
        [include] = toolkit.glob("nvidia/*/include")
        (toolkit / "targets" / "x86_64-linux").symlink_to(include.parent)
        assert (compiled(python, WITH_HEADERS, toolkit) == "13.0") == works


def test_a_toolkits_nvrtc_is_found_where_there_is_no_wheel(tmp_path, monkeypatch):
    (tmp_path / "include").mkdir()
    (tmp_path / "include" / "cuda.h").write_text("#define CUDA_VERSION 12040\n")
    (tmp_path / "lib64").mkdir()
    (library := tmp_path / "lib64" / "libnvrtc.so.12").touch()
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(cuda_installation, "_in_wheel", lambda *_: None)
    monkeypatch.setattr(cuda_installation, "_toolkit", cuda_installation._toolkit.__wrapped__)
    assert cuda_installation.nvrtc_library() == library
    assert cuda_installation.header_folders(12) == [tmp_path / "include"]
    assert cuda_installation.header_folders(13) == []
