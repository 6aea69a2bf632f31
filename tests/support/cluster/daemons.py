"""The programs that run on the node. Each function writes its settings and returns its command."""

import json
import shlex
import sys

from tests.support.cluster import images, layout, programs
from tests.support.cluster.layout import INSIDE, KUBECONFIG, NODE_ADDRESS

ETCD = "http://127.0.0.1:2379"
HOSTS = INSIDE / "hosts"
# For the controller manager and the scheduler: there is one of each, and nobody probes them.
ALONE = (f"--kubeconfig={KUBECONFIG}", "--leader-elect=false", "--secure-port=0")


def _settings(name, content):
    path = INSIDE / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))
    return path


def etcd():
    return [
        programs.BIN / "etcd",
        f"--data-dir={INSIDE}/etcd",
        f"--listen-client-urls={ETCD}",
        f"--advertise-client-urls={ETCD}",
        "--logger=zap",
        f"--quota-backend-bytes={8 * 2**30}",
        # The data never outlives a boot, and image builds can stall an fsync for seconds.
        "--unsafe-no-fsync",
    ]


def api_server():
    pod_security = {
        "apiVersion": "pod-security.admission.config.k8s.io/v1",
        "kind": "PodSecurityConfiguration",
        "defaults": {"enforce": "restricted", "enforce-version": "latest"},
    }
    admission = {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": [{"name": "PodSecurity", "configuration": pod_security}],
    }
    return [
        programs.BIN / "kube-apiserver",
        f"--etcd-servers={ETCD}",
        f"--advertise-address={NODE_ADDRESS}",
        f"--service-cluster-ip-range={layout.SERVICE_NETWORK}",
        f"--tls-cert-file={INSIDE}/api.crt",
        f"--tls-private-key-file={INSIDE}/api.key",
        f"--token-auth-file={INSIDE}/tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
        f"--service-account-key-file={INSIDE}/accounts.key",
        f"--service-account-signing-key-file={INSIDE}/accounts.key",
        "--kubelet-preferred-address-types=InternalIP",
        f"--admission-control-config-file={_settings('admission.json', admission)}",
        # OpenShift turns this on, and it makes some owner references need further permissions.
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
    ]


def controller_manager():
    return [
        programs.BIN / "kube-controller-manager",
        *ALONE,
        f"--root-ca-file={INSIDE}/api.crt",
        f"--service-account-private-key-file={INSIDE}/accounts.key",
        f"--flex-volume-plugin-dir={INSIDE}/volume-plugins",
    ]


def scheduler():
    return [programs.BIN / "kube-scheduler", *ALONE]


def containerd():
    bridge = {
        "type": "bridge",
        "bridge": "pods",
        "isDefaultGateway": True,
        "hairpinMode": True,
        "ipam": {"type": "host-local", "subnet": layout.POD_NETWORK, "dataDir": "/run/cni-ipam"},
    }
    network = _settings(
        "cni/pods.conflist", {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}
    )
    edit = [f"PYTHONPATH={layout.REPOSITORY}", sys.executable, "-m", f"{__package__}.dra_runtime"]
    with_claims = _settings(
        "dra-runc",
        f'#!/bin/sh\ncase " $* " in *" create "*) env {shlex.join(edit)} "$@";; esac\n'
        'exec runc "$@"\n',
    )
    with_claims.chmod(0o755)
    config = f"""
        version = 2
        root = "{INSIDE}/containerd"
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        grpc.address = "{layout.CONTAINERD_SOCKET}"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{images.PAUSE}"
        # Lowering a score takes a capability that root in a sandbox may lack.
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni.bin_dir = "/usr/lib/cni"
        cni.conf_dir = "{network.parent}"
        containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
        containerd.runtimes.dra.runtime_type = "io.containerd.runc.v2"
        containerd.runtimes.dra.options.BinaryName = "{with_claims}"
    """
    return ["containerd", f"--config={_settings('containerd.toml', config)}"]


def kubelet(name="kubelet", **changes):
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": f"unix://{layout.CONTAINERD_SOCKET}",
        "cgroupDriver": "cgroupfs",
        "cgroupRoot": f"/{layout.CGROUP}",
        "clusterDNS": [NODE_ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "failSwapOn": False,
        "volumePluginDir": f"{INSIDE}/volume-plugins",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "nodeStatusUpdateFrequency": "2s",
        # Images lie in memory, and a long edit loop leaves old ones behind.
        "imageGCHighThresholdPercent": 60,
        "imageGCLowThresholdPercent": 40,
        # The disk is the machine's and may be nearly full.
        "evictionHard": {"memory.available": "50Mi", "nodefs.available": "50Mi"},
    }
    return [
        programs.BIN / "kubelet",
        f"--config={_settings(f'{name}.json', config | changes)}",
        f"--kubeconfig={KUBECONFIG}",
        f"--node-ip={NODE_ADDRESS}",
    ]


def kube_proxy():
    return [
        programs.BIN / "kube-proxy",
        f"--kubeconfig={KUBECONFIG}",
        f"--cluster-cidr={layout.POD_NETWORK}",
        # Zero leaves the machine's connection tracking as it is.
        "--conntrack-max-per-core=0",
        "--conntrack-tcp-timeout-established=0",
        "--conntrack-tcp-timeout-close-wait=0",
    ]


def dns():
    HOSTS.mkdir(exist_ok=True)
    return [
        "dnsmasq",
        *("--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"),
        *(f"--listen-address={NODE_ADDRESS}", "--bind-interfaces"),
        f"--hostsdir={HOSTS}",
        # Every other name is unknown at once, so that a resolver moves along its search list.
        "--address=/#/",
    ]


def registry():
    config = {
        "version": "0.1",
        "http": {"addr": layout.REGISTRY},
        "storage": {"filesystem": {"rootdirectory": str(images.PUBLISHED)}},
    }
    return ["docker-registry", "serve", _settings("registry.json", config)]


def prometheus():
    operator = f"{layout.RELEASE}.{layout.RELEASE_NAMESPACE}.svc.cluster.local:8080"
    job = {"job_name": "isotune", "honor_labels": True, "static_configs": [{"targets": [operator]}]}
    config = {"global": {"scrape_interval": "2s", "scrape_timeout": "2s"}, "scrape_configs": [job]}
    return [
        programs.BIN / "prometheus",
        f"--config.file={_settings('prometheus.json', config)}",
        f"--storage.tsdb.path={INSIDE}/prometheus",
        f"--web.listen-address={layout.PROMETHEUS_ADDRESS}",
    ]


def _ours(module):
    return lambda: [sys.executable, "-m", f"tests.support.cluster.{module}"]


FIRST = {
    "etcd": etcd,
    "containerd": containerd,
    "api-server": api_server,
    "dns": dns,
    "registry": registry,
}
# These exit or back off when they find no API server.
AFTER_API_SERVER = {
    "controller-manager": controller_manager,
    "scheduler": scheduler,
    "kubelet": kubelet,
    "kube-proxy": kube_proxy,
    "prometheus": prometheus,
    "device-plugin": _ours("device_plugin"),
    "dra-plugin": _ours("dra_plugin"),
    "service-names": _ours("service_names"),
    "provisioner": _ours("provisioner"),
}
