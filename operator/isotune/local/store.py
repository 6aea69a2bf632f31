"""Local state: one ledger for all runs, and a lock for each name that is running."""

import contextlib
import fcntl
import hashlib
import os
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from sqlalchemy import URL

from isotune.ledger import growth, provenance, runners, runs
from isotune.ledger.database import Ledger, StorageError, Transaction
from isotune.ledger.summary import Summary, summarize
from isotune.local import changes
from isotune.protocol.messages import Definition
from isotune.protocol.provenance import Provenance, listed
from isotune.results.status import Placement, status_of
from isotune.schema.names import REVISION_ANNOTATION
from isotune.schema.reasons import Reason
from isotune.schema.run import TuningRun
from isotune.schema.trial import Device

Trace = Callable[[Definition, Device | None], Provenance]
"""Gives what would make a definition's numbers now, on a device like the one that it has had."""


class Busy(Exception):
    pass


@dataclass(frozen=True)
class Revision:
    uid: str
    name: str
    number: int

    @property
    def title(self) -> str:
        return self.name if self.number == 1 else f"{self.name}@{self.number}"


def default_folder() -> Path:
    if given := os.environ.get("ISOTUNE_HOME"):
        return Path(given).expanduser().absolute()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "isotune")


class LocalStore:
    def __init__(self, folder: Path) -> None:
        self._locks = folder / "locks"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._locks.mkdir(exist_ok=True)
            # SQLite does not wait its turn when it first changes a file's journal mode.
            with (self._locks / "opening").open("a") as opening:
                fcntl.flock(opening, fcntl.LOCK_EX)
                self.ledger = Ledger(URL.create("sqlite", database=str(folder / "ledger.db")))
        except OSError as error:
            raise StorageError(
                f"can't keep runs in {folder}: {error.strerror}; set ISOTUNE_HOME to another folder"
            ) from None

    def close(self) -> None:
        self.ledger.close()

    def revisions(self) -> list[Revision]:
        """Oldest first."""
        return self.ledger.do(_revisions)

    def describe(self, revision: Revision) -> TuningRun:
        """The run, with its status."""
        run, summary = self.ledger.do(runs.resource, revision.uid), self.summary(revision)
        latest = [each for each in self.revisions() if each.name == revision.name][-1]
        if revision == latest and self._is_held(revision.name):
            placement = Placement(len(summary.leased))
        else:
            placement = Placement(0, Reason.Interrupted())
        status = status_of(summary, placement, None, summary.updated_at)
        annotations = (run.metadata.annotations or {}) | {REVISION_ANNOTATION: str(revision.number)}
        metadata = run.metadata.model_copy(update={"annotations": annotations})
        return run.model_copy(update={"metadata": metadata, "status": status})

    def summary(self, revision: Revision) -> Summary:
        summary = self.ledger.do(summarize, revision.uid)
        assert summary
        return summary

    @contextlib.contextmanager
    def hold(
        self,
        run: TuningRun,
        definition: Definition,
        trace: Trace,
        say: Callable[[str], None],
        *,
        fresh: bool,
    ) -> Iterator[Revision]:
        """Resumes the latest revision of this name if it measures the same, or starts the next."""
        with self._lock_file(run.metadata.name) as lock:
            # A reader takes the lock for an instant, to see whether anyone else has it.
            for _ in range(10):
                if _take(lock, fcntl.LOCK_EX):
                    break
                time.sleep(0.05)
            else:
                raise Busy(f"{run.metadata.name} is already running here; wait, or rename this one")
            earlier = [each for each in self.revisions() if each.name == run.metadata.name]
            resumes = bool(earlier) and not fresh
            changed = self._resume(earlier[-1], run, definition, trace, say) if resumes else []
            if resumes and not changed:
                yield earlier[-1]
            else:
                revision = self.ledger.do(_create, run, definition, len(earlier) + 1)
                if changed:
                    say(f"{revision.title} is a new revision, because {listed(changed)}.")
                yield revision

    def _resume(
        self,
        latest: Revision,
        run: TuningRun,
        definition: Definition,
        trace: Trace,
        say: Callable[[str], None],
    ) -> list[str]:
        """Or else returns what has changed, and leaves the revision as it is."""
        do, uid = self.ledger.do, latest.uid
        before, stored = do(runs.resource, uid).spec, do(runs.definition, uid)
        device = next(iter(self.summary(latest).devices), None)
        changed = changes.in_definition(before, run.spec, stored, definition)
        # As JSON, where true is not 1.
        grows = before.space.model_dump_json() != run.spec.space.model_dump_json()
        if grows:
            taken = do(growth.taken, uid)
            space = (definition.on(device) if device else definition).space
            changed += changes.in_space(before.space, space, taken)
        if changed:
            return changed
        if grows:
            stored = definition.model_copy(
                update={"space": changes.with_default(definition.space, taken)}
            )
        then = do(provenance.read, uid)
        now = trace(stored, device) if then or device else None
        if then and now and (changed := (now.within(then) if grows else now).changes_since(then)):
            return changed
        do(_reopen, uid, run, stored if grows else None, now if grows or not then else None)
        if now and not then:
            say(
                f"{latest.title} was stored without a record of its tools and outside files, and "
                "has one from now on. If any of them has changed already, add --fresh."
            )
        if grows:
            kept = ", and its default" * (stored.space != definition.space)
            say(f"{latest.title} keeps its trials{kept}, which the new spec.space holds too.")
        return []

    def _is_held(self, name: str) -> bool:
        with self._lock_file(name) as lock:
            return not _take(lock, fcntl.LOCK_SH)

    def _lock_file(self, name: str) -> IO[str]:
        return self._lock_path(name).open("a")

    def _lock_path(self, name: str) -> Path:
        return self._locks / hashlib.sha256(name.encode()).hexdigest()[:32]


def _take(lock: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _revisions(db: Transaction) -> list[Revision]:
    counts: dict[str, int] = {}
    found = []
    for entry in runs.entries(db):
        counts[entry.name] = counts.get(entry.name, 0) + 1
        found.append(Revision(entry.uid, entry.name, counts[entry.name]))
    return found


def _reopen(
    db: Transaction, uid: str, run: TuningRun, grown: Definition | None, now: Provenance | None
) -> None:
    runners.release(db, uid)
    if grown:
        growth.redefine(db, uid, grown)
    if now:
        provenance.write(db, uid, now)
    stored = runs.resource(db, uid)
    if grown or stored.spec != run.spec or runs.get(db, uid).failure:
        generation = (stored.metadata.generation or 0) + 1
        metadata = stored.metadata.model_copy(update={"generation": generation})
        runs.revise(db, run.model_copy(update={"metadata": metadata}))


def _create(db: Transaction, run: TuningRun, definition: Definition, number: int) -> Revision:
    uid, created = str(uuid.uuid4()), datetime.fromtimestamp(int(db.now), UTC)
    made = {"uid": uid, "generation": 1, "creation_timestamp": created, "namespace": None}
    runs.create(
        db, run.model_copy(update={"metadata": run.metadata.model_copy(update=made)}), definition
    )
    return Revision(uid, run.metadata.name, number)
