"""A real runner, on candidates in C that misbehave in the order that the run's `script` gives."""

import asyncio
import os
import sys
import time
from pathlib import Path

import numpy as np

from isotune.protocol.client import LedgerClient
from isotune.schema.trial import Candidate
from isotune_runner.app.runner import Runner
from isotune_runner.build.cc import compile_library
from isotune_runner.build.program import Launch, Program
from isotune_runner.check.problem import Argument, Problem
from isotune_runner.devices import backend
from isotune_runner.devices.assignment import for_pod
from isotune_runner.workloads.tvm.adapter import TvmAdapter

RIGHT = "for (int i = 0; i < 64; i++) out[i] = 2 * in[i];"
BODIES = {
    "right": RIGHT,
    "idle": "",
    "wrong": RIGHT + "out[7] += 1;",
    "segfault": "*(volatile int *)0 = 0;",
    "exit": 'fputs("goodbye", stderr); _exit(0);',
    "hang": 'if (!fork()) note("orphan"); for (;;) pause();',
    "late_crash": RIGHT + "static int runs; if (++runs > 1) abort();",
    "spoils_input": RIGHT + "static int runs; if (++runs > 1) in[0] = 99;",
    "no_compile": "undeclared_name;",
    "waits_for_a_build": RIGHT + 'while (access(NOTES "/built-awaited", F_OK)) usleep(1000);',
    "awaited": RIGHT,
}
PREAMBLE = """
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static void note(const char *what) {
  char path[4096];
  sprintf(path, "%s/%s-%d", NOTES, what, getpid());
  fclose(fopen(path, "w"));
}
"""


class Scripted:
    def __init__(self, folder):
        self.script = (folder / "script").read_text().split()
        self.notes = Path(os.environ["NOTES"])

    def default(self):
        return Candidate(key="default", recipe="right", default=True)

    def problem(self, seed, number=0):
        values = np.random.default_rng(seed).random(64, np.float32)
        out = Argument("out", np.full(64, np.nan, np.float32), 2 * values)
        return Problem((Argument("in", values), out), "NumPy")

    def build(self, candidate):
        (self.notes / f"builder-{os.getpid()}").touch()
        if candidate.recipe == "builder_crash":
            os.abort()
        if candidate.recipe == "builder_hang":
            time.sleep(3600)
        source = f"{PREAMBLE} void kernel(float *in, float *out) {{ {BODIES[candidate.recipe]} }}"
        # Identical programs would be timed only once.
        source += f'const char *key = "{candidate.key}";'
        library = compile_library({"kernel.c": source.encode()}, [f'-DNOTES="{self.notes}"'])
        (self.notes / f"built-{candidate.recipe}").touch()
        return Program(library, (Launch("kernel", ("in", "out")),))


class InOrder:
    def __init__(self, workload):
        self.notes = workload.notes
        self.left = {f"{place}-{step}": step for place, step in enumerate(workload.script)}

    def tell(self, results):
        for candidate, _ in results:
            (self.notes / f"told-{candidate.key}").touch()
            self.left.pop(candidate.key, None)

    def ask(self, count, pending=()):
        if not self.left:
            return []
        key = next(iter(self.left))
        if (recipe := self.left.pop(key)) != "search_crash":
            return [Candidate(key=key, recipe=recipe)]
        if not (self.notes / "search-crashed").exists():
            (self.notes / "search-crashed").touch()
            os.abort()
        return self.ask(count)


class ScriptedAdapter(TvmAdapter):
    def load(self, definition, folder, device):
        return Scripted(folder)

    def make_strategy(self, workload, registration, seed, threads):
        return InOrder(workload)


async def main():
    address, token_file, folder = sys.argv[1:]
    assignment = for_pod(backend("cpu").discover(), 1, -1, "node", 2)
    ledger = LedgerClient(address, Path(token_file))
    try:
        await Runner(ledger, "node", Path(folder), assignment, ScriptedAdapter()).run()
    finally:
        await ledger.close()


def run():
    asyncio.run(main())
