"""Axes, dates and words, at the edges that a browser test is too slow to reach."""

import time
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weald.axes import linear
from weald_server.dashboard import formats, render
from weald_server.dashboard.charts import Point, Timeline
from weald_server.monitor import views
from weald_server.timing import DAY, HOUR

NOW = 1_750_000_000  # 15 June 2025, 15:06:40 UTC
VALUES = st.floats(-1e100, 1e100)


@pytest.fixture(autouse=True)
def zone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@settings(max_examples=300)
@given(VALUES, VALUES)
def test_an_axis_holds_its_values(a, b):
    axis = linear(min(a, b), max(a, b), 0, 100, steps=3)
    assert 2 <= len(axis.ticks) <= 6
    assert all(0 <= axis(value) <= 100 for value in (a, b))


@pytest.mark.parametrize(
    ("seconds", "labels"),
    [
        (HOUR, ["16:15", "16:30", "16:45", "17:00"]),
        (DAY, ["18:00", "15 Jun", "06:00", "12:00"]),
        (31 * DAY, ["22 May", "29 May", "5 Jun", "12 Jun"]),
        (180 * DAY, ["2025", "Feb", "Mar", "Apr", "May", "Jun"]),
        (730 * DAY, ["Jul", "2024", "Jul", "2025"]),
    ],
)
def test_ticks_fall_on_round_local_times(seconds, labels):
    assert [tick.label for tick in Timeline(NOW - seconds, NOW).ticks] == labels


def test_a_gap_breaks_a_line():
    points = [Point(0, 0), Point(25, 4), Point(50, None), Point(100, 2)]
    assert Timeline(0, 100).plot({"main": points}).lines[0].path == "M0.0,100.0 25.0,0.0M100.0,50.0"


def test_formats():
    values = 0.012345, -0.0, 999.7, 1990, 25_000, 999_999
    assert [*map(formats.number, values)] == ["0.0123", "0", "1,000", "1,990", "25k", "1M"]
    assert formats.counted(12_345_678, "case") == "12,345,678 cases"
    dates = [formats.when(NOW - days * DAY, NOW) for days in (1, 30, 365)]
    assert dates == ["14 Jun, 17:06", "16 May", "15 Jun 2024"]


class Fixed:
    """A monitor with one model whose last checks were an hour ago."""

    def __init__(self, outcomes=(), servers=1, problem=None, **changes):
        live = views.Version(1, "", "classification", 2, 500, "held_out", "held_out")
        drift = views.DriftWindow(
            NOW - DAY, NOW - HOUR, 1, True, 300, "stable", 0, (), {"age": 0}, 0, 0, ()
        )
        last = views.OutcomeWindow(
            *(NOW - DAY, NOW - 9 * HOUR, NOW - HOUR, NOW - HOUR, (1,), 500, "stable", 0),
            *("log_loss", 0.6, 0.4, "held_out", 0.7, None, None, (), 0.0, ()),
            {"age": views.Share(None, None, 0)},
        )
        last, progress = replace(last, **dict(outcomes)), views.Progress(0, 250)
        status = views.ModelStatus(
            *("risk", "healthy", views.Serving(live, {}, 0, (), ())),
            views.Traffic(NOW - DAY, DAY, 300, 300, 0, 0.001, 0.002),
            *("stable", drift, None, progress, last.state, last, None, progress, 0),
        )
        status = replace(status, **changes)
        self.overview = lambda: views.Overview(NOW, (status,), servers, problem, 730)
        self.history = lambda *_: views.ModelHistory(
            NOW - 2 * DAY, NOW, status, (), (drift,), (), (last,), ()
        )


@pytest.mark.parametrize(
    ("monitor", "said"),
    [
        (Fixed(), "It is as accurate as usual"),
        (Fixed(), "Its share cannot be measured"),
        (Fixed({"closed": NOW - 90 * DAY}), "Its accuracy has not been checked lately"),
        (Fixed({"state": "suspect"}), "Its accuracy may be dropping"),
        (Fixed({"state": "degraded", "severity": 3}), "50% above the usual. No single input"),
        (Fixed(drift_state="suspect"), "The inputs may be changing"),
        (Fixed(drift_state="drifted", drift_since=NOW - 30 * DAY), "Since 16 May"),
        (Fixed(last_day=views.Traffic(0, DAY, 50, 40, 10, 1, 1)), "10 of 50 calls"),
        (Fixed(lost_outcomes=7), "7 outcomes lost in restarts"),
        (Fixed(servers=0), "No server is reporting"),
        (Fixed(problem="the disk is full"), "the disk is full"),
    ],
)
def test_what_is_said(monitor, said):
    assert said in render(monitor, {}).html
