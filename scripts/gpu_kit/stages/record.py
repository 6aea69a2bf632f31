"""Records what the driver and NVML return, for the stand-ins to be compared with."""

from scripts.gpu_kit.stages import Stage
from tests.support.gpu_driver import recording


def run(stage: Stage) -> None:
    record = {}
    for section, found in recording.sections(stage.gpu):
        record[section] = found
        stage.save(record)
    answered = sum("error" not in each for each in record["nvml"]["working"].values())
    stage.say(
        f"{len(record['attributes'])} attributes, {len(record['statuses'])} misuses of the driver, "
        f"and {answered} of {len(record['nvml']['working'])} NVML calls answered"
    )
    stage.say(f"Events come in ticks of {record['timer']['tick'] * 1e6:.3f} µs")
    stage.say("; ".join(f"{name}: {value}" for name, value in record["ourProcess"].items()))
    right_use = record["statuses"]["nothing_wrong"]
    stage.require(right_use == "CUDA_SUCCESS", f"a right use of the driver gave {right_use!r}")
