"""Tells time lost to a stranger from time that our own threads cost each other."""

from dataclasses import dataclass

from isotune_runner.devices.cpu.telemetry import CpuUsage

# More CPU time than this share in threads that have ended, and the waits seen are not all.
_MOSTLY_SEEN = 0.1


@dataclass(frozen=True)
class Loss:
    """Bounds on the seconds for which a stranger held us up. With one thread they are equal."""

    least: float
    most: float
    unused: float
    """The cores' time in which we did not run, for whatever reason."""


def loss(
    before: CpuUsage, after: CpuUsage, seconds: float, cores: int, excused: float = 0.0
) -> Loss:
    """`excused` is CPU time of other work of ours on the same cores."""
    threads = []
    for thread, (ran, waited) in after.threads.items():
        ran_before, waited_before = before.threads.get(thread, (0.0, 0.0))
        threads.append((ran - ran_before, waited - waited_before))
    total = max(0.0, after.ran - before.ran)
    runs = sorted((ran for ran, _ in threads), reverse=True)
    ended = max(0.0, total - sum(runs))
    unused = max(0.0, cores * seconds - total - excused)
    has_ended = ended > _MOSTLY_SEEN * total

    least = 0.0
    for ran, waited in threads:
        others = list(runs)
        others.remove(ran)
        # Our own threads can keep one waiting only while they fill every core.
        filling = min(sum(others[cores - 1 :]), sum(others) / cores)
        least = max(least, waited - filling - ended - excused)
    most = unused if has_ended else min(unused, sum(waited for _, waited in threads))
    return Loss(min(least, most), most, unused)
