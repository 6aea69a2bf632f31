"""TVM's errors, cut down to the line that a person needs."""

_LIMIT = 400
_SCHEDULE_VERDICT = "Error message:"


def summarize(error: BaseException) -> str:
    """TVM's messages may hold a whole module, with the reason before it or after it."""
    text = str(error).rpartition(_SCHEDULE_VERDICT)[2]
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    reason = lines[0] if lines else type(error).__name__
    return reason if len(reason) <= _LIMIT else reason[: _LIMIT - 3] + "..."
