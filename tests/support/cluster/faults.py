"""Breaks things on the node. Each victim is a descendant of a node's first process."""

import contextlib
import os
import threading
import time
from pathlib import Path

import psutil

from tests.support.cluster import layout
from tests.support.cluster.shell import eventually, run

LEDGER_PORT = 8081


class Faults:
    def __init__(self, cluster, namespace):
        self._cluster, self._namespace = cluster, namespace
        self._healers = []

    def runners(self):
        """The first process of each running runner pod, by the pod's name."""
        pods = self._cluster.get("pods", namespace=self._namespace)["items"]
        kept = [pod["metadata"] for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        found = self._containers("isotune_runner")
        return {each["name"]: found[each["name"]] for each in kept if each["name"] in found}

    def evict(self, pod):
        path = f"/api/v1/namespaces/{self._namespace}/pods/{pod}/eviction"
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        self._cluster.kubectl("create", "--raw", path, "-f", "-", input=eviction)

    def kill_operator(self, only=None, timeout=180):
        """`only` names one replica's pod."""

        def serving():
            found = self._containers("isotune.controller")
            for pod in self._cluster.get("pods", namespace=layout.RELEASE_NAMESPACE)["items"]:
                for status in pod["status"].get("containerStatuses", []):
                    name, leaving = pod["metadata"]["name"], "deletionTimestamp" in pod["metadata"]
                    if status["ready"] and name in found and not leaving and only in (None, name):
                        return name, found[name], status["restartCount"]
            return None

        pod, process, restarts = eventually(serving, timeout)
        process.kill()
        if restarts:
            # From the second restart on the kubelet waits, twice as long each time.
            where = ("--namespace", layout.RELEASE_NAMESPACE, "--grace-period=1", "--wait=false")
            self._cluster.kubectl("delete", "pod", pod, *where)
        return pod

    def restart_api_server(self):
        eventually(lambda: self._cluster.kubectl("get", "--raw=/readyz"), timeout=180)
        daemons = psutil.Process(self._cluster.node.pid).children()
        [server] = [each for each in daemons if _is_named(each, "kube-apiserver")]
        server.kill()

    def cut_off(self, runner, seconds, answers_only):
        """Drops its packets to the ledger, or only those from it, in its pod's own network."""
        # The descriptor keeps that network for the cure, even if the pod ends first.
        network = os.open(f"/proc/{runner.pid}/ns/net", os.O_RDONLY)
        if not runner.is_running():
            os.close(network)
            raise psutil.NoSuchProcess(runner.pid)
        chain, port = ("INPUT", "--sport") if answers_only else ("OUTPUT", "--dport")

        def rule(verb):
            inside = ("nsenter", f"--net=/proc/{os.getpid()}/fd/{network}")
            run(
                *inside, "iptables", "-w", verb, chain, "-p", "tcp", port, LEDGER_PORT, "-j", "DROP"
            )

        def heal():
            rule("-D")
            os.close(network)

        rule("-A")
        self._healers.append(healer := threading.Timer(seconds, heal))
        healer.start()

    def mend_the_service(self):
        """After the API server restarts, Kubernetes' EndpointSlice controller may give up on a
        Service while its own cache is stale. A change to the Service makes it look again."""
        where = {"namespace": layout.RELEASE_NAMESPACE}
        pods, slices = (self._cluster.get(k, **where)["items"] for k in ("pods", "endpointslices"))
        listed = {e["addresses"][0] for each in slices for e in each.get("endpoints") or ()}
        if is_stale := listed != {pod["status"].get("podIP") for pod in pods}:
            touch = ("service", layout.RELEASE, f"touched={time.time()}", "--overwrite")
            self._cluster.kubectl("annotate", "--namespace", layout.RELEASE_NAMESPACE, *touch)
        return not is_stale

    def wait_until_healed(self):
        for healer in self._healers:
            healer.join()
        eventually(self.mend_the_service, timeout=180, interval=1)

    def _containers(self, module):
        found = {}
        # A second node descends from this process.
        roots = psutil.Process(self._cluster.node.pid), psutil.Process()
        for process in (each for root in roots for each in root.children(recursive=True)):
            with contextlib.suppress(psutil.Error, OSError):
                if process.cmdline()[1:3] == ["-m", module] and _is_first_in_its_pod(process):
                    found[process.environ()["HOSTNAME"]] = process
        return found


def _is_named(process, name):
    with contextlib.suppress(psutil.Error):
        return process.name() == name
    return False


def _is_first_in_its_pod(process):
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return any(line.startswith("NSpid:") and line.split()[-1] == "1" for line in lines)
