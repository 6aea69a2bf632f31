"""The TuningRun resource."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AwareDatetime

from isotune.schema.model import Model
from isotune.schema.spec import Spec
from isotune.schema.status import Status

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"


def _legal(name: str) -> str:
    if len(name) > 253 or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
        raise ValueError(
            "must be at most 253 lower-case letters, digits, - and ., with a letter or digit "
            "at each end"
        )
    return name


class Metadata(Model):
    name: Annotated[str, AfterValidator(_legal)]
    namespace: str | None = None
    uid: str | None = None
    generation: int | None = None
    creation_timestamp: AwareDatetime | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class TuningRun(Model):
    """A search for the fastest version of a kernel, each candidate timed alone on its device."""

    api_version: Literal["isotune.dev/v1alpha1"]
    kind: Literal["TuningRun"]
    metadata: Metadata
    spec: Spec
    """What to tune, on what, and for how long."""
    status: Status | None = None
    """How the run is going, and what it found."""
    _context: str | None = None

    @property
    def context(self) -> str | None:
        """The kubeconfig's context that it was read in, if one was named."""
        return self._context

    def read_in(self, context: str | None) -> Self:
        copied = self.model_copy()
        copied._context = context
        return copied
