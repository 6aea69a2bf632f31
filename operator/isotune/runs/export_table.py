"""Writes a folder from a run's table: for programs, or for Triton, vLLM or SGLang."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from isotune.formats import table_h, table_json, table_py, triton_py
from isotune.formats.serving_stacks import Stack, Unfit, stack_files
from isotune.formats.winner import as_text
from isotune.results.screens import title
from isotune.runs.errors import FAILED, CommandError
from isotune.runs.sources import Results, table_of
from isotune.schema.expressions import ExpressionError
from isotune.schema.run import TuningRun


def described(source: Results, run: TuningRun) -> dict[str, Any]:
    """As in `table.json`."""
    assert run.status
    definition, devices = source.definition(run), run.status.devices
    definition = definition.on(devices[-1]) if devices else definition
    table = source.table(run)
    return table_json.description(title(run), run.status, definition, table, source.trials(run))


def look_up(source: Results, run: TuningRun, problem: Mapping[str, Any]) -> dict[str, Any]:
    if not (run.status and run.status.table) or run.spec.workload.chosen.own_strategy:
        raise CommandError(f"{title(run)} has no table of configurations; give it spec.problems")
    try:
        return table_json.lookup_of(described(source, run)).find(problem)
    except (LookupError, TypeError) as error:
        raise CommandError(str(error)) from None


def write_table(source: Results, run: TuningRun, folder: Path) -> list[str]:
    """Returns notes."""
    table, notes = described(source, run), ["sizes that were not tuned have not been checked"]
    texts = {"table.json": f"{as_text(table)}\n", "table.py": table_py.source(table)}
    try:
        texts["table.h"] = table_h.header(table, table_h.prefix_of(run.metadata.name))
    except ExpressionError as error:
        notes.append(f"there is no table.h, as a constraint has no form in C: {error}")
    _write(texts, folder)
    return notes


def triton_module(source: Results, run: TuningRun) -> tuple[str, str]:
    """Its name and its source."""
    if not run.spec.workload.chosen.finds_space():
        raise CommandError(
            f"--format: triton is for a run with workload.python.triton, and {title(run)} has none"
        )
    if run.spec.has_problems:
        table = described(source, run)
    else:
        table = table_of(source, run).public_json() | {"constraints": []}
    if not any(row["parameters"] for row in table["rows"]):
        raise CommandError(f"no configuration of {title(run)} has worked", FAILED)
    try:
        return triton_py.module(table, source.trials(run))
    except Unfit as error:
        raise CommandError(f"--format triton: {error}") from None


def write_for_triton(source: Results, run: TuningRun, folder: Path) -> list[str]:
    name, text = triton_module(source, run)
    _write({f"{name}.py": text}, folder)
    return [f"import {name} in your program, and call {name}.install(KERNEL) once"]


def write_for_stack(
    source: Results, run: TuningRun, stack: Stack, settings: Mapping[str, str], folder: Path
) -> list[str]:
    try:
        files = stack_files(stack, described(source, run), settings)
    except Unfit as error:
        raise CommandError(f"--format {stack}: {error}") from None
    _write(files.texts, folder)
    return files.notes


def _write(texts: Mapping[str, str], folder: Path) -> None:
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
