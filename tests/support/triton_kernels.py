"""A user's file for the Triton tests. The stand-in GPU has twins of both kernels."""

import os
from pathlib import Path

import torch
import triton
import triton.language as tl

FACTOR = tl.constexpr(2)


def note(name, text):
    with (Path(os.environ["ASSEMBLED"]).parent / name).open("a") as file:
        print(text, file=file)


def small_enough(configs, named, **_):
    return [each for each in configs if each.kwargs["BLOCK"] <= named["n"]] or configs[:1]


def benchmark(call, quantiles):
    note("benchmarks", "one")
    call()
    return [1.0] * len(quantiles)


@triton.constexpr_function
def is_allowed(block):
    return block != 16


@triton.jit
def doubled(x):
    return x * FACTOR


@triton.autotune(
    configs=[
        triton.Config({"BLOCK": 64}),
        triton.Config({"BLOCK": 256}, pre_hook=lambda named: note("hooks", named["BLOCK"])),
        triton.Config({"BLOCK": 1024}),
        triton.Config({"BLOCK": 128}, num_warps=16),
    ],
    key=["n"],
    prune_configs_by={"early_config_prune": small_enough},
    do_bench=benchmark,
)
@triton.heuristics({"WHOLE": lambda named: named["n"] % named["BLOCK"] == 0})
@triton.jit
def double_kernel(x, out, n, BLOCK: tl.constexpr, WHOLE: tl.constexpr):
    tl.static_assert(is_allowed(BLOCK), "not this block")
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if WHOLE:
        tl.store(out + at, doubled(tl.load(x + at)))
    else:
        tl.store(out + at, doubled(tl.load(x + at, at < n)), at < n)


@triton.jit
def increment_kernel(x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at, at < n) + 1, at < n)


def double(x):
    out = torch.empty_like(x)
    double_kernel[lambda given: (triton.cdiv(len(x), given["BLOCK"]),)](x, out, len(x))
    return out


def double_and_increment(x):
    out = double(x)
    increment_kernel[(triton.cdiv(len(x), 128),)](out, len(x), 128)
    return out


def inputs(seed, length=1024):
    return (torch.randn(length),)


def twice(x):
    return 2 * x


def twice_and_one(x):
    return 2 * x + 1
