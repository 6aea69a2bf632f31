"""Adds a claimed GPU and its driver to a container, since Debian's containerd has no CDI.

The runtime class `dra` runs this with runc's arguments, just before runc creates the container.
"""

import json
import sys
from pathlib import Path

from tests.support.cluster import layout

GRANTS = layout.INSIDE / "claims"


def grant_file(namespace, pod):
    return GRANTS / f"{namespace}_{pod}"


def main():
    file = Path(sys.argv[sys.argv.index("--bundle") + 1], "config.json")
    config = json.loads(file.read_text())
    said = {key.rpartition(".")[2]: text for key, text in config["annotations"].items()}
    granted = grant_file(said["sandbox-namespace"], said["sandbox-name"])
    if said["container-type"] != "container" or not granted.exists():
        return
    driver = json.loads((layout.INSIDE / "drivers/grant.json").read_text())
    variables = dict(each.split("=", 1) for each in config["process"]["env"])
    variables |= driver["environment"] | {"NVIDIA_VISIBLE_DEVICES": granted.read_text()}
    config["process"]["env"] = [f"{name}={value}" for name, value in variables.items()]
    config["mounts"] += [
        {
            "type": "bind",
            "source": each["on_node"],
            "destination": each["in_container"],
            "options": ["rbind", "ro" if each["read_only"] else "rw"],
        }
        for each in driver["mounts"]
    ]
    file.write_text(json.dumps(config))


if __name__ == "__main__":
    main()
