"""Where runners' time has gone."""

from pydantic import NonNegativeFloat

from isotune.schema.model import Model


class TimeSpent(Model):
    """Seconds on the clock. Searching, building and timing overlap, so they don't add up."""

    total: NonNegativeFloat = 0
    """Holding a device, from the runner's start."""
    starting: NonNegativeFloat = 0
    """Loading the workload, making its inputs and opening the device."""
    searching: NonNegativeFloat = 0
    """Choosing candidates."""
    building: NonNegativeFloat = 0
    """With at least one build under way."""
    compiling: NonNegativeFloat = 0
    """The seconds of all builds added up, in runners and in builder pods."""
    timing: NonNegativeFloat = 0
    """With a candidate on the device, the finals included."""
    starved: NonNegativeFloat = 0
    """With the device idle while a build or the search was under way."""
