"""The guard of an NVIDIA GPU. No one kind of evidence sees every stranger, so it gathers all."""

import time
from itertools import islice

from pydantic import JsonValue

from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda import driver_library
from isotune_runner.devices.cuda.activity import LAG, ActivityTracker
from isotune_runner.devices.cuda.clocks import Clocks
from isotune_runner.devices.cuda.nvml import Gpu, Reading
from isotune_runner.devices.cuda.own_processes import OwnProcesses, ProcessScanner
from isotune_runner.devices.cuda.probes import Probes
from isotune_runner.devices.cuda.process_monitor import MIB, MOST_NAMED, GpuUsers, ProcessMonitor
from isotune_runner.devices.cuda.sharing import sharing
from isotune_runner.devices.guard import Findings

# No threshold here has been tried on a real GPU. Each is set high, against false alarms.
LONGEST_GAP = 500e-6
_BUSY_PERCENT = 20
# Less than any context takes. Without one, utilization is the driver's own, or a stuck reading.
_LEAST_FOR_A_CONTEXT = 32 * MIB
_NAP = 0.05
# A quiet poll this recent stands for the next stretch's first.
_FRESH = 0.25
_BETWEEN_IDLE_CHECKS = 10.0


class NvidiaGuard:
    stretch = 0.1
    """A poll may take 20 ms, and holds a driver lock."""

    def __init__(self, device: DeviceInfo) -> None:
        self._device, self._scanner = device, ProcessScanner()
        self._gpu = Gpu.of(device.id) or Gpu.absent()
        self._monitor = ProcessMonitor(self._gpu, self._scanner)
        self._clocks = Clocks(self._gpu, device)
        self._activity = ActivityTracker(time.time())
        self._is_virtual = self._gpu.vgpu()
        reading = Reading(mig=self._gpu.mig(), mps_server=self._gpu.has_mps_server())
        self._shared = sharing(device, reading)
        self._probes: Probes | None = None
        self._probes_tried = False
        self._users = GpuUsers(self._scanner.take())
        self._checks: set[str] = set()
        self._peaks: dict[str, float] = {}
        self._earlier: str | None = None
        self._started, self._quiet_until = time.time(), 0.0
        # A worker of ours may have died just now.
        self._worked_at = self._idle_checked_at = time.monotonic()
        self._busy_while_idle: str | None = None

        self._poll(time.time())
        self._check_idle()
        unaccounted = self._users.unaccounted
        self._before_us: dict[str, JsonValue] = {
            "utilizationBeforeUs": self._gpu.utilization(),
            "memoryBeforeUsMiB": None if unaccounted is None else unaccounted // MIB,
        }

    def attach(self) -> None:
        self._scanner.attached, self._quiet_until = True, 0.0
        self._worked_at = time.monotonic()

    def begin(self) -> None:
        self._checks, self._peaks = set(), {}
        self._clocks.reset()
        if self._busy_while_idle:
            # Under Report nobody calls `look`, and the stranger may have left.
            self._worked_at = time.monotonic()
            due = time.monotonic() > self._idle_checked_at + _BETWEEN_IDLE_CHECKS
            if due or (self._gpu.utilization() or 0) < _BUSY_PERCENT:
                self._check_idle()

    def before(self) -> None:
        self._clocks.outwait_throttle()
        self._earlier = None if time.monotonic() < self._quiet_until else self._poll(time.time())
        if probes := self._ready_probes():
            self._clocks.raise_from_idle(probes.gap)
        self._started = time.time()

    def during(self) -> None:
        self._earlier = self._earlier or self._poll(self._started)

    def after(self) -> str | None:
        throttled = self._clocks.after_stretch()  # First, while the clock is still the work's.
        self._time_reference()
        seen = self._poll(self._started)
        self._worked_at = time.monotonic()
        return seen or self._earlier or self._busy_while_idle or throttled

    def look(self) -> str | None:
        if seen := self._poll(time.time()):
            return seen
        self._check_idle()
        return self._busy_while_idle

    def findings(self) -> Findings:
        if self._clocks.reasons_known:
            self._checks.add("clockReasons")
        evidence: dict[str, JsonValue] = {
            "checks": [*sorted(self._checks)],
            "bystanders": [*islice(self._users.bystanders.values(), MOST_NAMED)] or None,
            **self._before_us,
            **self._peaks,
            **self._clocks.evidence(),
        }
        known: dict[str, JsonValue] = {
            key: value for key, value in evidence.items() if value is not None
        }
        return Findings(self._unverified(), known, self._clocks.caveat(), self._clocks.speed())

    def _unverified(self) -> str:
        if self._is_virtual:
            return "this is a vGPU, and nothing shows the other machines that share it"
        if self._shared:
            return f"this is {self._shared}, and not all who use the same GPU can be seen"
        checks = self._checks
        if (screen := self._users.screen) and not checks & {"samples", "gap"}:
            return f"{screen} uses this GPU, and nothing here shows whether it drew meanwhile"
        # An empty list shows nothing by itself, as it may leave out other containers.
        if checks & {"memory", "samples"} or checks >= {"processes", "gap"}:
            return ""
        if self._gpu.is_absent:
            return (
                f"NVML is absent or does not know {self._device.model}, so processes, memory and "
                "utilization were not checked; on an NVIDIA GPU, a container needs the `utility` "
                "driver capability"
            )
        lists = "" if "processes" in checks else "process lists, "
        return f"NVML gives no {lists}utilization samples or memory by process for this GPU"

    def _poll(self, since: float) -> str | None:
        """What shows a stranger now, or since that time."""
        users = self._users = self._monitor.poll()
        if users.listed:
            self._checks.add("processes")
        if users.unaccounted is not None:
            self._checks.add("memory")
            self._note("unaccountedMiB", users.unaccounted // MIB)
        at_work = None
        # Samples come seldom, so one speaks for the stretches that follow it too.
        if (samples := self._gpu.activity(min(since, time.time() - LAG))) is not None:
            self._checks.add("samples")
            at_work = self._activity.judge(samples, users, time.time())
        gap = self._find_gap(users.ours_now)
        if gap and users.screen:
            gap += f", perhaps {users.screen}"
        seen = users.trouble or at_work or gap
        self._quiet_until = 0.0 if seen else time.monotonic() + _FRESH
        return seen

    def _find_gap(self, ours_now: OwnProcesses) -> str | None:
        # A context of a candidate's child opens gaps just as a stranger's does.
        if ours_now.other_holders or not (probes := self._ready_probes()):
            return None
        if (gap := probes.gap()) is None:
            return None
        self._checks.add("gap")
        self._note("longestGapMicroseconds", round(gap * 1e6))
        # A change of clocks, or of the timer, may open one gap, but not another soon after.
        if gap > LONGEST_GAP and any((probes.gap() or 0) > LONGEST_GAP for _ in range(2)):
            return f"another context took the GPU away for {gap * 1e3:.1f} ms"
        return None

    def _check_idle(self) -> None:
        """Waits for our own work to leave the utilization, and sees what remains."""
        self._busy_while_idle, users = None, self._users
        nobody_has_a_context = (
            users.unaccounted is not None
            and users.unaccounted < _LEAST_FOR_A_CONTEXT
            and not (users.trouble or users.screen)
        )
        if nobody_has_a_context or users.ours_now.other_holders:
            return
        # The gap kernel is work too.
        end = (time.monotonic() if self._probes else self._worked_at) + LAG
        while (busy := self._gpu.utilization() or 0) >= _BUSY_PERCENT:
            if time.monotonic() > end:
                self._busy_while_idle = f"the GPU was {busy}% busy while we left it idle"
                break
            time.sleep(_NAP)
        self._idle_checked_at = time.monotonic()

    def _ready_probes(self) -> Probes | None:
        """A Python function may make its context long after `attach`."""
        if self._device.kind == "cuda" and not self._probes_tried and driver_library.has_context():
            self._probes_tried, self._probes = True, Probes.load()
        return self._probes

    def _time_reference(self) -> None:
        probes = self._ready_probes() if self._clocks.drift is None else None
        if probes and (seconds := probes.reference()):
            self._clocks.note_reference(seconds)

    def _note(self, key: str, value: float) -> None:
        self._peaks[key] = max(value, self._peaks.get(key, value))
