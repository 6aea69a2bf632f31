"""The files of tuned Triton configurations that vLLM and SGLang load.

A file is for one GPU and one shape of weights, which its name gives, and maps counts of tokens to
configurations. Both stacks take the key at the least linear distance, and the earlier of two.
"""

import bisect
import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from isotune.formats.table_json import lookup_of
from isotune.space.current_table import token_dimension
from isotune.space.lookup import Lookup

Stack = Literal["vllm", "sglang"]

# What a file's name is made of, each with its names as a dimension or a parameter.
SETTINGS = {
    "E": ("E", "num_experts", "experts"),
    "N": ("N",),
    "K": ("K",),
    "dtype": ("dtype",),
    "block_shape": ("block_shape",),
    "per_channel_quant": (),
    "device_name": (),
    "triton_version": (),
}
_REQUIRED = ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "GROUP_SIZE_M")
_UNNAMED_DTYPES = ("float16", "bfloat16", "fp16", "bf16", "half", "auto", "")
_OF_BOTH = ("fp8_w8a8", "int8_w8a16", "int4_w4a16", "float32")
_NAMED_DTYPES = {"vllm": (*_OF_BOTH, "fp8_w8a16"), "sglang": (*_OF_BOTH, "int8_w8a8")}
# A key is added where the stack's own choice is expected to be this much slower than the table's.
_LOSS = 0.02
_EVERY_COUNT, _MOST_KEYS = 2**14, 4096


class Unfit(Exception):
    """The message says what to do."""


@dataclass(frozen=True)
class StackFiles:
    texts: dict[str, str]
    notes: list[str]


def stack_files(stack: Stack, table: dict[str, Any], given: Mapping[str, str]) -> StackFiles:
    """`given` has settings that the run itself does not."""
    if unknown := [name for name in given if name not in SETTINGS]:
        raise Unfit(f"--set: there is no {unknown[0]}; choose from {', '.join(SETTINGS)}")
    lookup = lookup_of(table)
    in_name = {alias for aliases in SETTINGS.values() for alias in aliases}
    rows = [row for row in lookup.rows if row["parameters"] is not None]
    tokens = token_dimension(
        [{n: v for n, v in r["problem"].items() if n not in in_name} for r in rows]
    )
    if not tokens:
        raise Unfit(f"{stack} looks up by a count of tokens; name that dimension tokens")
    if lacking := [name for name in _REQUIRED if name not in lookup.configurations[0]]:
        raise Unfit(f"{stack}'s kernels need {lacking[0]}, which is no parameter of this run")
    groups: dict[str, list[Any]] = defaultdict(list)
    for row in rows:
        groups[json.dumps({n: v for n, v in row["problem"].items() if n != tokens})].append(row)
    texts, notes = dict[str, str](), list[str]()
    for others, own in groups.items():
        settings = _settings(table, own[0]["problem"] | own[0]["parameters"], given)
        if (path := _path(stack, settings)) in texts:
            raise Unfit(
                f"several problems would share {path}, as its name has no place for all of "
                f"{others}; name the dimensions tokens, E, N, K, dtype or block_shape"
            )
        tuned = {row["problem"][tokens]: row["parameters"] for row in own}
        keyed, more = _keys(lookup, json.loads(others), tokens, tuned)
        body = {
            str(key): {n: v for n, v in keyed[key].items() if n not in in_name}
            for key in sorted(keyed)
        }
        texts[path] = json.dumps(body, indent=4) + "\n"
        notes += [*more, _where(stack, settings)]
    return StackFiles(texts, [*dict.fromkeys(notes)])


def _settings(table: dict[str, Any], values: Any, given: Mapping[str, str]) -> dict[str, str]:
    found = {name: str(values[a]) for name, names in SETTINGS.items() for a in names if a in values}
    device = table["device"] or {}
    if device.get("kind") in ("cuda", "replay") and device["model"] != "unknown device":
        found["device_name"] = device["model"]
    if version := table["versions"].get("triton"):
        found["triton_version"] = version
    return found | dict(given)


def _path(stack: Stack, settings: Mapping[str, str]) -> str:
    is_dense = "K" in settings and "E" not in settings
    needed = ["N", "K", "block_shape"] if is_dense else ["E", "N"]
    needed += ["device_name", *["triton_version"] * (stack == "sglang" and not is_dense)]
    if missing := [name for name in needed if name not in settings]:
        flags = " ".join(f"--set {name}=..." for name in missing)
        raise Unfit(f"the file's name needs what the run does not say; add {flags}")
    for name in {"E", "N", "K"} & {*needed}:
        if not re.fullmatch("[1-9][0-9]*", settings[name]):
            raise Unfit(f"{name} is {settings[name]!r:.40}; give a whole number")
    device = re.sub(r"[\s/]+", "_", settings["device_name"].strip())
    parts = [f"{name}={settings[name]}" for name in needed[:2]]
    is_h200 = stack == "vllm" and not is_dense and "H200" in device.split("_")
    parts.append(f"device_name={'NVIDIA_H200' if is_h200 else device}")
    dtype = settings.get("dtype", "fp8_w8a8" if is_dense else "")
    if dtype not in (*_UNNAMED_DTYPES, *_NAMED_DTYPES[stack]):
        choices = ", ".join(("bfloat16", "float16", *_NAMED_DTYPES[stack]))
        raise Unfit(f"{stack} has no dtype {dtype!r:.40}; use --set dtype=, with one of {choices}")
    parts += [f"dtype={dtype}"] * (dtype in _NAMED_DTYPES[stack])
    if "block_shape" in settings:
        if len(block := re.findall("[0-9]+", settings["block_shape"])) != 2:
            raise Unfit("block_shape must have two numbers, as in --set block_shape=128,128")
        parts.append(f"block_shape=[{(', ' if stack == 'sglang' else ',').join(block)}]")
    if stack == "sglang" and settings.get("per_channel_quant", "").lower() == "true":
        parts.append("per_channel_quant=True")
    name = f"{','.join(parts)}.json"
    if stack == "vllm" or is_dense:
        return name
    if not (version := re.match(r"\d+\.\d+\.\d+", settings["triton_version"])):
        raise Unfit("triton_version must have three numbers, as in --set triton_version=3.6.0")
    return f"configs/triton_{version[0].replace('.', '_')}/{name}"


def _where(stack: Stack, settings: Mapping[str, str]) -> str:
    if "K" in settings and "E" not in settings:
        return f"{stack} reads dense kernels' files only from its own package; copy these there"
    variable = "VLLM_TUNED_CONFIG_FOLDER" if stack == "vllm" else "SGLANG_MOE_CONFIG_DIR"
    return f"set {variable} to this folder"


def _keys(
    lookup: Lookup, others: dict[str, Any], tokens: str, tuned: dict[int, Any]
) -> tuple[dict[int, Any], list[str]]:
    """The tuned counts, and more wherever the nearest of those would be slow, wrong or invalid.

    A new key draws counts away from its neighbours, so it looks again until none is added.
    """
    keyed, last = dict(tuned), max(tuned)
    counts = [*range(1, min(last, _EVERY_COUNT) + 1)]
    while counts and counts[-1] < last:
        counts.append(min(counts[-1] * 129 // 128, last))
    good = {n: _acceptable(lookup, others | {tokens: n}) for n in counts if n not in tuned}
    count = 0
    while count < len(keyed) < _MOST_KEYS:
        count, keys = len(keyed), sorted(keyed)
        for each, choices in good.items():
            at = bisect.bisect_left(keys, each)
            nearest = min(keys[max(at - 1, 0) : at + 1], key=lambda key: abs(key - each))
            if choices and keyed[nearest] not in choices and len(keyed) < _MOST_KEYS:
                keyed[each] = choices[0]
                keys.insert(at, each)
    notes = [f"counts of tokens other than the {len(tuned)} that were tuned have not been checked"]
    if unsafe := [each for each, choices in good.items() if not choices]:
        notes.append(f"no configuration is safe for {len(unsafe)} counts, such as {unsafe[0]}")
    if len(keyed) >= _MOST_KEYS:
        notes.append(f"{_MOST_KEYS} keys were too few to keep every count to the constraints")
    return keyed, notes


def _acceptable(lookup: Lookup, problem: dict[str, Any]) -> list[Any]:
    """The table's own choice, and then those that are as safe and nearly as fast."""
    found, first = list[Any](), None
    for faults, loss, at in [] if lookup.has_row(problem) else lookup.ranked(problem):
        if first and (faults, loss - _LOSS) > first:
            break
        if lookup.allows(problem | lookup.configurations[at]):
            found.append(lookup.configurations[at])
            first = first or (faults, loss)
    return found
