"""A second node, with its own kubelet, containerd and device plugin, on the first one's network.

Its first process is PID 1 of its own PID namespace, so killing that is like cutting its power.
"""

import contextlib
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.cluster import cgroups, daemons, layout
from tests.support.cluster.node import Daemons, bind, folder
from tests.support.cluster.shell import eventually, run

NAME = "isotune-second"


@contextlib.contextmanager
def started(cluster):
    """Yields, once the node offers its GPUs, a function that cuts its power."""
    unshare = ("unshare", "--mount", "--pid", "--uts", "--ipc", "--fork")
    variables = (f"PYTHONPATH={layout.REPOSITORY}", f"KUBECONFIG={layout.KUBECONFIG}")
    command = [*cluster.node.enter(), *unshare, "env", *variables, sys.executable, "-m", __name__]
    with (layout.LOGS / "second-node.log").open("ab") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def cut_power():
        if process.poll() is None:
            [unsharing] = psutil.Process(process.pid).children()
            [first] = unsharing.children()
            first.kill()
            process.wait(60)

    def is_ready():
        node = cluster.get("node", NAME)
        return not node["spec"].get("taints") and layout.GPU_RESOURCE in node["status"]["capacity"]

    try:
        eventually(is_ready, timeout=120, interval=1)
        yield cut_power
    finally:
        cut_power()
        cluster.kubectl("delete", "node", NAME, "--ignore-not-found")
        there = ("--all-namespaces", f"--field-selector=spec.nodeName={NAME}")
        cluster.kubectl("delete", "pods", *there, "--force", "--grace-period=0")


def main():
    socket.sethostname(NAME)
    run("mount", "-t", "proc", "proc", "/proc")
    own = (layout.KUBELET_HOME, layout.INSIDE / "containerd", layout.CONTAINERD_SOCKET.parent)
    for path in (*own, "/var/log/containers", "/run/netns"):
        run("mount", "-t", "tmpfs", "-o", "size=4g", "tmpfs", folder(Path(path)))
    bind(folder(layout.LOGS / "second-pods"), "/var/log/pods")
    run("mount", "--make-rshared", "/")
    cgroups.create(NAME)
    apart = {"port": 10260, "healthzPort": 10258, "cgroupRoot": f"/{layout.CGROUP}/{NAME}"}
    supervised = Daemons()
    supervised.start(
        {
            "second-containerd": daemons.containerd,
            "second-kubelet": lambda: daemons.kubelet(NAME, **apart),
            "second-device-plugin": daemons.AFTER_API_SERVER["device-plugin"],
        }
    )
    while True:
        supervised.tend()


if __name__ == "__main__":
    main()
