"""What a test does with a running cluster."""

import json
import sys
import urllib.parse

from tests.support import gpu_driver
from tests.support.cluster import drivers, images, layout
from tests.support.cluster.shell import eventually, run

IMAGE_TAG = layout.STATE / "image-tag"


class Cluster:
    """Commands return the finished process, with text `stdout` and `stderr`.

    They take `input`, `check`, `env`, `cwd` and `timeout`. A dict as `input` is sent as JSON.
    """

    eventually = staticmethod(eventually)

    def __init__(self, node):
        self.node = node

    def kubectl(self, *arguments, **options):
        return self._wrapped("kubectl", arguments, **options)

    def helm(self, *arguments, **options):
        return self._wrapped("helm", arguments, **options)

    def isotune(self, *arguments, **options):
        return self._wrapped("isotune", arguments, **options)

    def get(self, kind, name=None, namespace="default", selector=None):
        """The object, or without a name a list object, whose `items` are the objects."""
        which = [name] if name else [f"--selector={selector or ''}"]
        return json.loads(self.kubectl("get", kind, *which, "-n", namespace, "-o", "json").stdout)

    def prometheus(self, query):
        """An instant query's result: `[{"metric": {labels}, "value": [time, "number"]}]`."""
        url = f"{layout.PROMETHEUS_ADDRESS}/api/v1/query?query={urllib.parse.quote_plus(query)}"
        answer = run(*self.node.enter("net"), "busybox", "wget", "-Y", "off", "-qO-", url)
        return json.loads(answer.stdout)["data"]["result"]

    def ask_operator(self, port_and_path, header="Accept: */*", body=None):
        """The answer's body, or else wget's account of its status."""
        service = self.get("service", layout.RELEASE, layout.RELEASE_NAMESPACE)
        url = f"http://{service['spec']['clusterIP']}:{port_and_path}"
        post = [] if body is None else [f"--post-data={json.dumps(body)}"]
        wget = ("busybox", "wget", "-Y", "off", "-qO-", *post, "--header", header, url)
        done = run("timeout", 10, *self.node.enter("net"), *wget, check=False)
        return done.stdout or done.stderr

    def held_devices(self):
        """What the kubelet says live pods hold: `{"namespace/pod": [GPU IDs]}`."""
        socket = self.node.path(layout.KUBELET_HOME / "pod-resources/kubelet.sock")
        program = (sys.executable, "-m", "tests.support.cluster.pod_resources")
        return json.loads(run(*program, socket, cwd=layout.REPOSITORY).stdout)

    def gpu_state(self):
        """What the CUDA stand-in has seen since the cluster started: a `GpuState` for each GPU."""
        return gpu_driver.read_state(drivers.GPU_STATE)

    def image(self, name):
        """The reference of the `operator` or `runner` image."""
        return images.reference(name, IMAGE_TAG.read_text())

    def install_chart(self, *arguments, chart=layout.CHART):
        """Installs or upgrades the release, with the rig's values and any further arguments."""
        self.helm(
            *("upgrade", "--install", layout.RELEASE, chart, "--reset-values"),
            # Left to itself, Helm 4 applies as the last upgrade did, which may have been Helm 3's.
            *("--server-side=true", "--force-conflicts"),
            *("--namespace", layout.RELEASE_NAMESPACE, "--create-namespace"),
            *("--set", f"images.registry={layout.REGISTRY}"),
            # Two runners must fit on two cores.
            *("--set", "runner.resources.requests.cpu=100m,runner.resources.requests.memory=null"),
            *("--set-string", f"images.tag={IMAGE_TAG.read_text()}", *arguments),
        )

    def _wrapped(self, program, arguments, input=None, timeout=600, **options):
        if isinstance(input, dict):
            input = json.dumps(input)
        return run(layout.HOME / program, *arguments, input=input, timeout=timeout, **options)
