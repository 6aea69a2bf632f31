"""`runner.volumes` and `volumeMounts`: those of a pod, less all that reach the host or a token."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from isotune.schema.model import Input, cel, with_rules

_SOURCES = ("configMap", "secret", "emptyDir", "persistentVolumeClaim")
_ONE = f"give exactly one of {', '.join(_SOURCES)}"
_PRESENT = ", ".join(f"has(self.{source})" for source in _SOURCES)

_OUR_NAMES = "^isotune-"
_NAME_ADVICE = "names that start with isotune- are taken; choose another"
# Tokens are mounted under /var/run, and NVIDIA's runtime can read a mount there as a GPU's name.
_BARRED_PATHS = r"^[^/]|^/$|//|/[.][.]?(/|$)|^(/var)?/run(/|$)"
_PATH_ADVICE = "must be an absolute path with no . or .., and not in /run or /var/run"


def _not_our_name(name: str) -> str:
    if re.search(_OUR_NAMES, name):
        raise ValueError(_NAME_ADVICE)
    return name


def _allowed_path(path: str) -> str:
    if re.search(_BARRED_PATHS, path):
        raise ValueError(_PATH_ADVICE)
    return path


_Name = Annotated[
    str,
    Field(max_length=63, pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"),
    AfterValidator(_not_our_name),
]
_NAME_RULE = cel(f"!self.name.matches('{_OUR_NAMES}')", _NAME_ADVICE, "name")
_Path = Annotated[str, Field(min_length=1, max_length=1024)]


class Volume(Input):
    """A volume, as in a pod. Give one of its four sources."""

    model_config = with_rules(_NAME_RULE, cel(f"[{_PRESENT}].exists_one(given, given)", _ONE))

    name: _Name
    """What `volumeMounts` calls it: lower-case letters, digits and hyphens."""
    config_map: dict[str, JsonValue] | None = None
    """A ConfigMap. Unlike one in `filesFrom`, it is not copied, so an edit reaches the runners."""
    secret: dict[str, JsonValue] | None = None
    """A Secret in the run's namespace."""
    empty_dir: dict[str, JsonValue] | None = None
    """A folder that lasts as long as the pod."""
    persistent_volume_claim: dict[str, JsonValue] | None = None
    """A claim in the run's namespace. Every runner mounts it."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if len(self.to_json().keys() & _SOURCES) != 1:
            raise ValueError(_ONE)
        return self


class VolumeMount(Input):
    """Where a runner sees a volume."""

    model_config = with_rules(
        _NAME_RULE, cel(f"!self.mountPath.matches('{_BARRED_PATHS}')", _PATH_ADVICE, "mountPath")
    )

    name: _Name
    """One of `volumes`."""
    mount_path: Annotated[_Path, AfterValidator(_allowed_path)]
    """An absolute path. A mount at `/tmp` replaces the runner's own scratch folder."""
    sub_path: _Path | None = None
    """Mount only this path within the volume."""
    read_only: bool | None = None
    """Whether writing is refused."""
