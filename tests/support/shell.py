"""Calls the real `isotune` program, with a home of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

# The GPU kit installs it apart from the interpreter.
_BESIDE = Path(sys.executable).with_name("isotune")
PROGRAM = _BESIDE if _BESIDE.exists() else Path(shutil.which("isotune"))


class Shell:
    def __init__(self, folder):
        self.folder = folder
        self.environment = os.environ | {
            "ISOTUNE_HOME": str(folder / "home"),
            "KUBECONFIG": str(folder / "no-kubeconfig"),
            "TMPDIR": str(folder),
            "CUDA_VISIBLE_DEVICES": "",
        }

    def write(self, *documents):
        (self.folder / "run.yaml").write_text(yaml.safe_dump_all(documents))
        return "run.yaml"

    def start(self, *arguments):
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        command = [PROGRAM, *arguments]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, text=True, **pipes)

    def __call__(self, *arguments, code=0):
        process = self.start(*arguments)
        out, said = process.communicate()
        assert (process.returncode, "Traceback" in said) == (code, False), said
        return out, said

    def json(self, *arguments, code=0):
        return json.loads(self(*arguments, "-o", "json", code=code)[0])
