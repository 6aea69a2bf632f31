"""Real releases of Triton, each in a folder of its own, beside the environment's PyTorch."""

import os
import shutil
import subprocess
import sys
import textwrap

from tests.support import gpu_driver, uv
from tests.support.cluster import layout
from tests.support.cluster.shell import locked
from tests.support.runs import REPOSITORY
from tests.support.shell import Shell

OLDEST, NEWEST = "3.6.0", "3.9.0"
# In a worker, and in the tests' own programs. Each process that starts ptxas notes it, and
# crashes if the kernel has one warp.
_SITE = """
import os, re, sys, time
if os.environ.get("CUDA_VISIBLE_DEVICES", "").startswith("GPU-") and (
    os.environ.get("TRITON_ON_STAND_IN")
    or re.search(r"resume\\(\\)|triton_autotune", "".join(sys.orig_argv))
):
    import tests.support.gpu_driver.cpu_tensors

def note(event, arguments):
    if event == "subprocess.Popen" and "--gpu-name" in str(arguments[1]):
        with open(os.environ["ASSEMBLED"], "a") as file:
            print("worker" if "torch" in sys.modules else "builder", file=file)
        source = open(next(each for each in arguments[1] if each.endswith(".ptx"))).read()
        if ".reqntid 32\\n" in source:
            os.kill(os.getpid(), 11)
        if ".reqntid 256\\n" in source and os.environ.get("COMPILER_HANGS"):
            time.sleep(600)

sys.addaudithook(note)
"""


def folder_of(version):
    folder = layout.CACHE / f"triton-{version}-{sys.implementation.cache_tag}"
    with locked(layout.CACHE / "tritons"):
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            uv.install(sys.executable, "--no-deps", "--target", folder, f"triton=={version}")
            (folder / "complete").touch()
    return folder


class TritonShell(Shell):
    """With no GPU, until `add_gpu`."""

    def __init__(self, folder, version):
        super().__init__(folder)
        (site := folder / "site").mkdir()
        (site / "sitecustomize.py").write_text(_SITE)
        ours = REPOSITORY, REPOSITORY / "operator", REPOSITORY / "runner-image"
        self.environment |= {
            "PYTHONPATH": os.pathsep.join(map(str, [folder_of(version), site, *ours])),
            # Its launchers are compiled once for all tests.
            "TRITON_CACHE_DIR": str(folder.parent / f"triton-cache-{version}"),
            "ISOTUNE_BUILD_CACHE": str(folder / "builds"),
            "ASSEMBLED": str(folder / "assembled"),
        }

    def add_gpu(self, libraries, **facts):
        gpu = gpu_driver.Gpu.numbered(70, **facts)  # No other test locks this one.
        self.state = gpu_driver.create_state(self.folder / "gpu-state", [gpu])
        self.environment |= gpu_driver.environment(libraries, self.state)
        self.environment |= {"NVIDIA_VISIBLE_DEVICES": "all", "CUDA_VISIBLE_DEVICES": gpu.uuid}

    def assembled(self):
        """Who has run ptxas, for each time."""
        file = self.folder / "assembled"
        return file.read_text().split() if file.exists() else []

    def program(self, text):
        """Returns the command for it."""
        (self.folder / "program.py").write_text(textwrap.dedent(text))
        return ["env", "TRITON_ON_STAND_IN=1", sys.executable, "program.py"]

    def python(self, text):
        """Returns what it printed."""
        done = subprocess.run(
            self.program(text),
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout
