"""Whether a candidate is as fast on inputs that are new to it as on those that it was timed on.

One that remembers its answer, or skips work whose result is already in place, is not.
"""

from dataclasses import dataclass

TRIES = 6
"""Noise slows one call in a pair now and then. It does not slow the same one of every pair."""
_RATIO, _SLACK = 1.5, 2e-6
# A CPU learns the branches of a short call that keeps getting the same inputs.
_LEARNT_RATIO, _MOST_LEARNT = 5, 1e-4


@dataclass(frozen=True)
class NewInputs:
    """In seconds for one call."""

    new: float
    repeated: float
    """On the same contents once more, or `usual` if that settles it."""
    usual: float
    """The fastest of its samples."""

    def is_as_fast(self, on_host: bool) -> bool:
        learnt = min(_LEARNT_RATIO * self.usual, _MOST_LEARNT) if on_host else 0.0
        return self.new <= _RATIO * self.repeated + learnt + _SLACK

    def message(self) -> str:
        return (
            f"it is fast only on inputs that it has seen: a call takes {self.new:.3g} s on new "
            f"contents and {self.repeated:.3g} s on the same again. If it may keep what it makes "
            "from one input, such as packed weights, give that input the same contents for every "
            "seed"
        )
