import multiprocessing
import os

import pytest

from isotune.schema.trial import Outcome
from isotune_runner.build.cache import BuildCache, NotCached, once, stamp
from isotune_runner.build.program import ArgumentType, Launch, Program
from isotune_runner.errors import CandidateError

PROGRAM = Program(
    bytes(range(256)),
    (Launch("f", ("x",), (2, 3, 4), cluster=(2, 1, 1)),),
    scalars={"x": b"\xff\x00"},
    types={"x": ArgumentType("complex64", value=1 + 2j)},
)


def through(cache, inputs="a", build=lambda: PROGRAM, kind=Program, **how):
    """What it gives, and whether it had to build that."""
    with cache.in_use(**how) as use:
        return once(kind, inputs, build), use.has_compiled


def entries(folder):
    return [each for each in folder.iterdir() if len(each.name) == 64]


def test_a_program_comes_back_as_it_was_within_its_scope(tmp_path):
    assert through(BuildCache(tmp_path)) == (PROGRAM, True)
    assert through(BuildCache(tmp_path)) == (PROGRAM, False)
    assert through(BuildCache(tmp_path, "another compiler"))[1]
    with pytest.raises(NotCached):
        through(BuildCache(tmp_path), "b", may_compile=False)


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-1], lambda b: b"", lambda b: b[:60] + bytes([b[60] ^ 1]) + b[61:]]
)
def test_a_damaged_entry_is_built_again(tmp_path, damage):
    through(cache := BuildCache(tmp_path))
    [entry] = entries(tmp_path)
    entry.write_bytes(damage(entry.read_bytes()))
    assert through(cache) == (PROGRAM, True)
    assert through(cache) == (PROGRAM, False)


def test_an_entry_is_taken_only_under_its_own_name(tmp_path):
    through(cache := BuildCache(tmp_path / "cache"))
    entry = cache.read(cache.name("a"))
    cache.write(cache.name("b"), entry)
    cache.write("../outside", entry)
    assert [each.name for each in entries(cache.folder)] == [cache.name("a")]
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize(
    ("log", "builds"),
    [
        ("k.c:3:1: error: expected ';'", 1),
        ("k.cu(3): error: identifier is undefined", 1),
        ("k.c:3:1: error: writing to x.s: No space left on device", 2),
        ("cc: fatal error: Killed signal terminated program cc1", 2),
        ("k: CompilationError: no\nat 2:4:\ndef k(x):\n    ^\nno", 1),
        ("k: CompilationError: no\nat 2:4:\ndef k(x):\n    ^\nModuleNotFoundError('m')", 2),
        ("k: CompilationError: no\nat 2:4:\ndef k(x):\n    ^\nMemoryError()", 2),
        ("ld returned 1 exit status", 2),
    ],
)
def test_only_a_verdict_on_the_source_is_kept(tmp_path, log, builds):
    calls = []

    def fail():
        calls.append(log)
        raise CandidateError(Outcome.BUILD_FAILED, log)

    for _ in range(2):
        with pytest.raises(CandidateError) as raised:
            through(BuildCache(tmp_path), build=fail)
        assert str(raised.value) == log
    assert len(calls) == builds


def test_nothing_is_kept_or_used_once_a_header_has_changed(tmp_path):
    (header := tmp_path / "h.h").write_text("1")
    cache = BuildCache(tmp_path / "cache", stamps={str(header): stamp(str(header))})
    through(cache)
    through(cache, "b", lambda: header.write_text("22") and PROGRAM)
    assert len(entries(cache.folder)) == 1
    assert through(cache)[1]


def test_it_stays_within_its_limit_and_keeps_what_is_used(tmp_path):
    cache = BuildCache(tmp_path, limit=2**20)
    (tmp_path / "not ours").write_bytes(b"x")
    for number in range(200):
        through(cache, number, lambda: bytes(20_000), bytes)
        assert through(cache, 0, kind=bytes) == (bytes(20_000), False)
        assert sum(each.stat().st_size for each in entries(tmp_path)) <= cache.limit
    assert (tmp_path / "not ours").exists()


def test_a_folder_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert through(BuildCache(tmp_path / "file/cache", locks=tmp_path / "gone")) == (PROGRAM, True)


def churn(folder, ready):
    cache = BuildCache(folder, limit=2**21)
    for number in range(100_000):
        wanted = bytes([key := number % 80]) * 50_000
        if through(cache, key, lambda wanted=wanted: wanted, bytes)[0] != wanted:
            os._exit(3)
        if number == 200:
            ready.release()


def test_runs_that_share_it_and_are_killed_never_read_a_wrong_entry(tmp_path):
    context = multiprocessing.get_context("fork")
    ready = context.Semaphore(0)
    processes = [context.Process(target=churn, args=(tmp_path, ready)) for _ in range(3)]
    for each in processes:
        each.start()
    try:
        assert all(ready.acquire(timeout=60) for _ in processes)
    finally:
        for each in processes:
            each.kill()
            each.join()
    assert {each.exitcode for each in processes} == {-9}
    assert all(BuildCache(tmp_path).read(each.name) for each in entries(tmp_path))
