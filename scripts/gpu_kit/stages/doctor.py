"""`isotune doctor`."""

import json
import subprocess

from scripts.gpu_kit.stages import Stage


def run(stage: Stage) -> None:
    command = ["isotune", "doctor", "--kind", "cuda", "--output", "json"]
    stage.save(found := json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout))
    for check in found["checks"]:
        stage.say(f"{check['name']}: {check['result']}, {check['detail']}")
        stage.require(check["result"] != "Failed", f"{check['name']}: {check['remedy']}")
    timed = any(each["name"] == "timer" and each["result"] != "Skipped" for each in found["checks"])
    stage.require(timed, "the timer was not checked")
