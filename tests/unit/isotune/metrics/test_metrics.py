"""From runners' reports, through a real ledger, to the text that Prometheus scrapes."""

import asyncio
import contextlib

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from isotune.ledger import disk_usage, retention, runners
from isotune.ledger.health import Health
from isotune.metrics.collector import Metrics
from isotune.protocol.messages import Departure, Wait
from isotune.results.status import Placement, status_of
from isotune.schema.trial import Isolation, Outcome
from tests.support import dashboards
from tests.support.runs import START, UID, Scene


def scrape(metrics):
    """Each metric's samples, as (labels, value)."""
    found = {}
    for family in text_string_to_metric_families(generate_latest(metrics.registry).decode()):
        for sample in family.samples:
            found.setdefault(sample.name.removeprefix("isotune_"), []).append(sample[1:3])
    return found


def observed(scene):
    metrics, summary = Metrics(int, lambda: scene.now), scene.summary()
    metrics.record(UID, "team", "run", status_of(summary, Placement(1), None, START))
    metrics.record_activity(UID, summary.activity)
    return metrics


def values(scene):
    return {name: samples[0][1] for name, samples in scrape(observed(scene)).items()}


def seen(verdict="Clean", **evidence):
    return Isolation(verdict=verdict, evidence=evidence)


def test_a_device_sums_its_runners_counts_and_keeps_the_latest_readings(database):
    scene = Scene(database)
    a = scene.join("a", device="gpu")
    scene.try_out(a, "p", isolation=seen(clockMHz=1400, clockReasons=["power cap"]))
    scene.try_out(a, "q", None, outcome=Outcome.DISTURBED, isolation=seen("Disturbed"))
    b = scene.join("b", device="gpu")
    scene.try_out(b, "r", isolation=seen(throttledSamples=2))
    scene.try_out(b, "s", isolation=seen(throttledSamples=0, clockMHz=1200, celsius=71, watts=250))
    scene.try_out(b, "t", None)
    scene.ledger.do(runners.wait, b, Wait(seen="a stranger"))
    assert {
        "device_timings_total": 4,
        "device_disturbed_timings_total": 1,
        "device_throttled_timings_total": 2,
        "device_waiting_for_quiet": 1,
        "device_clock_hertz": 1.2e9,
        "device_temperature_celsius": 71,
        "device_power_watts": 250,
    }.items() <= values(scene).items()
    scene.ledger.do(runners.wait, b, Wait())
    assert values(scene)["device_waiting_for_quiet"] == 0


@pytest.mark.parametrize("reading", ["hot", True, [1], 10**400, None])
def test_a_reading_that_is_no_plausible_number_is_left_out(tmp_path, reading):
    scene = Scene(tmp_path)
    scene.try_out(scene.join("a"), "p", isolation=seen(celsius=reading, watts=9))
    found = values(scene)
    assert (found.get("device_temperature_celsius"), found["device_power_watts"]) == (None, 9)


def test_a_devices_series_last_through_a_long_trial_and_end_after_it_is_let_go(tmp_path):
    scene = Scene(tmp_path)
    a = scene.join("a")
    scene.now += 3600
    scene.claim(a, ["p"])
    assert values(scene)["device_timings_total"] == 0
    scene.report(a, "p")
    scene.ledger.do(runners.leave, a, Departure())
    metrics = observed(scene)
    scene.now += 299
    assert "device_timings_total" in scrape(metrics)
    scene.now += 2
    assert [name for name in scrape(metrics) if name.startswith("device_")] == []


def test_text_stays_text_in_labels_and_is_bounded(tmp_path):
    odd = 'a"} 1\nisotune_forged{b="\\ {{µ}}'
    scene = Scene(tmp_path)
    for name in "ab":
        scene.join(name, model=odd, device="x" * 10_000 + name)
    found = scrape(observed(scene))
    [(labels, _)] = found["device_timings_total"]
    assert (labels["model"], labels["device"]) == (odd, "x" * 128)
    assert "forged" not in found


def test_progress_is_a_start_or_a_trial_but_not_a_heartbeat(tmp_path):
    scene, latest = Scene(tmp_path, budget=2, finalists=2), "run_last_progress_timestamp_seconds"
    assert latest not in values(scene)
    a, started = scene.join("a"), scene.now
    scene.now += 20
    scene.claim(a, ["p", "q"])
    searching = values(scene)
    assert (searching[latest], searching["run_max_trials"]) == (started, 2)
    assert searching["run_progress_allowance_seconds"] == 120 + 60 + 60
    for key in "pq":
        scene.report(a, key)
    finals = values(scene)
    assert finals[latest] == started + 20
    assert finals["run_progress_allowance_seconds"] == 120 + 60 + 3 * 6 * 60


async def test_the_ledger_shows_its_health_and_room(database):
    scene, metrics = Scene(database), Metrics(int)
    assert scrape(metrics)["ledger_up"] == [({}, 0)]
    health = Health(scene.ledger)
    following = asyncio.create_task(metrics.storage.follow(scene.ledger, health))
    while "ledger_size_bytes" not in scrape(metrics):
        assert not following.done()
        await asyncio.sleep(0.01)
    following.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await following

    found = {name: samples[0][1] for name, samples in scrape(metrics).items()}
    assert (found["ledger_up"], found["ledger_errors_total"]) == (1, 0)
    assert found["ledger_size_bytes"] > 0
    if database.startswith("sqlite"):
        assert 0 < found["ledger_free_bytes"] < found["ledger_capacity_bytes"]
    else:
        assert not found.keys() & {"ledger_free_bytes", "ledger_capacity_bytes"}
    health.trouble = "the disk is full"
    assert scrape(metrics)["ledger_up"] == [({}, 0)]


def test_removing_a_run_shrinks_the_ledger_although_its_file_stays(tmp_path):
    scene = Scene(tmp_path, files={"large.txt": "x" * 500_000})
    before = scene.ledger.do(disk_usage.measure)
    scene.ledger.do(retention.mark_deleted, UID)
    scene.ledger.do(retention.remove_one, 0)
    assert scene.ledger.do(disk_usage.measure).size < before.size - 500_000


@pytest.mark.parametrize("board", dashboards.BOARDS, ids=lambda board: board["uid"])
def test_every_panel_has_a_unit_a_description_and_the_chosen_source(board):
    assert board["templating"]["list"][0]["type"] == "datasource"
    for panel in board["panels"]:
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        assert panel["gridPos"]["x"] + panel["gridPos"]["w"] <= 24
        sources = [each["datasource"]["uid"] for each in (panel, *panel["targets"])]
        assert len(sources) > 1 and set(sources) == {"${datasource}"}


def test_counts_are_at_zero_from_a_runs_start_and_absent_before(tmp_path):
    scene = Scene(tmp_path)
    assert not values(scene).keys() & {"trials_total", "isolation_verdicts_total"}
    a = scene.join("a")
    found = scrape(observed(scene))
    assert {k["outcome"]: v for k, v in found["trials_total"]} == dict.fromkeys(Outcome, 0)
    assert [count for _, count in found["isolation_verdicts_total"]] == [0, 0, 0]
    scene.try_out(a, "default", 2.0)
    scene.try_out(a, "p", 1.0)
    expected = {"trials_total": 2, "speedup_ratio": 2, "reconcile_queue_depth": 0}
    assert expected.items() <= values(scene).items()
