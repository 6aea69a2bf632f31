import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support import gpu_driver, postgresql

pytest.register_assert_rewrite(
    "tests.support.device_contract", "tests.support.gpu_cases", "tests.support.cluster.chaos"
)

TIERS = ("tests/unit", "tests/integration", "tests/compatibility", "tests/gpu", "tests/cluster")
# These assert no timing, and lock no device that another test wants.
FREE = (
    "cuda_environments",
    "evolutionary",
    "gpu_kit",
    "limits",
    "routes",
    "shipping",
    "storage",
    "tvm_cuda",
    "tvm_on_devices",
    "validate_build",
    "watches",
)


@pytest.fixture(scope="session")
def postgresql_server():
    # Not pytest's folder, whose path may be too long for a socket's.
    folder = Path(tempfile.mkdtemp(prefix="isotune-pg-"))
    server = postgresql.Server(folder)
    yield server
    server.stop()
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def gpu_libraries(tmp_path_factory):
    """The stand-ins for the CUDA driver and NVML. Their state is apart, in each test's own file."""
    return gpu_driver.build(tmp_path_factory.mktemp("gpu-driver"))


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """The URL of an empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/ledger.db"
    return request.getfixturevalue("postgresql_server").create()


@pytest.fixture(scope="session", autouse=True)
def build_cache(tmp_path_factory):
    """Not the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ISOTUNE_BUILD_CACHE", str(tmp_path_factory.mktemp("builds")))
        yield


def pytest_collection_modifyitems(items):
    """The quickest tier first."""
    items.sort(key=lambda item: [not item.nodeid.startswith(tier) for tier in TIERS])
    for item in items:
        item.add_marker(pytest.mark.xdist_group(_lane(item.path)))


def _lane(path):
    """`make test` runs two tests at a time, but never two of one lane."""
    if path.parent.name == "cluster":
        return "cluster"
    if path.name == "test_on_a_gpu.py":
        return "triton"
    if "unit" in path.parts[-4:-1] or path.stem.removeprefix("test_") in FREE:
        return path.stem
    return "devices"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _without_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skips_in_ci((yield))


def _without_skips_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true" and "tests/gpu" not in report.nodeid:
        report.outcome = "failed"
        report.longrepr = f"with CI=true only the GPU tier may be skipped: {report.longrepr}"
    return report
