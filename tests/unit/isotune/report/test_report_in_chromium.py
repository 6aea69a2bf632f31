import pytest

from isotune.report.page import page
from isotune.schema.status import DeviceUse
from isotune.schema.trial import Isolation
from tests.support import browser, recordings
from tests.support.made_up_runs import long_run, run_of, trial
from tests.support.runs import manifest
from tests.support.shell import Shell

SECTIONS = ("result", "convergence", "finalists", "parameters", "failures", "timeline", "repeat")
HOSTILE = "</title></svg></pre>\"'><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}&lt;"


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as started:
        yield started


def check_layout(shown):
    for width in (360, 1200):
        shown.set_viewport_size({"width": width, "height": 900})
        assert shown.evaluate("document.documentElement.scrollWidth") == width
        assert shown.locator("#convergence svg:visible").count() == 1
    assert all(shown.locator(f"#{each}").is_visible() for each in SECTIONS)


def tips(shown, section):
    return shown.locator(f"#{section} .wide title").all_text_contents()


def test_a_replayed_run_from_the_command_line(chromium, tmp_path):
    rows = [{"x": x, "time": 1 + abs(x - 7), "times": [1 + abs(x - 7)] * 8} for x in range(12)]
    (tmp_path / "cache.json").write_text(recordings.cache(*rows))
    isotune = Shell(tmp_path)
    isotune("run", isotune.write(manifest("old", workload={"replay": {"file": "cache.json"}})))
    assert "Wrote old.html" in isotune("report", "old")[1]
    with browser.opened(chromium, tmp_path / "old.html") as shown:
        check_layout(shown)
        assert shown.inner_text(".lead strong").split() == ["1", "ms"]
        assert "x=7" in shown.inner_text(".winner")
        assert "replayed from a recording" in shown.inner_text("#result")
        assert "The file cache.json" in shown.inner_text("#repeat")
    isotune("export", "old", "--out", "old.json.gz")
    assert isotune("report", "old.json.gz", "--out", "-")[0] == (tmp_path / "old.html").read_text()


def test_users_text_stays_text(chromium, tmp_path):
    text = HOSTILE + "\x00\x1b\N{RIGHT-TO-LEFT OVERRIDE}"
    disturbed = Isolation(verdict="Disturbed", reason=text)
    trials = [
        trial(n, n, {text: text[n % 2 :], "__proto__": n}, device=text, isolation=disturbed)
        for n in range(1, 10)
    ]
    trials.append(trial(10, None, {text: "\ud800"}, message=f"{text}\n{text}", device=text))
    run = run_of(
        trials[0],
        10,
        {"files": {"a.c": HOSTILE}, "objective": {"metric": HOSTILE[:63]}},
        devices=[DeviceUse(id=text, kind="cpu", model=text, driver=text, node=text, trials=10)],
        versions={text: text},
        warnings=[text],
    )
    (path := tmp_path / "a.html").write_text(page(run, trials))
    with browser.opened(chromium, path) as shown:
        check_layout(shown)
        assert shown.locator("script, img, [onerror]").count() == 0
        for section in set(SECTIONS) - {"finalists"}:
            assert "<script>alert(2)</script>{{7*7}}&lt;" in shown.text_content(f"#{section}")
        assert HOSTILE in tips(shown, "convergence")[0]
        assert HOSTILE in shown.text_content("#timeline .wide svg")


def test_100_000_trials_keep_their_best_and_their_one_disturbance(chromium, tmp_path):
    (path := tmp_path / "a.html").write_text(page(*long_run()))
    assert path.stat().st_size < 1_000_000
    with browser.opened(chromium, path) as shown:
        check_layout(shown)
        assert shown.locator("*").count() < 10_000
        dots, bars = "\n".join(tips(shown, "convergence")), "\n".join(tips(shown, "timeline"))
        assert "Trial 77777: 100\N{NO-BREAK SPACE}µs. Best so far" in dots
        assert "Trial 54321" in dots and "Disturbed: trial 54321" in bars
        assert shown.locator("#parameters .shares code").all_inner_texts() == [
            "BLOCK",
            "layout",
            "idle",
        ]
        shown.click("#failures summary")
        assert "All have BLOCK=1024 layout=rows" in shown.inner_text("#failures")
