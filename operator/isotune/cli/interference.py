"""`isotune interference`."""

from collections.abc import Mapping, Sequence
from contextlib import closing

from rich.table import Table

from isotune.host import cores
from isotune.local.reservation import NoDevice
from isotune.local.subcommands import SubcommandFailed, ask, discover_for
from isotune.manifest.parsing import Manifest
from isotune.protocol.messages import Definition, Limits
from isotune.protocol.subcommands import Experiment, InterferenceResults
from isotune.results import interference
from isotune.results.interference import Level
from isotune.results.screens import plain
from isotune.results.units import counted
from isotune.runs.device_claims import claim
from isotune.runs.errors import BAD_INPUT, FAILED, CommandError
from isotune.runs.manifests import environment_of, read_manifests
from isotune.schema.model import FieldError
from isotune.schema.workloads.union import sampled_kinds
from isotune.terminal import printing


def show_interference(file: str, candidates: int, rounds: int, *, as_json: bool) -> None:
    manifests = read_manifests(file)
    for manifest in manifests:
        workload = manifest.run.spec.workload
        if why := workload.chosen.why_not_sampled:
            raise CommandError(
                f"{file}: spec.workload.{workload.kind}: interference takes a "
                f"{sampled_kinds('or')} workload, since {why}"
            )
    environments = [environment_of(manifest.run) for manifest in manifests]
    try:
        for manifest, environment in zip(manifests, environments, strict=True):
            _run_experiment(manifest, environment, candidates, rounds, as_json)
    except FieldError as error:
        raise CommandError(f"{file}: {error.field}: {error}") from None
    except NoDevice as error:
        raise CommandError(str(error), FAILED) from None
    except SubcommandFailed as error:
        raise CommandError(f"{file}: {error}", BAD_INPUT if error.bad_input else FAILED) from None


def _run_experiment(
    manifest: Manifest, environment: Mapping[str, str], candidates: int, rounds: int, as_json: bool
) -> None:
    name, spec = manifest.run.metadata.name, manifest.run.spec
    discovery = discover_for(spec, environment)
    if not discovery.devices:
        raise NoDevice(discovery.notes[0])
    definition = Definition.of(manifest.local_spec, manifest.files, discovery.devices[0].kind)
    [reservation] = claim(discovery, f"interference {name}", printing.say, size=spec.device.cores)
    allocation, device = reservation.allocation, reservation.allocation.device
    with closing(reservation.lock):
        cores.step_aside()
        printing.say(
            f"Timing {name} alone and in company on 1 {device.kind} device: {device.model}"
        )
        experiment = Experiment(
            definition=definition,
            limits=Limits.of(spec),
            allocation=allocation,
            candidates=candidates,
            rounds=rounds,
        )
        seen = ask("interference", experiment, InterferenceResults, environment, aloud=True)

    levels = interference.levels(seen)
    answer = interference.answer(levels, seen)
    if as_json:
        printing.show_json(
            {
                "name": name,
                "device": {"id": device.id, "kind": device.kind, "model": device.model},
                "rounds": rounds,
                **seen.model_dump(mode="json", exclude={"passes"}),
                "levels": [each.to_json() for each in levels],
                "answer": answer,
            }
        )
        return
    printing.say("")
    printing.show(f"{counted(len(seen.candidates), 'candidate')}, {counted(rounds, 'round')}\n")
    printing.show(_table(levels, rounds))
    notes = [f"{count} at once did not work: {why}" for count, why in seen.unfit.items()]
    for note in [*notes, *([f"The device was not quiet: {seen.busy}"] if seen.busy else [])]:
        printing.show(plain(f"\n{note}", "yellow"))
    printing.show(plain(f"\nShould I time in parallel? {answer}", "bold"))


def _table(levels: Sequence[Level], rounds: int) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column("\nAT ONCE")
    headings = ("TYPICAL\nERROR", "WORST\nERROR", "ERROR OF\nA MEDIAN", "PAIRS\nSWAPPED")
    for heading in (*headings, "WRONG\nWINNER", "\nTHROUGHPUT"):
        table.add_column(heading, justify="right")
    for level in levels:
        table.add_row(
            "1 (control)" if level.at_once == 1 else str(level.at_once),
            *(f"{each:.1%}" for each in (level.error, level.worst_error, level.error_of_median)),
            f"{level.swapped_pairs} of {level.pairs}",
            f"{level.wrong_winners} of {rounds}",
            f"{level.throughput:.2f}x",
        )
    return table
