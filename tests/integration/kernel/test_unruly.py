"""Every way in which a kernel can misbehave costs its own trial, and no other."""

from tests.support.kernel_manifests import array, kernel, output, scalar
from tests.support.processes import is_gone

IN_C = """
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define IS(name) !strcmp(#name, TEXT(FAULT))
#define TEXT(name) QUOTED(name)
#define QUOTED(name) #name
static int calls;
static float kept[256];
static void note(void) { FILE* f = fopen(NOTES, "a"); fprintf(f, "%d\\n", getpid()); fclose(f); }
static void spawn(void) { if (!fork()) { setsid(); note(); for (;;) pause(); } usleep(50000); }
static void* sting(void* _) { sleep(1); abort(); }
__attribute__((destructor)) static void leave(void) { if (IS(dies_unloading)) abort(); }

void f(float* out, float* xs) {
  pthread_t thread;
  calls++;
  if (IS(dies_late) && calls == 3) abort();
  if (IS(hangs)) { note(); spawn(); for (;;) puts("still here"); }
  if (IS(dies_a_parent)) { spawn(); abort(); }
  if (IS(leaves_a_child) && calls == 1) spawn();
  if (IS(leaves_a_thread) && calls == 1) { note(); pthread_create(&thread, 0, sting, 0); }
  if (IS(returns_twice) && calls == 1) fork();
  if (IS(chatters)) for (int i = 0; i < 20000; i++) fputs("\\xff{\\n", i % 2 ? stdout : stderr);
  if (IS(remembers) && calls > 1) { memcpy(out, kept, sizeof kept); return; }
  for (int i = 0; i < (IS(does_half) ? 128 : 256); i++) kept[i] = out[i] = 3 * xs[i];
  if (IS(gives_nan)) out[9] = NAN;
  if (IS(changes_input_late) && calls == 2) xs[0] = 7;
  if (IS(overruns_late) && calls == 2) out[256] = 0;
}
"""
IN_OPENCL = """
__kernel void f(__global float* out, __global float* xs, __global int* calls, int fault) {
  int i = get_global_id(0);
  if (fault == 1) *(volatile __global int*)(ulong)(8 * fault) = 1;
  while (fault == 2) atomic_inc(calls);
  if (fault == 3 || (fault == 4 && i >= 128)) return;
  out[i] = fault == 5 && i == 9 ? NAN : 3 * xs[i];
  if (fault == 6) xs[i] = 7;
  if (fault == 7) out[256 + i] = 0;
  BODY;
}
"""
ARRAYS = output(shape=[256], expect="3 * xs"), array("xs", [256])
BRIEF = {"measurement": {"maxSamples": 3}}


def in_c(notes):
    options = [f'-DNOTES="{notes}"', "-pthread"]
    return kernel(IN_C, *ARRAYS, values={"FAULT": ["none"]}, compilerOptions=options, spec=BRIEF)


def test_each_fault_in_c_has_its_outcome_and_spares_the_next_candidate(rig, tmp_path):
    rig.start(in_c(tmp_path / "notes"))
    for fault, outcome in {
        "dies_late": "Crashed",
        "dies_unloading": "Crashed",
        "remembers": "WrongResult",
        "does_half": "WrongResult",
        "gives_nan": "WrongResult",
        "changes_input_late": "WrongResult",
        "overruns_late": "WrongResult",
        "chatters": "Measured",
        "returns_twice": "Measured",
    }.items():
        assert rig.attempt(FAULT=fault).outcome == outcome, fault
        # Of identical programs, only the default is timed again.
        following = rig.attempt(default=True)
        assert following.outcome == "Measured" and following.same_as is None, fault


def test_all_that_a_candidate_started_is_gone_before_the_next(rig, tmp_path):
    rig.start(in_c(notes := tmp_path / "notes"))
    for fault, outcome in {
        "hangs": "TimedOut",
        "dies_a_parent": "Crashed",
        "leaves_a_child": "Measured",
        "leaves_a_thread": "Measured",
    }.items():
        notes.write_text("")
        result = rig.try_out(rig.candidate(FAULT=fault), timeout=1 if fault == "hangs" else 60)
        assert result.outcome == outcome, result.message
        assert all(is_gone(int(pid)) for pid in notes.read_text().split()), fault
        following = rig.attempt(default=True)
        assert following.outcome == "Measured" and following.started_at > result.finished_at


def test_each_fault_in_opencl_has_its_outcome(rig):
    arguments = *ARRAYS, array("calls", [1], "int32", role="scratch"), scalar("fault", "FAULT")
    fields = {"grid": [4], "block": [64], "values": {"FAULT": [0], "BODY": ["i = 0"]}}
    rig.start(kernel(IN_OPENCL, *arguments, language="opencl", spec=BRIEF, **fields))
    assert rig.attempt(BODY="absent").outcome == "BuildFailed"
    assert rig.try_out(rig.candidate(FAULT=2), timeout=1).outcome == "TimedOut"
    expected = ["Crashed", *["WrongResult"] * 5, "Measured"]
    assert rig.outcomes(FAULT=[1, 3, 4, 5, 6, 7, 0]) == expected
