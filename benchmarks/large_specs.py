"""The operator's memory with many runs of 1 MiB, and after a restart. Needs `make cluster`."""

import argparse
import secrets
import sys

from tests.support.cluster import layout, lifecycle
from tests.support.cluster.client import Cluster
from tests.support.runs import scripted

_OPERATOR = ("-n", layout.RELEASE_NAMESPACE, f"deployment/{layout.RELEASE}")
_AT_ONCE = 20


def _peak_when_all_are_seen(cluster: Cluster, namespace: str, count: int) -> float:
    def all_are_seen() -> bool:
        lines = cluster.ask_operator("8080/metrics").splitlines()
        ours = (
            each for each in lines if each.startswith("isotune_run_phase") and namespace in each
        )
        return sum(each.endswith(" 1.0") for each in ours) == count

    cluster.eventually(all_are_seen, timeout=900, interval=3)
    status = cluster.kubectl("exec", *_OPERATOR, "--", "cat", "/proc/1/status").stdout
    [pod] = cluster.get("pods", namespace=layout.RELEASE_NAMESPACE)["items"]
    if pod["status"]["containerStatuses"][0]["restartCount"]:
        sys.exit("the operator has died")
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def _restart(cluster: Cluster) -> None:
    cluster.kubectl("delete", "pods", "--all", "-n", layout.RELEASE_NAMESPACE)
    lifecycle.wait_for_operator(cluster)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    count = parser.parse_args().runs
    cluster, namespace = lifecycle.reload(), f"large-specs-{secrets.token_hex(3)}"
    _restart(cluster)
    cluster.kubectl("create", "namespace", namespace)
    files = {"loss.sh": "#" * 2**20}
    runs = [scripted(f"run-{n}", 1, suspend=True, files=files) for n in range(count)]
    for first in range(0, count, _AT_ONCE):
        items = {"apiVersion": "v1", "kind": "List", "items": runs[first : first + _AT_ONCE]}
        cluster.kubectl("create", "--validate=false", "-n", namespace, "-f", "-", input=items)
    peaks = [_peak_when_all_are_seen(cluster, namespace, count)]
    print(f"{count:,} runs of 1 MiB: a peak of {peaks[0]:.0f} MiB as they arrive", flush=True)
    _restart(cluster)
    peaks.append(_peak_when_all_are_seen(cluster, namespace, count))
    print(f"and of {peaks[1]:.0f} MiB after a restart; the target is under 400")
    print("The cluster is now full of them. Remove it with: make cluster-down")
    sys.exit(max(peaks) >= 400)


if __name__ == "__main__":
    main()
