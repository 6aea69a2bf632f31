"""A run keeps the chart's image with which it began, so that an upgrade can't mix its numbers."""

from collections.abc import Sequence
from dataclasses import replace

from isotune.controller.objects import Job
from isotune.controller.settings import Settings
from isotune.ledger.summary import Summary
from isotune.schema.spec import Spec


def to_keep(spec: Spec, summary: Summary, jobs: Sequence[Job]) -> str | None:
    """Only once a runner has worked: until then, the chart's new image may be what is lacking."""
    if summary.image or spec.runner.image or not (summary.devices and jobs):
        return None
    return max(jobs, key=lambda job: job.order).image


def settings_for(summary: Summary, settings: Settings) -> Settings:
    if not summary.image:
        return settings
    defaults = settings.runner_defaults.model_copy(update={"image": summary.image})
    return replace(settings, runner_defaults=defaults)
