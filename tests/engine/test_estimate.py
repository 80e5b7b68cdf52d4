import time
from types import SimpleNamespace

from distscore.engine.estimate import ProgressEstimate


def stage(name, units, seconds, is_fallback=False):
    return SimpleNamespace(name=name, units=units, seconds=seconds, is_fallback=is_fallback)


def test_the_time_left_weighs_units_and_ignores_restored_and_needless_ones(monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: now)
    now = 0
    estimate = ProgressEstimate(
        [stage("needless", 5, 500), stage("brief", 10, 10), stage("long", 2, 40), stage("slow", 9, 99, True)]
    )
    estimate.begin(["brief"])
    for _ in range(4):
        estimate.restored("brief")
    now = 6
    estimate.ran(["brief"] * 3)
    assert estimate.status_fields() == {"units_done": 4, "units_total": 12, "units_per_second": 0.5, "seconds_left": 86}
    estimate.begin(["slow"])
    assert estimate.total == 19
