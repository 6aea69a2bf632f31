"""How many runners one ledger can serve, when they make the calls that real runners make.

For each trial a runner claims, reads its run's new trials and open claims, marks, and reports. The
ledger also computes the status of each changed run once a second. No device is involved.
"""

import argparse
import asyncio
import multiprocessing
import tempfile
import time
from datetime import UTC, datetime
from multiprocessing.connection import Connection
from pathlib import Path

from aiohttp import web

from benchmarks.ledger import announcement, made_up_claim, made_up_report
from isotune.controller.queue import Queue
from isotune.ledger import runs
from isotune.ledger.database import Ledger
from isotune.ledger.routes import runner_application
from isotune.ledger.runners import Identity
from isotune.ledger.summary import summarize
from isotune.protocol.client import LedgerClient
from isotune.protocol.messages import Definition, Marks
from isotune.results.status import Placement, status_of
from tests.support.runs import COMMAND, tuning_run

_PROCESSES = multiprocessing.get_context("spawn")
_OF_A_RUN = 8


def _uid(runner: int) -> str:
    return f"00000000-0000-4000-8000-{runner // _OF_A_RUN:012}"


def _serve(url: str, count: int, parent: Connection) -> None:
    async def identify(token: str) -> Identity:
        return Identity(uid := _uid(int(token)), token, namespace=uid, pod=token)

    async def serve() -> None:
        async def status(uid: str) -> None:
            if summary := await ledger.call(summarize, uid):
                status_of(summary, Placement(_OF_A_RUN), None, datetime.now(UTC)).to_json()

        ledger, queue = Ledger(url), Queue()
        spec = {"workload": COMMAND, "device": {"count": _OF_A_RUN}, "search": {"maxTrials": 10**6}}
        for runner in range(0, count, _OF_A_RUN):
            run = tuning_run(f"run-{runner}", uid=_uid(runner), **spec)
            metadata = run.metadata.model_copy(update={"namespace": _uid(runner)})
            run = run.model_copy(update={"metadata": metadata})
            ledger.do(runs.create, run, Definition.of(run.spec, {}, "cuda"))
        routes = runner_application(ledger, identify, lambda uid: queue.add_within(uid, 1))
        await (server := web.AppRunner(routes, access_log=None)).setup()
        await web.TCPSite(server, "127.0.0.1", 0, backlog=count).start()
        asyncio.get_running_loop().add_reader(
            parent.fileno(), lambda: parent.send(parent.recv() or time.process_time())
        )
        parent.send(server.addresses[0][1])
        await asyncio.gather(*(queue.work(status) for _ in range(8)))

    asyncio.run(serve())


async def measure(folder: Path, count: int, trial_seconds: float, seconds: float) -> str:
    pipe, theirs = _PROCESSES.Pipe()
    url = f"sqlite:///{folder}/{count}.db"
    (server := _PROCESSES.Process(target=_serve, args=(url, count, theirs), daemon=True)).start()
    address = f"http://127.0.0.1:{pipe.recv()}"
    waits: list[float] = []

    async def join(runner: int) -> LedgerClient:
        (token := folder / f"token-{runner}").write_text(str(runner))
        await (client := LedgerClient(address, token)).register()
        await client.announce(announcement(runner))
        return client

    async def work(runner: int, client: LedgerClient) -> None:
        await asyncio.sleep(trial_seconds * (runner * 0.618 % 1))
        cursor = number = 0
        while (began := time.perf_counter()) < end:
            asked = made_up_claim(runner, range(number, (number := number + 1)))
            reply = await client.claim(
                asked.model_copy(update={"cursor": cursor, "wants_pending": True})
            )
            cursor = max((each.arrival for each in reply.observations), default=cursor)
            await client.mark(Marks(keys=[reply.held[0].key]))
            await asyncio.sleep(trial_seconds)
            await client.report(made_up_report(reply.held[0]))
            waits.append(time.perf_counter() - began - trial_seconds)
        await client.close()

    clients = await asyncio.gather(*map(join, range(count)))
    pipe.send(None)
    before, end = pipe.recv(), time.perf_counter() + seconds
    await asyncio.gather(*(work(*pair) for pair in enumerate(clients)))
    pipe.send(None)
    cpu = pipe.recv() - before
    server.kill()
    wait = sum(waits) / len(waits)
    rate, share = count / (trial_seconds + wait), wait / (trial_seconds + wait)
    return f"| {count:,} | {rate:.0f} | {share:.1%} | {1000 * cpu / len(waits):.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runners", type=int, nargs="+", default=[64, 128, 256, 1000])
    parser.add_argument("--trial", type=float, default=1, help="seconds that a trial takes")
    parser.add_argument("--seconds", type=float, default=15)
    options = parser.parse_args()
    print("| runners | trials a second | time spent waiting | ms of the ledger's CPU for each |")
    print("|---|---|---|---|")
    # Not the default folder, which may lie in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        for count in options.runners:
            print(
                asyncio.run(measure(Path(name), count, options.trial, options.seconds)), flush=True
            )


if __name__ == "__main__":
    main()
