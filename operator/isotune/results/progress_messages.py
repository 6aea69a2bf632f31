"""What a local run's progress says between trials."""

from sqlalchemy import bindparam, select

from isotune.ledger import runs
from isotune.ledger.database import Transaction
from isotune.ledger.tables import runners
from isotune.protocol.messages import Stage
from isotune.schema.reasons import Reason

_BUSY = select(runners).where(runners.c.run == bindparam("of"), runners.c.busy.is_not(None))


def state_of(db: Transaction, run: str) -> list[str]:
    lines = [Reason.InFinals().message] * (runs.stage(db, run) is Stage.FINALS)
    for runner in db.sql.execute(_BUSY, {"of": run}):
        if runner.gave_up:
            lines.append(f"A runner gave up waiting for quiet. {runner.busy}")
        elif runner.leased_until is not None:
            lines.append(Reason.WaitingForQuiet(runner.busy).message)
    return lines


class ProgressMessages:
    def __init__(self) -> None:
        self._said: list[str] = []

    def of(self, state: list[str]) -> list[str]:
        """The lines that the last state did not have."""
        said, self._said = self._said, state
        return [line for line in state if line not in said]
