"""What `python -m isotune.ledger export UID` runs: a `json` export from the ledger alone."""

import json
from typing import TextIO

from isotune.ledger import problems, runs, trials
from isotune.ledger.database import Ledger, StorageError
from isotune.ledger.summary import summarize
from isotune.results.status import Placement, status_of
from isotune.schema.reasons import Reason


def export(ledger: Ledger, uid: str, out: TextIO) -> None:
    summary = ledger.do(summarize, uid)
    if summary is None:
        raise StorageError(f"no run has the UID {uid}; see python -m isotune.ledger list")
    run = ledger.do(runs.resource, uid)
    if ledger.do(runs.get, uid).deleted_at is not None:
        placement = Placement(0, Reason.Deleted())
    elif run.spec.suspend:
        placement = Placement(0, Reason.Suspended())
    else:
        placement = Placement(len(summary.leased))
    status = status_of(summary, placement, None, summary.updated_at)
    heading = run.model_copy(update={"status": status}).to_json()
    if status.best and not run.spec.workload.chosen.is_recorded:
        heading["definition"] = ledger.do(runs.definition, uid).to_json()
        heading["winner"] = ledger.do(trials.candidate_of, uid, status.best.trial).to_json()
    if status.table:
        heading["table"] = (table := ledger.do(problems.table, uid)).to_json()
        if not run.spec.workload.chosen.is_recorded:
            heading["definition"] = ledger.do(runs.definition, uid).to_json()
            winners = (ledger.do(trials.candidate_of, uid, e.trial) for e in table.rows if e.trial)
            heading["winners"] = [each.to_json() for each in winners]
    head = json.dumps(heading)
    # A trial at a time, since this shares the operator's memory limit.
    out.write(f'{head[:-1]}, "trials": [')
    for place, trial in enumerate(trials.read(ledger, uid)):
        out.write(", " * bool(place) + json.dumps(trial.model_dump(mode="json")))
    out.write("]}\n")
