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
from isotune.results import comparison
from isotune.results.comparison import Comparison, Incomparable
from isotune.results.screens import title
from isotune.runs.device_claims import claim
from isotune.runs.errors import BAD_INPUT, FAILED, CommandError
from isotune.runs.manifests import variables_of
from isotune.runs.sources import Results, winner_of
from isotune.schema.run import TuningRun


def comparison_of(
    sources: Sequence[Results],
    runs: Sequence[TuningRun],
    limit: float | None,
    say: Callable[[str], None],
    *,
    retime: bool,
) -> Comparison:
    try:
        return _retimed(sources, runs, limit, say) if retime else comparison.compare(*runs)
    except Incomparable as error:
        raise CommandError(str(error)) from None
    except NoDevice as error:
        raise CommandError(f"--retime: {error}", FAILED) from None
    except SubcommandFailed as error:
        raise CommandError(str(error), BAD_INPUT if error.bad_input else FAILED) from None


def comparison_json(
    found: Comparison, runs: Sequence[TuningRun], limit: float | None
) -> dict[str, Any]:
    data = found.model_dump(mode="json")
    for side, run in zip("ab", runs, strict=True):
        data[side] = {"name": title(run, numbered=True), **data[side]}
    return data | {"gate": None if limit is None else found.gate(limit)}


def _retimed(
    sources: Sequence[Results],
    runs: Sequence[TuningRun],
    limit: float | None,
    say: Callable[[str], None],
) -> Comparison:
    first, second = runs
    comparison.require_comparable(first, second)
    a, b = map(_winner, "AB", sources, runs)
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
        request = Retiming(a=a, b=b, allocation=allocation, limit=limit)
        now = ask("retime", request, Retimed, os.environ, aloud=True)
    return comparison.compare_retimed(first, second, now, device.model)


def _winner(which: str, source: Results, run: TuningRun) -> Winner:
    if run.spec.workload.chosen.is_recorded:
        raise Incomparable(
            f"--retime: {which}, {run.metadata.name}, replays a recording, so it has nothing to "
            "build or time; leave out --retime"
        )
    return Winner(
        candidate=winner_of(source, run),
        definition=source.definition(run),
        limits=Limits.of(run.spec),
        variables=variables_of(run),
        versions=run.status.versions if run.status else {},
    )
