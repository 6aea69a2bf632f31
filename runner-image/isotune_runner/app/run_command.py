"""The subcommand `run`: one runner's work for a ledger, and its exit code."""

import asyncio
import contextlib
import logging
import os
import platform
import signal
import sys
import tempfile
from pathlib import Path

from isotune.protocol.client import LedgerClient, LedgerError
from isotune.protocol.messages import Departure
from isotune.protocol.subcommands import EXIT_UNAVAILABLE, DeviceAllocation
from isotune.schema.names import LEDGER_VARIABLE, NODE_VARIABLE, TOKEN_FILE_VARIABLE
from isotune.schema.reasons import Reason
from isotune_runner.app import machine_faults
from isotune_runner.app.runner import Runner
from isotune_runner.app.search_process import SearchFailed
from isotune_runner.devices.assignment import Assignment, allocated
from isotune_runner.errors import Unavailable, WorkloadError
from isotune_runner.processes.cpu_affinity import give_way
from isotune_runner.processes.fork_server import ForkServerLost
from isotune_runner.processes.parents import Parent


def work(allocation: DeviceAllocation | None, parents: tuple[Parent, Parent]) -> int:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    return asyncio.run(_run(allocation, parents))


async def _run(allocation: DeviceAllocation | None, parents: tuple[Parent, Parent]) -> int:
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    ledger = LedgerClient(os.environ[LEDGER_VARIABLE], Path(os.environ[TOKEN_FILE_VARIABLE]))
    node = os.environ.get(NODE_VARIABLE) or platform.node()
    code, words = 1, ""
    assignment = allocated(allocation) if allocation else None
    giving_way = asyncio.create_task(give_way(allocation)) if allocation else None
    try:
        try:
            await _work_in_a_folder(ledger, node, assignment, parents)
        except WorkloadError as error:
            # No other runner would do better, so this one ends the run, and ends well.
            words = str(error)
            await ledger.leave(Departure(failure=Reason.InvalidSpec(words)))
        code = 0
    except (Unavailable, OSError) as error:  # No candidate's code runs in this process.
        code, words = EXIT_UNAVAILABLE, str(error)
    except (LedgerError, ForkServerLost, SearchFailed) as error:
        code, words = 1, str(error)
    except asyncio.CancelledError:
        code, words = 128 + signal.SIGTERM, "told to stop"
    finally:
        if giving_way:
            giving_way.cancel()
        # A courtesy, which frees its claims before its lease would end. After a failure they must
        # not pass on until whoever started this runner has laid the blame.
        if code != 1:
            with contextlib.suppress(LedgerError, OSError, asyncio.CancelledError):
                await asyncio.wait_for(ledger.leave(Departure()), 2)
        await ledger.close()
    if words:
        # Whoever started it takes the last line as the cause.
        print(" ".join(words.split()), file=sys.stderr)
    return code


async def _work_in_a_folder(
    ledger: LedgerClient, node: str, assignment: Assignment | None, parents: tuple[Parent, Parent]
) -> None:
    with tempfile.TemporaryDirectory(prefix="isotune-", ignore_cleanup_errors=True) as folder:
        tempfile.tempdir = folder  # So that a probe misses it, if it goes.
        try:
            await Runner(ledger, node, Path(folder), assignment, parents=parents).run()
        except Unavailable:
            raise
        except Exception:
            machine_faults.probe()  # Or else the manifest, or a candidate, would take the blame.
            raise
