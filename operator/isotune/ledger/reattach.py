"""Gives restored trials to TuningRuns that have been created again, and so have new UIDs."""

from collections.abc import Collection

from sqlalchemy import func, select

from isotune.ledger import quota, runners, runs, tables
from isotune.ledger.database import Transaction
from isotune.schema.model import fixed_values
from isotune.schema.run import TuningRun


def reattach(db: Transaction, run: TuningRun, live: Collection[str]) -> str | None:
    """Says what became of it, unless the ledger has no earlier run of its name.

    `live` has the UIDs of the TuningRuns that exist.
    """
    uid, table = run.metadata.uid or "", tables.runs
    named = select(table).filter_by(namespace=run.metadata.namespace or "", name=run.metadata.name)
    found = db.sql.execute(named.order_by(table.c.created_at.desc())).all()
    if not (earlier := next((each for each in found if each.uid not in live), None)):
        return None
    if (own := runs.find(db, uid)) and own.trial_count:
        return "left alone, since it has trials of its own"
    before = runs.resource(db, earlier.uid).spec
    ours, theirs = fixed_values(run.spec), fixed_values(before)
    if changed := sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key)):
        return f"left alone, since spec.{changed[0]} differs from that of the stored run"

    quota.delete_run(db, uid)
    # With an older generation, the operator takes up the new spec's limits at its next pass.
    generation = (run.metadata.generation or 1) - (before != run.spec)
    moved = {"uid": uid, "generation": generation, "deleted_at": None}
    db.sql.execute(table.insert().values(earlier._asdict() | moved))
    for child in tables.metadata.sorted_tables:
        if "run" in child.c:
            db.sql.execute(child.update().where(child.c.run == earlier.uid).values(run=uid))
    # Its bytes have moved with it.
    db.sql.execute(table.delete().where(table.c.uid == earlier.uid))

    manifests, stored = tables.manifests, runs.stored(run.model_copy(update={"spec": before}))
    db.sql.execute(manifests.update().where(manifests.c.run == uid).values(resource=stored))
    heirs = manifests.update().where(manifests.c.warm_start.contains(earlier.uid))
    db.sql.execute(heirs.values(warm_start=func.replace(manifests.c.warm_start, earlier.uid, uid)))
    runners.release(db, uid)
    return f"reattached, with a trial count of {earlier.trial_count:,}"
