"""The tests of `tests/gpu`."""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from xml.etree import ElementTree

from scripts.gpu_kit.stages import Stage

_LONGEST_TEST = 90


def run(stage: Stage) -> None:
    report = stage.folder / "junit.xml"
    command = [
        *(sys.executable, "-m", "pytest", "tests/gpu", "-v", "-ra", "--durations=10"),
        # Whatever settings and plugins the host has are not ours.
        *("-c", os.devnull, "--rootdir=.", "--confcutdir=.", "--import-mode=importlib"),
        *("-p", "no:cacheprovider", "-p", "pytest_timeout", f"--timeout={_LONGEST_TEST}"),
        *(f"--junit-xml={report}", f"--basetemp={tempfile.mkdtemp()}"),
        *(["-k", "TestDevice or struct"] if stage.quick else []),
    ]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    code = subprocess.run(command, env=environment).returncode
    counts, skips = Counter[str](), Counter[str]()
    for case in ElementTree.parse(report).iter("testcase"):
        ending = next((each for each in case if each.tag in ("failure", "error", "skipped")), None)
        counts["passed" if ending is None else ending.tag] += 1
        if ending is not None:
            message = ending.get("message", "").partition("\n")[0][:200]
            skips[message] += ending.tag == "skipped"
            stage.require(ending.tag == "skipped", f"{case.get('name')}: {message}")
    stage.save(counts)
    failed = counts["failure"] + counts["error"]
    stage.say(f"{counts['passed']} passed, {failed} failed, {counts['skipped']} skipped")
    for reason, count in (+skips).items():
        stage.say(f"{count} skipped: {reason}")
    stage.require(counts["passed"], "no test ran")
    stage.require(failed or not code, f"pytest ended with exit code {code}")
