"""Each module here is a stage, with a function `run(stage)`. It runs in a process of its own."""

import json
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from isotune_runner.devices.base import DeviceInfo
from scripts.gpu_kit.run import SUMMARY
from tests.support.device_contract.bench import discover


class Fault(Exception):
    """The stage can't go on. The message says why."""


@dataclass
class Stage:
    folder: Path
    """For its data."""
    quick: bool
    faults: int = 0

    @cached_property
    def gpu(self) -> DeviceInfo:
        return discover("cuda")[0]

    def say(self, line: str) -> None:
        """Adds a line to the summary."""
        print(line)
        with (self.folder / SUMMARY).open("a", encoding="utf-8") as summary:
            print(line, file=summary)

    def require(self, holds: object, fault: str) -> None:
        """The stage goes on, but fails."""
        if not holds:
            self.faults += 1
            self.say(f"FAULT: {fault}")

    def save(self, data: object) -> None:
        (self.folder / "data.json").write_text(json.dumps(data, indent=1))

    def tune(self, name: str, spec: dict[str, Any]) -> list[dict[str, Any]]:
        """Runs a manifest as a user would, and gives its trials.

        Under `Report`, so that a false alarm of the guard fails the stage but loses no figure.
        """
        spec = spec | {"isolation": {"policy": "Report"}}
        head = {"apiVersion": "isotune.dev/v1alpha1", "kind": "TuningRun"}
        manifest = self.folder / f"{name}.manifest.json"
        manifest.write_text(json.dumps(head | {"metadata": {"name": name}, "spec": spec}))
        ran = subprocess.run(["isotune", "run", manifest])
        export = self.folder / f"{name}.export.json"
        if subprocess.run(["isotune", "export", name, "--out", export]).returncode:
            raise Fault(f"isotune run ended with exit code {ran.returncode}, and kept no run")
        exported = json.loads(export.read_text())
        for each in exported["status"]["conditions"]:
            if each["type"] == "Failed" and each["status"] == "True":
                raise Fault(f"the run failed: {each['message']}")
            if each["type"] == "Isolated":
                self.require(
                    each["status"] == "True", f"not every timing is Clean: {each['message']}"
                )
        return exported["trials"]
