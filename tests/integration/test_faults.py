"""Candidates that kill their runner, stopped runs, and a database that fills or goes."""

import asyncio
import itertools
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from isotune.ledger.database import Ledger, StorageError
from isotune.ledger.health import Health
from isotune.ledger.runners import LEASE_SECONDS
from isotune.protocol.client import LedgerClient, LedgerError
from isotune.protocol.messages import Marks
from tests.support.processes import is_gone, wait_until
from tests.support.runs import REPOSITORY, Scene, manifest
from tests.support.shell import Shell

# Ends the nearest of its ancestors that is a runner, and notes that it did.
KILL_THE_RUNNER = """
p=$PPID
until grep -qa -e '--[g]ranted' /proc/$p/cmdline && ! grep -q ^isotune- /proc/$p/comm; do
    p=$(sed -n 's/^PPid:\\s*//p' /proc/$p/status); [ "$p" -gt 1 ] || exit 1
done
echo >> "$1"; kill -9 $p; sleep 600
"""


def grid(workload, values, **spec):
    space = {"parameters": [{"name": "x", "values": values}]}
    chosen = {"device": {"kind": "cpu"}, "search": {"strategy": "grid"}}
    return manifest("run", workload=workload, space=space, **chosen, **spec)


def packed_command(killer):
    script = f"""[ {{x}} = 3 ] && {killer}; sleep 0.3; echo '{{{{"loss": {{x}}}}}}'"""
    command = {"args": ["sh", "-c", script], "trialsPerDevice": 2}
    return grid({"command": command}, [1, 2, 3, 4], objective={"metric": "loss"})


def pipelined_kernel(killer):
    source = "int system(const char *);\n"
    source += f'void fill(float *out) {{ if (x == 3) system("{killer}"); *out = 1; }}'
    out = {
        "name": "out",
        "dtype": "float32",
        "shape": [1],
        "role": "output",
        "expect": "np.ones(1)",
    }
    kernel = {"language": "c", "file": "k.c", "name": "fill", "arguments": [out]}
    measurement = {"finalists": 0, "prune": False}
    return grid({"kernel": kernel}, [1, 2, 3, 4], files={"k.c": source}, measurement=measurement)


@pytest.mark.parametrize("make", [packed_command, pipelined_kernel])
def test_a_candidate_that_kills_its_runner_twice_is_recorded_and_no_other(tmp_path, make):
    shell, deaths = Shell(tmp_path), tmp_path / "deaths"
    (tmp_path / "kill.sh").write_text(KILL_THE_RUNNER)
    shell("run", shell.write(make(f"sh {tmp_path}/kill.sh {deaths}")))
    trials = {each["parameters"]["x"]: each for each in shell.json("trials", "run")}
    outcomes = {x: each["outcome"] for x, each in trials.items()}
    assert outcomes == {1: "Measured", 2: "Measured", 3: "Crashed", 4: "Measured"}
    assert "two runners died" in trials[3]["message"]
    assert deaths.read_text() == "\n\n"


def test_a_command_stopped_in_a_trial_or_in_the_finals_leaves_nothing_and_carries_on(tmp_path):
    # Calls 2 and 3 are both the second trial, and 5 and 6 are in the finals.
    script = f"""
        cd {tmp_path}; echo >> calls
        case $(wc -l < calls) in 2|3|5|6) setsid sleep 600 & touch stuck; sleep 600; esac
    """
    shell, stuck = Shell(tmp_path), tmp_path / "stuck"
    file = shell.write(grid({"command": {"args": ["sh", "-c", script]}}, [1, 2]))
    for stop, code in 2 * [(signal.SIGKILL, -9), (signal.SIGINT, 130)]:
        with shell.start("run", file) as process:
            wait_until(stuck.exists)
            stuck.unlink()
            family = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(stop)
            assert "Traceback" not in process.communicate()[1]
        assert process.returncode == code
        wait_until(lambda family=family: all(is_gone(member.pid) for member in family))
    status = shell.json("run", file)["status"]
    assert (status["trials"]["byOutcome"], len(status["finalists"])) == ({"Measured": 2}, 2)


async def test_a_runner_outlasts_errors_and_doubts_about_a_token_that_has_worked(tmp_path):
    answers = [401, 503, 200, 401, 503, 200, 409]

    async def answer(_):
        return web.Response(status=answers.pop(0), text="{}")

    application = web.Application()
    application.router.add_post("/v1/mark", answer)
    (token := tmp_path / "token").write_text("token")
    async with Server(application) as server:
        client = LedgerClient(str(server.make_url("")), token)
        with pytest.raises(LedgerError, match="refused"):
            await client.mark(Marks(keys=[]))
        await client.mark(Marks(keys=[]))
        await client.mark(Marks(keys=[]))
        with pytest.raises(LedgerError, match="refused"):
            await client.mark(Marks(keys=[]))
        await client.close()
    assert answers == []


def fill_the_disk(folder):
    """Runs where `folder` is a small file system."""
    (ballast := folder / "ballast").write_bytes(bytes(3 * 2**20))
    scene = Scene(folder, budget=10**6)
    health, a, b = Health(scene.ledger), scene.join("a"), scene.join("b")
    scene.claim(b, ["held"])
    acknowledged = []
    with pytest.raises(StorageError):
        for key in map(str, itertools.count()):
            scene.try_out(a, key)
            acknowledged.append(key)
    asyncio.run(health.look())
    assert "disk is full" in health.trouble
    assert [each.key for each in scene.trials()] == acknowledged != []

    scene.now += 10 * LEASE_SECONDS
    ballast.unlink()
    asyncio.run(health.look())
    assert health.trouble is None
    scene.try_out(a, key)
    assert scene.claim(a).held == [], "no runner could have renewed its lease"
    assert scene.summary().total == len(scene.trials()) == len(acknowledged) + 1
    check = Ledger(scene.url).do(lambda db: db.sql.exec_driver_sql("PRAGMA integrity_check").all())
    assert check == [("ok",)]


def fill_the_disk_under_a_local_run(folder):
    shell, ballast = Shell(folder), folder / "ballast"
    script = f"""mkdir {folder}/once-{{x}} && [ {{x}} = 2 ] && cat /dev/zero > {ballast}; """
    command = {"args": ["sh", "-c", script + """echo '{{"loss": {x}}}'"""]}
    file = shell.write(grid({"command": command}, [1, 2, 3], objective={"metric": "loss"}))
    assert "disk is full. Once that is mended" in shell("run", file, code=1)[1]
    ballast.unlink()
    assert shell.json("run", file)["status"]["trials"]["byOutcome"] == {"Measured": 3}


@pytest.mark.parametrize("case", [fill_the_disk, fill_the_disk_under_a_local_run])
def test_a_full_disk_is_named_corrupts_nothing_and_is_forgotten(tmp_path, case):
    program = f"from tests.integration.test_faults import *; {case.__name__}(Path(sys.argv[1]))"
    script = 'mount -t tmpfs -o size=4m tmpfs "$0" && exec "$@"'
    private = ("unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path)
    subprocess.run([*private, sys.executable, "-c", program, tmp_path], cwd=REPOSITORY, check=True)


async def test_a_deleted_database_acknowledges_nothing(tmp_path):
    scene = Scene(tmp_path)
    health, a = Health(scene.ledger), scene.join("a")
    scene.claim(a, "p")
    Path(tmp_path, "ledger.db").unlink()
    with pytest.raises(StorageError):
        scene.report(a, "p")
    await health.look()
    assert "deleted or replaced" in health.trouble


async def test_one_requests_own_error_is_no_outage(database):
    ledger = Ledger(database)
    health = Health(ledger)
    with pytest.raises(StorageError):
        ledger.do(lambda db: db.sql.exec_driver_sql("SELECT * FROM nowhere"))
    await health.look()
    assert health.trouble is None
