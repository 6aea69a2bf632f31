"""Past each limit in docs/reference/security.md the refusal is clear, under memory and CPU caps."""

import base64
import gzip
import json
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import ClientSession

from isotune.ledger import trials
from isotune.manifest.documents import read_documents
from isotune.protocol.messages import Report
from isotune.schema.trial import MOST_SAMPLES
from tests.support.runs import COMMAND, REPOSITORY, UID, Scene, manifest, result

ISOTUNE = Path(sys.executable).with_name("isotune")
CAPPED = {"env": os.environ | {"OPENBLAS_NUM_THREADS": "1"}, "text": True}
SERVE = """
import socket, sys
from aiohttp import web
from isotune.ledger.database import Ledger
from isotune.ledger.routes import runner_application
from isotune.ledger.runners import Identity

async def identify(token):
    return Identity(sys.argv[2], token)

listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
web.run_app(runner_application(Ledger(sys.argv[1]), identify, len), sock=listener, print=None)
"""


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (400 * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def aliases(first, levels, each):
    lines = [f"a0: &a0 {first}"]
    lines += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * each)}]" for n in range(1, levels)]
    return "\n".join(lines)


def constrained(constraint):
    space = {"parameters": [{"name": "x", "min": 2, "max": 10**6}], "constraints": [constraint]}
    return json.dumps(manifest(workload=COMMAND, space=space))


def gzip_files():
    packed = base64.b64encode(gzip.compress(b"a" * 40 * 2**20, 1)).decode()
    files = {"kind": "ConfigMap", "metadata": {"name": "m"}}
    files["binaryData"] = {f"{n}.gz": packed for n in range(12)}
    run = manifest(workload=COMMAND, filesFrom=[{"configMapRef": {"name": "m"}}])
    return f"{json.dumps(files)}\n---\n{json.dumps(run)}"


MANIFESTS = {
    "more than 100,000 values": lambda: aliases("x", 12, 10),
    "expands to more than 8 MiB": lambda: aliases("x" * 100_000, 3, 200),
    "keep to 64 levels": lambda: "[" * 1_000_000,
    "nested too deeply": lambda: aliases("x", 2000, 1),
    "*a refers to itself": lambda: "a: &a [*a]",
    "files exceed 64 MiB": gzip_files,
    "too large a number": lambda: constrained("x ** x ** x ** x > 0"),
    "nests more than 100": lambda: constrained("x" + "*x" * 2000),
}


def refusal(path):
    done = subprocess.run(
        [ISOTUNE, "validate", path], capture_output=True, preexec_fn=cap, **CAPPED
    )
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert len(done.stderr) < 500
    return done.stderr


@pytest.mark.parametrize("words", MANIFESTS)
def test_a_manifest_past_a_limit_is_refused(tmp_path, words):
    (path := tmp_path / "run.yaml").write_text(MANIFESTS[words]())
    assert words in refusal(path)


def test_a_huge_file_is_not_read_to_its_end(tmp_path):
    with (huge := tmp_path / "huge.json").open("wb") as file:
        file.truncate(2**33)
    assert "larger than 8 MiB" in refusal(huge)
    run = manifest(workload={"replay": {"file": huge.name}})
    (path := tmp_path / "run.json").write_text(json.dumps(run))
    assert "larger than 64 MiB" in refusal(path)


def test_aliases_and_nesting_within_the_limits_are_read():
    [document] = read_documents(aliases("x", 4, 10).encode())
    assert document.data["a3"] == [[["x"] * 10] * 10] * 10
    [document] = read_documents(b"[" * 64 + b"]" * 64)
    assert json.dumps(document.data) == "[" * 64 + "]" * 64


async def test_the_ledger_refuses_a_request_past_a_limit_and_carries_on(tmp_path):
    scene = Scene(tmp_path)
    scene.claim(scene.join("a"), ["k"])

    def report(**fields):
        return json.dumps({"key": "k", "result": result(1.0).to_json() | fields})

    async def endless():
        for _ in range(2**14):
            yield b" " * 2**16

    requests = [
        (413, "4194304", report(message="x" * 2**22)),
        (413, "4194304", endless()),
        (400, "at most 20000 items", report(samples=[1] * 1_000_000)),
        (400, "recursion limit", '{"key": ' + "[" * 1_000_000),
        (400, "200,000 mistakes", report(metrics=dict.fromkeys(range(200_000), ""))),
        (200, '"number":1', report(samples=[1 / 3] * MOST_SAMPLES)),
    ]
    command = [sys.executable, "-c", SERVE, scene.url, UID]
    options = {"stdout": subprocess.PIPE, "preexec_fn": cap, "cwd": REPOSITORY} | CAPPED
    with subprocess.Popen(command, **options) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/v1/report"
            for status, words, body in requests:
                async with ClientSession(headers={"Authorization": "Bearer a"}) as client:
                    answer = await client.post(url, data=body)
                    assert (answer.status, words in await answer.text()) == (status, True)
        finally:
            server.kill()
    assert [len(each.samples) for each in scene.trials()] == [MOST_SAMPLES]


def test_large_trials_come_in_shorter_pages(database):
    scene = Scene(database, budget=15)
    who, large = scene.join("a"), result(1.0, samples=[1 / 3] * MOST_SAMPLES)
    for candidate in scene.claim(who, map(str, range(15))).held:
        scene.ledger.do(trials.report, who, Report(key=candidate.key, result=large))
    assert 1 < len(scene.ledger.do(trials.page, UID, 0)) < 15
    assert [each.number for each in scene.trials()] == list(range(1, 16))
