"""The rig's own promises, on which this tier rests; the two images; the script that builds them."""

import dataclasses
import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.cluster import images, layout
from tests.support.cluster.node_process import NodeProcess
from tests.support.cluster.pods import output, python_pod
from tests.support.cluster.shell import run

DESCRIBE_IMAGE = """
    import importlib.util, json, os, pathlib, shutil, isotune
    modules = ["kopf", "tvm", "pyopencl", "cuda", "pynvml", "pocl_binary_distribution"]
    print(json.dumps({
        "user": os.getuid(),
        "modules": [name for name in modules if importlib.util.find_spec(name)],
        "compiled": os.path.exists(isotune.__cached__),
        "compiler": shutil.which("cc"),
        "environment": dict(os.environ),
        "icds": [path.read_text() for path in pathlib.Path("/etc/OpenCL/vendors").glob("*")],
        "build_settings": [
            path for path in ["/run/secrets/pip", "/run/secrets/ca", "/etc/pip.conf",
                "/etc/apt/apt.conf.d/99-build", "/etc/apt/apt.conf.d/99mmdebstrap"]
            if os.path.exists(path) and os.path.getsize(path)
        ],
    }))
"""

USE_DRIVERS = """
    import json, os, uuid, numpy, pynvml
    from cuda.bindings import driver
    from isotune_runner.devices.opencl import backend as opencl
    from isotune_runner.build.program import Launch, Program

    pynvml.nvmlInit()
    driver.cuInit(0)
    context = driver.cuDevicePrimaryCtxRetain(0)

    device = opencl.open_device(opencl.discover()[0])
    source = b"__kernel void square(__global int *x) { int i = get_global_id(0); x[i] = i * i; }"
    squares = numpy.zeros(4, numpy.int32)
    buffer = device.allocate(squares.nbytes)
    device.load(Program(source, (Launch("square", ("x",), (4, 1, 1)),)), {"x": buffer}).run(1)
    buffer.read(squares)
    print(json.dumps({
        "given": os.environ["NVIDIA_VISIBLE_DEVICES"],
        "nvml": [
            pynvml.nvmlDeviceGetUUID(pynvml.nvmlDeviceGetHandleByIndex(index))
            for index in range(pynvml.nvmlDeviceGetCount())
        ],
        "cuda": f"GPU-{uuid.UUID(bytes=driver.cuDeviceGetUuid(0)[1].bytes)}",
        "squares": squares.tolist(),
    }))
"""

SLEEP = "import time; time.sleep(600)"


def start(cluster, namespace, name, code, image="runner", **resources):
    pod = python_pod(name, cluster.image(image), code, **resources)
    cluster.kubectl("create", "-n", namespace, "-f", "-", input=pod)


def report(cluster, namespace, code, **settings):
    start(cluster, namespace, "report", code, **settings)
    return json.loads(output(cluster, namespace, "report").splitlines()[-1])


def test_the_operator_image_is_not_root_and_holds_no_tvm(cluster, namespace):
    image = report(cluster, namespace, DESCRIBE_IMAGE, image="operator")
    assert image["user"] == 65532
    assert image["modules"] == ["kopf"]
    assert image["compiled"]
    assert image["build_settings"] == []


def test_the_runner_image_is_not_root_and_claims_no_gpu_by_itself(cluster, namespace):
    image = report(cluster, namespace, DESCRIBE_IMAGE, cpu=1)
    assert image["user"] == 65532
    assert image["modules"] == ["tvm", "pyopencl", "cuda", "pynvml"]
    assert image["compiled"]
    assert image["compiler"]
    assert image["icds"] == ["libnvidia-opencl.so.1\n"]
    assert image["environment"]["NVIDIA_VISIBLE_DEVICES"] == "void"
    assert image["environment"]["NVIDIA_DRIVER_CAPABILITIES"] == "compute,utility"
    assert image["build_settings"] == []


def test_a_gpu_comes_with_drivers_that_show_only_that_gpu(cluster, namespace):
    before = {gpu.uuid: len(gpu.contexts) for gpu in cluster.gpu_state()}
    seen = report(cluster, namespace, USE_DRIVERS, gpus=1)
    assert seen["given"] in layout.GPU_IDS
    assert seen["nvml"] == [seen["cuda"]] == [seen["given"]]
    assert seen["squares"] == [0, 1, 4, 9]
    opened = [
        (gpu.uuid, context.host)
        for gpu in cluster.gpu_state()
        for context in gpu.contexts[before[gpu.uuid] :]
    ]
    assert opened == [(seen["given"], "report")]


def test_two_pods_hold_different_gpus_and_a_third_waits(cluster, namespace):
    def holders(*names):
        held = cluster.held_devices()
        assert sorted(held) == [f"{namespace}/{name}" for name in names]
        return [held[f"{namespace}/{name}"] for name in names]

    for name in ("a", "b"):
        start(cluster, namespace, name, SLEEP, gpus=1, cpu="500m")
    a, b = cluster.eventually(lambda: holders("a", "b"))
    assert sorted(a + b) == list(layout.GPU_IDS)

    start(cluster, namespace, "c", SLEEP, gpus=1)
    conditions = cluster.eventually(
        lambda: cluster.get("pod", "c", namespace)["status"].get("conditions")
    )
    assert "Insufficient nvidia.com/gpu" in conditions[0]["message"]

    cluster.kubectl("delete", "pod", "a", "-n", namespace)
    assert cluster.eventually(lambda: holders("b", "c")) == [b, a]
    cluster.kubectl("delete", "pod", "b", "c", "-n", namespace)
    assert cluster.eventually(lambda: cluster.held_devices() == {})


def test_a_pod_reaches_the_api_server_and_the_operator_by_name(cluster, namespace):
    code = """
        import ssl, urllib.request
        tls = ssl.create_default_context(
            cafile="/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
        )
        print([
            urllib.request.urlopen(url, context=tls, timeout=20).status
            for url in ["https://kubernetes.default.svc/readyz",
                "http://isotune.isotune-system.svc:8080/readyz"]
        ])
    """
    assert report(cluster, namespace, code, image="operator") == [200, 200]


def test_the_node_has_no_route_out(cluster):
    network = cluster.node.enter("net")
    routes = json.loads(run(*network, "ip", "-json", "route").stdout)
    assert {route["dst"] for route in routes} == {
        "10.200.0.0/24",
        layout.POD_NETWORK,
        layout.SERVICE_NETWORK,
    }
    links = json.loads(run(*network, "ip", "-json", "link").stdout)
    assert {link["ifname"] for link in links if link.get("master") != "pods"} == {
        "lo",
        "node",
        "pods",
    }


@pytest.mark.parametrize("where", ["default", layout.RELEASE_NAMESPACE])
def test_pod_security_restricted_is_enforced(cluster, where):
    pod = python_pod("lax", cluster.image("operator"), "pass")
    create = ("create", "--dry-run=server", "-n", where, "-f", "-")
    cluster.kubectl(*create, input=pod)
    del pod["spec"]["containers"][0]["securityContext"]["seccompProfile"]
    refusal = cluster.kubectl(*create, input=pod, check=False)
    assert 'violates PodSecurity "restricted' in refusal.stderr


def test_prometheus_scrapes_the_operator(cluster):
    def scraped():
        return [series["value"][1] for series in cluster.prometheus('up{job="isotune"}')] == ["1"]

    assert cluster.eventually(scraped)


def test_a_stale_record_never_points_at_the_process_that_inherited_its_pid(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.support.cluster.node_process.RECORD", tmp_path / "node.json")
    this = NodeProcess.of(os.getpid())
    this.record()
    assert NodeProcess.find() == this
    for difference in ({"started": "0"}, {"boot": "an earlier one"}):
        dataclasses.replace(this, **difference).record()
        assert NodeProcess.find() is None


@pytest.fixture
def make_images(tmp_path):
    """Runs the script with stand-in engines that log their arguments and fail when told to."""
    log = tmp_path / "log"
    log.touch()
    for engine in ("docker", "podman", "buildah", "mmdebstrap"):
        (tmp_path / engine).write_text(f"""#!/bin/sh
            echo "{engine} $*" >> '{log}'
            case ",$FAILING," in *",{engine} $1,"*) exit 1 ;; esac
            for word; do
                case $word in id=pip,src=*) cp "${{word#*src=}}" '{tmp_path}/pip.conf' ;; esac
            done
        """)
        (tmp_path / engine).chmod(0o755)

    def make(failing="", **settings):
        unset = dict.fromkeys(["REGISTRY", "TAG", "BASE", "CUDA", "PUSH", "ENGINE"], "")
        path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.defpath])
        environment = unset | settings | {"PATH": path, "FAILING": failing}
        result = run(layout.REPOSITORY / "scripts/images.sh", env=environment, check=False)
        return result, log.read_text().splitlines()

    return make


def test_make_images_builds_and_pushes_with_the_first_engine_that_works(make_images):
    settings = {"REGISTRY": "example.com/a", "TAG": "7", "BASE": "mine", "CUDA": "13", "PUSH": "1"}
    result, calls = make_images(failing="docker info", **settings)
    assert result.returncode == 0, result.stderr
    operator, runner = sorted(call for call in calls if call.startswith("podman build"))
    assert "--tag example.com/a/isotune-operator:7" in operator
    assert "BASE=mine" in runner
    assert "CUDA=13" in runner
    assert calls[-2:] == [f"podman push example.com/a/isotune-{name}:7" for name in images.NAMES]


def test_make_images_pushes_nothing_after_a_failed_build(make_images):
    result, calls = make_images(failing="docker build", REGISTRY="example.com", PUSH="1")
    assert result.returncode == 1
    assert "a build failed" in result.stderr
    assert not [call for call in calls if " push " in call]


def test_make_images_says_so_when_it_has_to_bootstrap_the_base(make_images):
    result, calls = make_images(failing="docker image,docker pull")
    assert result.returncode == 0, result.stderr
    assert "bootstrapped from Debian's packages" in result.stderr
    assert any(call.startswith("mmdebstrap") for call in calls)
    assert "BASE=localhost/isotune-base:" in calls[-1]


def test_make_images_hands_pips_mirrors_over_as_a_secret(make_images, tmp_path):
    mirrors = "file:///wheels https://mirror.example.com/simple"
    _, calls = make_images(PIP_EXTRA_INDEX_URL=mirrors)
    settings = (tmp_path / "pip.conf").read_text().splitlines()
    assert "extra-index-url = https://mirror.example.com/simple" in settings
    assert "mirror.example.com" not in "".join(calls)


@pytest.mark.parametrize(
    "setting",
    [{"CUDA": "11"}, {"PUSH": "1"}, {"TAG": "a b"}, {"REGISTRY": "https://x"}, {"ENGINE": "rkt"}],
    ids=str,
)
def test_make_images_refuses_a_bad_setting_by_name(make_images, setting):
    result, calls = make_images(**setting)
    assert (result.returncode, calls) == (2, [])
    assert result.stderr.startswith(f"images: {next(iter(setting))}")
