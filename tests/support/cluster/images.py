"""Builds the real Dockerfiles and hands the images to the node, through a registry on the node.

An image's tag is the hash of what it is built from, and the registry's files lie in the cache. So
unchanged source needs no build, and after a change only the changed layers move.
"""

import hashlib
import json
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.cluster import layout
from tests.support.cluster.shell import eventually, locked, run, say

NAMES = ("operator", "runner")
PAUSE = f"{layout.REGISTRY}/pause:1"
FOLDER = layout.CACHE / "images"
CACHED = FOLDER / "registry"
PUBLISHED = Path("/run/registry")  # CACHED, as the node sees it.
CACHE_LIMIT_BYTES = 4 * 2**30
# Thus buildah's mounts can't outlive an interrupted build, or be inherited by a starting node.
OWN_MOUNTS = ("unshare", "--mount")
RECIPE = (
    ".dockerignore",
    "operator/Dockerfile",
    "runner-image/Dockerfile",
    "scripts/images.sh",
)


def reference(name, tag):
    return f"{layout.REGISTRY}/isotune-{name}:{tag}"


def build(tree=layout.REPOSITORY):
    """Builds both images from the source as it is, unless they are cached. Returns the tag."""
    with locked(FOLDER), tempfile.TemporaryDirectory() as scratch:
        # From a copy, so that an edit during the build can't end up under the old hash.
        context = Path(scratch)
        tag = _copy_sources(tree, context)
        if all(_is_published(image) or _is_built(image) for image in _references(tag)):
            return tag
        say(f"building the images, tag {tag}")
        settings = {"ENGINE": "buildah", "BASE": "bootstrap", "CUDA": 12, "PUSH": 0}
        settings |= {"REGISTRY": layout.REGISTRY, "TAG": tag}
        result = run(*OWN_MOUNTS, context / "scripts/images.sh", env=_buildah_settings() | settings)
        (FOLDER / "build.log").write_text(result.stdout + result.stderr)
        if tree == layout.REPOSITORY:
            _forget_builds_except(tag)
        return tag


def load(node, tag):
    """Brings the images into the node's containerd, so that no test waits for a pull."""
    with locked(FOLDER), ThreadPoolExecutor() as pool:
        if not _is_published(PAUSE):
            _build_pause()
        list(pool.map(lambda image: _load(node, image), (PAUSE, *_references(tag))))


def trim_cache():
    """Every change of dependencies adds half a gigabyte. Starting afresh costs one build."""
    with locked(FOLDER):
        files = (path for path in CACHED.rglob("*") if path.is_file())
        if sum(path.stat().st_size for path in files) > CACHE_LIMIT_BYTES:
            # The folder itself stays: another checkout's node may have it mounted.
            shutil.rmtree(CACHED / "docker")


def _references(tag):
    return [reference(name, tag) for name in NAMES]


def _copy_sources(tree, context):
    """Copies what .dockerignore lets into a build, and returns its hash."""
    rules = (tree / ".dockerignore").read_text().splitlines()
    digest = hashlib.sha256()
    for entry in (*RECIPE, *(rule[1:] for rule in rules if rule.startswith("!"))):
        root = tree / entry
        for path in [root] if root.is_file() else sorted(root.rglob("*")):
            relative = path.relative_to(tree)
            if path.is_file() and "__pycache__" not in relative.parts:
                (context / relative).parent.mkdir(parents=True, exist_ok=True)
                copy = shutil.copy(path, context / relative)
                digest.update(bytes(relative) + hashlib.sha256(Path(copy).read_bytes()).digest())
    return digest.hexdigest()[:12]


def _buildah_settings():
    """A store of our own, apart from the machine's images."""
    config = FOLDER / "storage.conf"
    if not config.exists():
        folders = {"graphroot": FOLDER / "store", "runroot": FOLDER / "run"}
        lines = [f"{key} = {json.dumps(str(path))}" for key, path in folders.items()]
        config.write_text("\n".join(["[storage]", 'driver = "overlay"', *lines, ""]))
    return {"CONTAINERS_STORAGE_CONF": config}


def _buildah(*arguments, prefix=(), check=True):
    return run(*prefix, *OWN_MOUNTS, "buildah", *arguments, env=_buildah_settings(), check=check)


def _is_built(image):
    return _buildah("inspect", "--type=image", image, check=False).returncode == 0


def _is_published(image):
    name, tag = image.removeprefix(f"{layout.REGISTRY}/").split(":")
    return (CACHED / f"docker/registry/v2/repositories/{name}/_manifests/tags/{tag}").exists()


def _forget_builds_except(tag):
    """The newest has the layers that the next can use. An unpublished one may yet be wanted."""
    names = _buildah("images", "--noheading", "--format={{.Name}}:{{.Tag}}").stdout.split()
    ours = [name for name in names if name.startswith(f"{layout.REGISTRY}/isotune-")]
    if old := set(filter(_is_published, ours)).difference(_references(tag)):
        _buildah("rmi", *old)


def _build_pause():
    with tempfile.TemporaryDirectory() as context:
        shutil.copy(shutil.which("busybox"), context)
        Path(context, "Dockerfile").write_text(
            'FROM scratch\nCOPY busybox /\nUSER 65535\nENTRYPOINT ["/busybox", "sleep", "inf"]\n'
        )
        _buildah("build", "--tag", PAUSE, context)


def _load(node, image):
    ctr = (*node.enter(), "ctr", "--namespace=k8s.io")
    eventually(lambda: run(*ctr, "version"))
    eventually(lambda: run(*node.enter(), "busybox", "wget", "-qO-", f"{layout.REGISTRY}/v2/"))
    if not _is_published(image):
        fast = ("--compression-format=zstd", "--compression-level=1")
        _buildah("push", "--tls-verify=false", *fast, image, prefix=node.enter("net"))
    run(*ctr, "images", "pull", "--plain-http", image)
