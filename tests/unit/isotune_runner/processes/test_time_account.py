from types import SimpleNamespace

from isotune.schema.time_spent import TimeSpent
from isotune_runner.processes.time_account import TimeAccount


def test_a_device_is_starved_only_while_it_idles_behind_other_work():
    now = SimpleNamespace(seconds=0)
    sheet = TimeAccount(lambda: now.seconds)
    with sheet.doing("starting"), sheet.doing("building"):
        now.seconds += 1
    with sheet.doing("searching"):
        now.seconds += 2
    with sheet.doing("building"), sheet.doing("building"):
        now.seconds += 4
        with sheet.doing("timing"):
            now.seconds += 8
            sheet.wait_for_quiet(True)
            now.seconds += 16
            sheet.wait_for_quiet(False)
    now.seconds += 32

    assert sheet.totals() == TimeSpent(
        total=63, starting=1, searching=2, building=28, timing=8, starved=6
    )
