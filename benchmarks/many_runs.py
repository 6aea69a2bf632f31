"""Many TuningRuns at once on the test cluster, beside a bare kopf operator. Needs `make cluster`.

Both operators run as pods of the same image, and their resources have the same schema. Both make
suspended Jobs, as for Kueue, so no pod is created.
"""

import argparse
import re
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.cluster import layout, lifecycle
from tests.support.cluster.client import Cluster
from tests.support.cluster.pods import python_pod

_CLIENTS = 8
_SPEC = {
    "workload": {"tvm": {"operator": "matmul", "shapes": [[1024, 1024], [1024, 1024]]}},
    "runner": {"labels": {"kueue.x-k8s.io/queue-name": "held"}},
}


@dataclass(frozen=True)
class Operator:
    group: str
    kind: str
    pod: tuple[str, ...]

    @property
    def plural(self) -> str:
        return f"{self.kind.lower()}s"


@dataclass(frozen=True)
class Figures:
    seconds: float
    cpu_seconds: float
    megabytes: float


_OURS = Operator(
    "isotune.dev", "TuningRun", ("-n", layout.RELEASE_NAMESPACE, f"deployment/{layout.RELEASE}")
)


@contextmanager
def _namespace(cluster: Cluster, operator: Operator | None = None) -> Iterator[str]:
    cluster.kubectl("create", "namespace", name := f"many-runs-{secrets.token_hex(3)}")
    try:
        yield name
    finally:
        # At once, or the garbage collector would be at work through the next measurement.
        if operator:
            runs = f"/apis/{operator.group}/v1alpha1/namespaces/{name}/{operator.plural}"
            jobs = f"/apis/batch/v1/namespaces/{name}/jobs?propagationPolicy=Background"
            for path in (runs, jobs):
                cluster.kubectl("delete", "--raw", path, check=False)
        cluster.kubectl("delete", "namespace", name, "--wait=false")


@contextmanager
def _peer(cluster: Cluster) -> Iterator[Operator]:
    with ExitStack() as stack:
        home = stack.enter_context(_namespace(cluster))
        peer = Operator("peer.isotune.dev", "BareRun", ("-n", home, "peer"))
        name = f"{peer.plural}.{peer.group}"
        spec = cluster.get("crd", f"{_OURS.plural}.{_OURS.group}")["spec"]
        spec |= {"group": peer.group, "names": {"kind": peer.kind, "plural": peer.plural}}
        head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
        cluster.kubectl(
            "create", "-f", "-", input=head | {"metadata": {"name": name}, "spec": spec}
        )
        stack.callback(cluster.kubectl, "delete", "crd", name, "--wait=false")

        rights = ("--clusterrole=cluster-admin", f"--serviceaccount={home}:default")
        cluster.kubectl("create", "clusterrolebinding", home, *rights)
        stack.callback(cluster.kubectl, "delete", "clusterrolebinding", home)
        code = Path(__file__).with_name("many_runs_peer.py").read_text()
        pod = python_pod("peer", cluster.image("operator"), code)
        pod["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "100m"}}
        cluster.eventually(lambda: cluster.kubectl("create", "-n", home, "-f", "-", input=pod))
        stack.callback(cluster.kubectl, "delete", "pod", *peer.pod)
        cluster.kubectl("wait", "--for=condition=Established", "crd", name)
        yield peer


def _usage(cluster: Cluster, operator: Operator) -> tuple[float, float]:
    """CPU seconds so far, and the peak of resident memory in MB."""
    files = ("/proc/1/stat", "/proc/1/status")
    stat, _, status = cluster.kubectl("exec", *operator.pod, "--", "cat", *files).stdout.partition(
        "\n"
    )
    user, system = stat.rpartition(")")[2].split()[11:13]
    peak = status.partition("VmHWM:")[2].split()[0]
    return (int(user) + int(system)) / 100, int(peak) * 1024 / 1e6


def _await(path: str, sign: bytes, count: int) -> None:
    """Returns when the JSON of `count` objects holds `sign`."""
    # Raw, since the API server drops a watcher that falls behind, as kubectl's own does.
    watch = [layout.HOME / "kubectl", "get", "--raw", f"{path}?watch=1&timeoutSeconds=60"]
    seen, end = set(), time.monotonic() + 600
    while time.monotonic() < end:
        with subprocess.Popen(watch, stdout=subprocess.PIPE) as watcher:
            for line in watcher.stdout or ():
                if sign in line and (name := re.search(rb'"name":"(run-\d+)', line)):
                    seen.add(name[1])
                if len(seen) == count:
                    watcher.kill()
                    return
    sys.exit(f"only {len(seen)} of {count} in {path} were ready in time")


def _apply(cluster: Cluster, operator: Operator, namespace: str, count: int) -> float:
    """Seconds from the first creation until each run has a Job and a status."""
    head = {"apiVersion": f"{operator.group}/v1alpha1", "kind": operator.kind, "spec": _SPEC}
    runs = [head | {"metadata": {"name": f"run-{n}"}} for n in range(count)]

    def create(client: int) -> None:
        items = {"apiVersion": "v1", "kind": "List", "items": runs[client::_CLIENTS]}
        cluster.kubectl("create", "--validate=false", "-n", namespace, "-f", "-", input=items)

    with ThreadPoolExecutor(_CLIENTS + 2) as pool:
        start = time.perf_counter()
        path = f"/apis/{operator.group}/v1alpha1/namespaces/{namespace}/{operator.plural}"
        work = [
            pool.submit(_await, path, b'"phase":"', count),
            pool.submit(_await, f"/apis/batch/v1/namespaces/{namespace}/jobs", b"", count),
            *(pool.submit(create, client) for client in range(min(_CLIENTS, count))),
        ]
        for each in work:
            each.result()
        return time.perf_counter() - start


@contextmanager
def _loaded(cluster: Cluster, operator: Operator, count: int) -> Iterator[tuple[str, Figures]]:
    with _namespace(cluster, operator) as namespace:
        # One run first, so that the operator is known to be at work.
        _apply(cluster, operator, namespace, 1)
    with _namespace(cluster, operator) as namespace:
        before, _ = _usage(cluster, operator)
        seconds = _apply(cluster, operator, namespace, count)
        after, peak = _usage(cluster, operator)
        yield namespace, Figures(seconds, after - before, peak)


def _writes(cluster: Cluster, namespace: str) -> int:
    """Of each kind that the operator may make. The Job controller also posts Events."""
    kinds = (
        r'resource="tuningruns".*verb="(POST|PUT|PATCH|APPLY|DELETE)"',
        r'resource="jobs".*verb="POST"',
    )
    lines = cluster.kubectl("get", "--raw", "/metrics").stdout.splitlines()
    counted = [line for line in lines if line.startswith("apiserver_request_total")]
    requests = sum(int(line.split()[-1]) for line in counted if re.search("|".join(kinds), line))
    ours = ("-n", namespace, "--field-selector=source=isotune", "-o", "name")
    return requests + len(cluster.kubectl("get", "events", *ours).stdout.split())


def _verdict(figure: str, target: str, holds: bool) -> bool:
    print(f"{figure:<48}{target:<12}{'holds' if holds else 'MISSED'}")
    return holds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5000)
    parser.add_argument("--idle", type=int, default=20, help="seconds to watch the idle runs")
    options = parser.parse_args()

    cluster = lifecycle.reload()
    with _peer(cluster) as peer, _loaded(cluster, peer, options.runs) as (_, bare):
        pass
    with _loaded(cluster, _OURS, options.runs) as (namespace, ours):
        # The last statuses' Events may still be on their way.
        cluster.eventually(
            lambda: "isotune_reconcile_queue_depth 0" in cluster.ask_operator("8080/metrics")
        )
        time.sleep(2)
        before = _writes(cluster, namespace)
        time.sleep(options.idle)
        writes, (_, peak) = _writes(cluster, namespace) - before, _usage(cluster, _OURS)

    print(f"{options.runs:,} runs at once, until each has a Job and a status\n")
    print(f"{'operator':<12}{'time':>10}{'CPU time':>12}{'peak memory':>14}")
    for name, each in (("bare kopf", bare), ("isotune", ours)):
        print(
            f"{name:<12}{each.seconds:>8.1f} s{each.cpu_seconds:>10.1f} s{each.megabytes:>11.0f} MB"
        )
    print()
    # 300 MB for 1,000 runs. With more, it is judged by the memory limit in the chart.
    most = 300 if options.runs <= 1000 else 1074
    ratio = ours.seconds / bare.seconds
    held = [
        _verdict(f"isotune takes {ratio:.2f} times as long", "at most 1.3", ratio <= 1.3),
        _verdict(f"its peak, idling included, is {peak:.0f} MB", f"under {most}", peak < most),
        _verdict(f"{writes} API writes in {options.idle} idle seconds", "none", not writes),
    ]
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
