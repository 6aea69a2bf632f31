"""What made a run's numbers. Its first runner fixes that, and later ones must agree."""

from sqlalchemy import select

from isotune.ledger.database import Transaction
from isotune.ledger.tables import manifests, runs
from isotune.protocol.provenance import Provenance


def read(db: Transaction, run: str) -> Provenance | None:
    """None until a runner has told it, which one of release a43e74e never does."""
    text = db.sql.scalar(select(manifests.c.provenance).where(manifests.c.run == run))
    return Provenance.model_validate_json(text) if text else None


def write(db: Transaction, run: str, provenance: Provenance) -> None:
    text = provenance.model_dump_json()
    db.sql.execute(manifests.update().where(manifests.c.run == run).values(provenance=text))


def keep_image(db: Transaction, run: str, image: str) -> None:
    # Not `runs.update`: a finished run's `updated_at` is when it ended.
    db.sql.execute(runs.update().where(runs.c.uid == run).values(image=image))
