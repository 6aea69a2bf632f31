"""Fills in the template. All text is escaped; only our own SVG is markup."""

from collections.abc import Iterable
from datetime import UTC

import jinja2
from markupsafe import Markup

from isotune.report import finalists, formatting, importance, trust
from isotune.report.convergence import convergence
from isotune.report.digest import Digest
from isotune.report.redaction import Redactor
from isotune.report.rerun_manifest import recipe
from isotune.report.scale import Scale
from isotune.report.table import Timings, speedups
from isotune.report.timeline import timeline
from isotune.results import whole_model
from isotune.results.screens import pairing_note, title
from isotune.schema.run import TuningRun
from isotune.schema.status import Status
from isotune.schema.table import Table
from isotune.schema.trial import Trial

_MOST_DETAILED = 6


def page(run: TuningRun, trials: Iterable[Trial], table: Table | None = None) -> str:
    status, censor = run.status or Status(), Redactor(run)
    is_model = run.spec.workload.chosen.finds_problems()
    timings = Timings(table, run.spec.objective.goal) if table and not is_model else None
    digest = Digest(run, timings.noting(trials) if timings else trials, censor)
    winning = finalists.parameters_of(status.best, digest, censor) if status.best else None
    rows = finalists.rows(status, digest, censor)
    effects = [] if table else importance.effects(digest.sample, winning)
    detailed = effects[:_MOST_DETAILED]
    quartiles = [value for each in detailed for level in each.levels for value in level.quartiles]
    return _template(censor).render(
        title=title(run),
        run=run,
        spec=run.spec,
        status=status,
        digest=digest,
        units=formatting.Units.of(run.spec),
        winning=winning,
        points=trust.points(run, digest),
        convergence=None if table else convergence(run, digest),
        speedups=speedups(table) if table and timings else None,
        heat_map=timings.heat_map() if timings else None,
        subgraphs=whole_model.subgraphs(table) if table and is_model else None,
        latencies=whole_model.latencies(status),
        rows=rows,
        rows_scale=finalists.scale_of(rows) if rows else None,
        pairing_note=pairing_note(status.finalists),
        effects=effects,
        detailed=detailed,
        levels_scale=Scale.around(quartiles) if quartiles else None,
        fewest=importance.FEWEST_TRIALS,
        timeline=timeline(status, digest),
        recipe=recipe(run, censor),
    )


def _template(censor: Redactor) -> jinja2.Template:
    def cleaned(value: object) -> object:
        return value if isinstance(value, Markup) else formatting.printable(censor(str(value)))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("isotune.report"),
        autoescape=True,
        finalize=cleaned,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "choices": formatting.choices,
        "duration": formatting.duration,
        "many": formatting.many,
        "commas": "{:,}".format,
        "percent": lambda share: f"{share:.0%}",
        "css": lambda share: f"{share:.2%}",
        "moment": lambda moment: f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC",
    }
    return environment.get_template("page.html")
