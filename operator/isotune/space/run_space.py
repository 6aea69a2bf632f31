"""The configurations of a run that is not TVM's."""

from collections.abc import Mapping

from isotune.schema.model import FieldError
from isotune.schema.space import Space
from isotune.schema.workloads.union import Workload
from isotune.space.configurations import Configurations
from isotune.space.recordings import RecordingError, read_recording


def space_of(workload: Workload, space: Space, files: Mapping[str, str]) -> Configurations:
    """Raises `FieldError` if there are none."""
    if workload.replay:
        try:
            recording = read_recording(files[workload.replay.file.removeprefix("./")])
        except RecordingError as error:
            raise FieldError("spec.workload.replay.file", str(error)) from None
        recorded = Configurations.listed([{**row.parameters} for row in recording.rows])
        recorded.warnings = [f"{workload.replay.file}: {each}" for each in recording.warnings]
        return recorded
    configurations = Configurations(space.without_device())
    configurations.depends_on_device = configurations.space != space
    configurations.check()
    return configurations
