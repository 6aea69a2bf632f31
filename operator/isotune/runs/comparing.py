"""Compares two runs: by their stored numbers, or by timing their winners again on this machine."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from isotune.host import cores
from isotune.local.reservation import NoDevice
from isotune.local.subcommands import SubcommandFailed, ask, discover_for
from isotune.protocol.messages import Limits
from isotune.protocol.subcommands import Retimed, Retiming, Winner
from isotune.results import comparison, table_comparison
from isotune.results.comparison import Comparison, Incomparable
from isotune.results.screens import title
from isotune.results.table_comparison import TableComparison
from isotune.runs.device_claims import claim
from isotune.runs.errors import BAD_INPUT, FAILED, CommandError
from isotune.runs.manifests import variables_of
from isotune.runs.sources import Results, row_candidates, table_of, winner_of
from isotune.schema.run import TuningRun
from isotune.schema.table import TableRow
from isotune.schema.trial import Candidate


def comparison_of(
    sources: Sequence[Results],
    runs: Sequence[TuningRun],
    limit: float | None,
    say: Callable[[str], None],
    *,
    retime: bool,
) -> Comparison | TableComparison:
    try:
        if any(each.spec.workload.chosen.finds_problems() for each in runs):
            return comparison.compare(*(_as_one_timing(each, retime) for each in runs))
        if any(each.spec.has_problems for each in runs):
            return _of_tables(sources, runs, limit, say, retime=retime)
        if not retime:
            return comparison.compare(*runs)
        comparison.require_comparable(*runs)
        _require_programs(runs)
        a, b = map(winner_of, sources, runs)
        now, model = _retimed(sources, runs, [(a, b)], limit, say)
        return comparison.compare_retimed(runs[0], runs[1], now, model)
    except Incomparable as error:
        raise CommandError(str(error)) from None
    except NoDevice as error:
        raise CommandError(f"--retime: {error}", FAILED) from None
    except SubcommandFailed as error:
        raise CommandError(str(error), BAD_INPUT if error.bad_input else FAILED) from None


def comparison_json(
    found: Comparison | TableComparison, runs: Sequence[TuningRun], limit: float | None
) -> dict[str, Any]:
    data = found.model_dump(mode="json")
    for side, run in zip("ab", runs, strict=True):
        data[side] = {"name": title(run, numbered=True), **data.get(side, {})}
    return data | {"gate": None if limit is None else found.gate(limit)}


def _as_one_timing(run: TuningRun, retime: bool) -> TuningRun:
    if retime:
        raise Incomparable("--retime: it can't time whole models; leave it out")
    if not (model := run.status and run.status.model):
        raise Incomparable(
            f"{title(run)} has no whole model's latency; give two runs that have one"
        )
    numbers = model.model_dump(include={"value", "low", "high"})
    return table_comparison.as_best(
        run, TableRow(problem={}, weight=1, parameters={}, trial=0, **numbers)
    )


def _of_tables(
    sources: Sequence[Results],
    runs: Sequence[TuningRun],
    limit: float | None,
    say: Callable[[str], None],
    *,
    retime: bool,
) -> TableComparison:
    if not all(each.spec.has_problems for each in runs):
        raise Incomparable(
            "only one of A and B has spec.problems; compare two tables, or two bests"
        )
    tables = [*map(table_of, sources, runs)]
    pairs = table_comparison.pairs(*tables)
    alone = [[*map(table_comparison.as_best, runs, pair)] for pair in pairs]
    found = [comparison.compare(*each) for each in alone]
    if retime:
        _require_programs(runs)
        a, b = ({e.number: e for e in each} for each in map(row_candidates, sources, runs, tables))
        chosen = [(a[one.trial or 0], b[other.trial or 0]) for one, other in pairs]
        now, model = _retimed(sources, runs, chosen, limit, say)
        timed = zip(alone, [now, *now.more], strict=True)
        found = [
            comparison.compare_retimed(one, other, each, model) for (one, other), each in timed
        ]
    return table_comparison.judged(tables[0], tables[1], found)


def _retimed(
    sources: Sequence[Results],
    runs: Sequence[TuningRun],
    pairs: Sequence[tuple[Candidate, Candidate]],
    limit: float | None,
    say: Callable[[str], None],
) -> tuple[Retimed, str]:
    """With the device's model."""
    second = runs[1]
    a, b = map(_winner, sources, runs, pairs[0])
    for field in ("kind", "cores"):
        if len(set(values := [getattr(each.definition, field) for each in (a, b)])) > 1:
            raise Incomparable(
                f"--retime: device.{field} was {values[0]} in A, and {values[1]} in B, so one "
                "device can't time both; tune them on the same"
            )
    wanted = second.spec.device.model_copy(
        update={"kind": b.definition.kind, "model": b.definition.model or a.definition.model}
    )
    spec = second.spec.model_copy(update={"device": wanted})
    if not (discovery := discover_for(spec, os.environ | b.variables)).devices:
        raise NoDevice(discovery.notes[0])
    [reservation] = claim(discovery, f"compare {second.metadata.name}", say, size=wanted.cores)
    allocation, device = reservation.allocation, reservation.allocation.device
    with closing(reservation.lock):
        cores.step_aside()
        say(f"Timing both winners by turns on 1 {device.kind} device: {device.model}")
        request = Retiming(a=a, b=b, allocation=allocation, limit=limit, more=[*pairs[1:]])
        now = ask("retime", request, Retimed, os.environ, aloud=True)
    return now, device.model


def _require_programs(runs: Sequence[TuningRun]) -> None:
    for which, run in zip("AB", runs, strict=True):
        if run.spec.workload.chosen.is_recorded:
            raise Incomparable(
                f"--retime: {which}, {run.metadata.name}, replays a recording, so it has nothing "
                "to build or time; leave out --retime"
            )


def _winner(source: Results, run: TuningRun, candidate: Candidate) -> Winner:
    return Winner(
        candidate=candidate,
        definition=source.definition(run),
        limits=Limits.of(run.spec),
        variables=variables_of(run),
        versions=run.status.versions if run.status else {},
    )
