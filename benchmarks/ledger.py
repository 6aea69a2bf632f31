"""The ledger's rate under many runners, and its cost as a run grows. No device is involved."""

import argparse
import asyncio
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from multiprocessing.connection import Connection
from pathlib import Path

from aiohttp import web

from isotune.ledger import claims, runners, runs, trials
from isotune.ledger.database import Ledger
from isotune.ledger.routes import runner_application
from isotune.ledger.runners import Identity
from isotune.ledger.summary import summarize
from isotune.protocol.client import LedgerClient
from isotune.protocol.messages import Announcement, ClaimRequest, Definition, Empty, Report
from isotune.results.status import Placement, status_of
from isotune.runs.export import export
from isotune.schema.run import TuningRun
from isotune.schema.status import Status
from isotune.schema.trial import Candidate, Device, Isolation, Outcome, Result, Trial

_UID = "00000000-0000-4000-8000-000000000000"
# These runners only write: their cursor lies past every trial, and they ask for no open claims.
_NO_OBSERVATIONS = 2**31 - 1
_SAMPLES = 10
_PROCESSES = multiprocessing.get_context("spawn")


def _run(count: int) -> TuningRun:
    spec = {
        "workload": {"command": {"args": ["true"]}},
        "device": {"count": count},
        "search": {"maxTrials": 10_000_000},
    }
    metadata = {"name": "benchmark", "uid": _UID, "generation": 1}
    head = {"apiVersion": "isotune.dev/v1alpha1", "kind": "TuningRun", "metadata": metadata}
    return TuningRun.model_validate(head | {"spec": spec})


def _open(url: str, count: int) -> Ledger:
    ledger, run = Ledger(url), _run(count)
    ledger.do(runs.create, run, Definition.of(run.spec, {}, "cuda"))
    return ledger


def announcement(runner: int) -> Announcement:
    device = Device(id=f"GPU-{runner:036}", kind="cuda", model="simulated")
    return Announcement(device=device, node=f"node-{runner}", checked_against="Nothing")


def made_up_claim(runner: int, numbers: range) -> ClaimRequest:
    offers = [
        Candidate(key=f"{runner}-{n}", parameters={"block": n % 64, "tile": n, "unroll": runner})
        for n in numbers
    ]
    return ClaimRequest(
        offers=offers, window=len(offers), cursor=_NO_OBSERVATIONS, wants_pending=False
    )


def made_up_report(candidate: Candidate) -> Report:
    samples, now = sorted(random.uniform(1, 2) for _ in range(_SAMPLES)), datetime.now(UTC)
    result = Result(
        outcome=Outcome.MEASURED,
        value=samples[_SAMPLES // 2],
        low=samples[1],
        high=samples[-2],
        samples=samples,
        started_at=now,
        finished_at=now,
        isolation=Isolation(verdict="Clean", evidence={"droppedSamples": 0}),
    )
    return Report(key=candidate.key, result=result)


async def _status(ledger: Ledger, count: int) -> Status:
    summary = await ledger.call(summarize, _UID)
    assert summary
    return status_of(summary, Placement(count), None, datetime.now(UTC))


def _serve(url: str, count: int, parent: Connection) -> None:
    """The operator's routes, and its one status a second. Answers `parent` with its CPU time."""

    async def identify(token: str) -> Identity:
        return Identity(_UID, token, pod=f"benchmark-000000-1-1-{token}")

    async def serve() -> None:
        ledger = _open(url, count)
        server = web.AppRunner(runner_application(ledger, identify, len), access_log=None)
        await server.setup()
        await web.TCPSite(server, "127.0.0.1", 0, backlog=count).start()
        asyncio.get_running_loop().add_reader(
            parent.fileno(), lambda: parent.send(parent.recv() or time.process_time())
        )
        parent.send(server.addresses[0][1])
        while True:
            await asyncio.sleep(1)
            await _status(ledger, count)

    asyncio.run(serve())


async def throughput(url: str, folder: Path, count: int, each: int, window: int) -> bool:
    pipe, theirs = _PROCESSES.Pipe()
    server = _PROCESSES.Process(target=_serve, args=(url, count, theirs), daemon=True)
    server.start()
    theirs.close()
    address = f"http://127.0.0.1:{pipe.recv()}"

    def clocks() -> tuple[float, float]:
        pipe.send(None)
        return time.perf_counter(), pipe.recv()

    async def join(runner: int) -> LedgerClient:
        (token := folder / f"token-{runner}").write_text(str(runner))
        client = LedgerClient(address, token, patience=10)
        await client.register()
        await client.announce(announcement(runner))
        return client

    async def write(runner: int, client: LedgerClient) -> None:
        for first in range(0, each, window):
            reply = await client.claim(
                made_up_claim(runner, range(first, min(first + window, each)))
            )
            for candidate in reply.held:
                acknowledged.add((await client.report(made_up_report(candidate))).number)
        await client.close()

    acknowledged: set[int] = set()
    clients = await asyncio.gather(*map(join, range(count)))
    before = clocks()
    await asyncio.gather(*(write(*pair) for pair in enumerate(clients)))
    seconds, cpu = (end - start for start, end in zip(before, clocks(), strict=True))
    server.kill()
    server.join()
    with closing(Ledger(url)) as ledger:
        kept = {trial.number for trial in trials.read(ledger, _UID)}
        size = _size(await _status(ledger, count))

    total = len(acknowledged)
    print(f"{count} runners over HTTP, claiming {window} at a time, reporting one at a time")
    print(f"  {total:,} trials in {seconds:.1f} s, and {cpu:.1f} s of the ledger's CPU time")
    rate = f"{total / seconds:,.0f} trials a second ({total / cpu:,.0f} a CPU second)"
    return all(
        [
            _verdict(rate, "500", total / seconds >= 500),
            _verdict(
                f"{len(kept):,} are there after SIGKILL",
                "all",
                kept == acknowledged and total == count * each,
            ),
            _verdict(f"status is {size / 1024:.1f} KiB", "under 32", size < 32 * 1024),
        ]
    )


async def grow(url: str, total: int, count: int = 8, window: int = 50) -> tuple[float, float, int]:
    """Seconds, CPU seconds and the status's bytes, for a run written without HTTP."""

    async def write(runner: int) -> None:
        who = Identity(_UID, str(runner))
        await ledger.call(runners.register, who, Empty())
        await ledger.call(runners.announce, who, announcement(runner))
        own = range(runner, total, count)
        for first in range(0, len(own), window):
            reply = await ledger.call(
                claims.claim, who, made_up_claim(runner, own[first:][:window])
            )
            await asyncio.gather(
                *(ledger.call(trials.report, who, made_up_report(c)) for c in reply.held)
            )
            await _status(ledger, count)

    with closing(_open(url, count)) as ledger:
        start, cpu = time.perf_counter(), time.process_time()
        await asyncio.gather(*map(write, range(count)))
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        status = await _status(ledger, count)
    assert status.trials.total == total
    return seconds, cpu, _size(status)


class _Source:
    def __init__(self, url: str) -> None:
        self._ledger = Ledger(url)

    def runs(self) -> list[TuningRun]:
        return [self.run("")]

    def run(self, name: str) -> TuningRun:
        return self._ledger.do(runs.resource, _UID)

    def trials(self, run: TuningRun) -> Iterator[Trial]:
        return trials.read(self._ledger, _UID)


def _export(url: str, format: str, path: Path) -> tuple[float, float]:
    """CPU seconds, and this process's peak in MB."""
    source = _Source(url)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    start = time.process_time()
    export(source, "benchmark", format, str(path))
    # Not getrusage, which counts the parent's memory from before the exec.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return time.process_time() - start, int(peak) * 1024 / 1e6


def growth(folder: Path, total: int) -> bool:
    sizes = (total // 10, total)
    urls = [f"sqlite:///{folder}/{size}.db" for size in sizes]
    print(f"\nOne run of {sizes[0]:,} trials, and one of {total:,}")
    small, large = (asyncio.run(grow(*pair)) for pair in zip(urls, sizes, strict=True))
    print(f"  written in {small[0]:.1f} and {large[0]:.1f} s")
    held = [
        _ratio("writing", small[1], large[1]),
        _verdict(f"status is {large[2] / 1024:.1f} KiB", "under 32", large[2] < 32 * 1024),
    ]
    with _PROCESSES.Pool(2, maxtasksperchild=1) as pool:
        jobs = {
            format: [
                pool.apply_async(_export, (url, format, folder / f"{size}.{format}"))
                for url, size in zip(urls, sizes, strict=True)
            ]
            for format in ("json", "csv", "t4")
        }
        for format, pair in jobs.items():
            (short, low), (long, high) = (job.get() for job in pair)
            peaks = f"{format} export peaks at {low:.0f} and {high:.0f} MB"
            held += [_ratio(f"{format} export", short, long)]
            held += [_verdict(peaks, "within 10%", high <= 1.1 * low)]
    return all(held)


def _size(status: Status) -> int:
    return len(json.dumps(status.to_json(), separators=(",", ":")))


def _ratio(work: str, small: float, large: float) -> bool:
    figure = f"{work} takes {small:.1f} and {large:.1f} CPU seconds: {large / small:.1f} times"
    return _verdict(figure, "at most 12", large <= 12 * small)


def _verdict(figure: str, target: str, holds: bool) -> bool:
    print(f"  {figure:<62}{target:<12}{'holds' if holds else 'MISSED'}", flush=True)
    return holds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runners", type=int, default=200)
    parser.add_argument("--each", type=int, default=40, help="trials from each runner; 0 skips")
    parser.add_argument("--window", type=int, default=4, help="candidates in one claim")
    parser.add_argument("--trials", type=int, default=100_000, help="of the large run; 0 skips")
    options = parser.parse_args()

    held = []
    # Not the default folder, which may lie in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        folder = Path(name)
        if options.each:
            load = (options.runners, options.each, options.window)
            held.append(asyncio.run(throughput(f"sqlite:///{folder}/rate.db", folder, *load)))
        if options.trials:
            held.append(growth(folder, options.trials))
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
