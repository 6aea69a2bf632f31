"""Copies a run's definition, ConfigMaps included, into the ledger, once."""

import math
from collections.abc import Iterable

from pydantic_core import to_json

from isotune.controller import outage
from isotune.controller.api_server import ApiServer, Object
from isotune.controller.objects import RunObject
from isotune.ledger import runs
from isotune.ledger.database import Ledger
from isotune.ledger.summary import Summary, summarize
from isotune.protocol.messages import Definition
from isotune.schema.files import TooLarge, config_map_files, gather
from isotune.schema.model import FieldError
from isotune.schema.reasons import Cause, Reason
from isotune.schema.registry import USUAL_DEVICE
from isotune.schema.run import TuningRun

# The operator holds several copies at once. Real recordings that fill a ConfigMap unzip to 5 MiB.
_LARGEST_FILES = 8 * 2**20
_TOO_LARGE = (
    f"in a cluster a run's files may take {_LARGEST_FILES >> 20} MiB, unzipped and encoded as "
    "JSON; put large data on a volume (runner.volumes) or in the runner's image"
)


class ConfigMapMissing(Exception):
    """Its message is the ConfigMap's name."""


class NotInLedger(Exception):
    """The run has had trials, so admitting it would start it again and wipe its status."""


async def admit(
    api: ApiServer, ledger: Ledger, run: TuningRun, begun: bool = False, most: float = math.inf
) -> Summary:
    """Returns the summary for this generation of the spec. Raises `FieldError` for a mistake.

    `most` is its namespace's quota, in bytes.
    """
    uid = run.metadata.uid or ""
    summary = await ledger.call(summarize, uid)
    if summary is None and begun:
        raise NotInLedger
    if summary is None:
        await ledger.call(runs.create, run, await _definition(api, run), most)
    elif summary.generation < (run.metadata.generation or 0):
        await ledger.call(runs.revise, run)
    else:
        return summary
    return await admit(api, ledger, run)


def refusal(run: RunObject) -> Cause | None:
    """Why this generation was not admitted. Only its status remembers that."""
    failed = run.status.condition("Failed") if run.status and not run.status.results else None
    current = failed and failed.observed_generation == run.generation
    if failed and current and failed.reason == Reason.InvalidSpec.name:
        return Cause(reason=failed.reason, message=failed.message)
    return None


def is_on_its_way(name: str, heir: RunObject, known: Iterable[RunObject]) -> bool:
    """Whether another run of this name is yet to be admitted, as when one file holds both."""
    return any(
        outage.is_open(run) and not (run.deleting or (run.status and run.status.results))
        for run in known
        if (run.namespace, run.name) == (heir.namespace, name) and run.uid != heir.uid
    )


async def _definition(api: ApiServer, run: TuningRun) -> Definition:
    sources, room = [], _LARGEST_FILES - len(to_json(run.spec.files))
    for index, source in enumerate(run.spec.files_from):
        assert source.config_map_ref, "the CRD refuses `path`"
        name = source.config_map_ref.name
        found = await api.find(f"/api/v1/namespaces/{run.metadata.namespace}/configmaps/{name}")
        if found is None:
            raise ConfigMapMissing(name)
        files, room = _within(room, f"spec.filesFrom[{index}]", found)
        sources.append(files)
    kind = USUAL_DEVICE if run.spec.device_kind == "auto" else run.spec.device_kind
    return Definition.of(run.spec, gather(run.spec.files, sources), kind)


def _within(room: int, field: str, config_map: Object) -> tuple[dict[str, str], int]:
    """Its files, and the room left. They are stored and sent as JSON, where a NUL takes 6 bytes."""
    try:
        files = config_map_files(field, config_map, room)
    except TooLarge:
        raise FieldError(field, _TOO_LARGE) from None
    if (left := room - len(to_json(files))) < 0:
        raise FieldError(field, _TOO_LARGE)
    return files, left
