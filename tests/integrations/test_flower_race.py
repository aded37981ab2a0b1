"""`cohortd race` on real SuperNodes, and its verdict on runs whose outcome is known."""

import json
import sys

import psutil
import pytest

from cohortd import InvalidRequest
from cohortd_server.simulation.flower_race.heats import Heat
from cohortd_server.simulation.flower_race.run import ALONE, WITH_COHORTD, Run, Task
from cohortd_server.simulation.flower_race.summary import overhead_seconds, section
from tests.support import eventually


def start_race(spawn, *options):
    return spawn(sys.executable, "-m", "cohortd_server", "race", "--nodes", "3", "--slowdown", "0", *options)


def programs_in(folder):
    """Its own and its race's processes all have the folder as their working directory."""
    return [it for it in psutil.process_iter(["cwd"]) if it.info["cwd"] == str(folder)]


def test_the_race_trains_both_arms_and_leaves_only_its_report(spawn, tmp_path):
    race = start_race(spawn, "--minutes", "0.4")
    before = set(tmp_path.iterdir())
    assert race.wait() == 0, race.output()
    assert "With cohortd the app" in race.output()
    [heat] = json.loads((tmp_path / "cohortd-race" / "report.json").read_text())["data"]
    assert heat["alone"]["accuracy"][0] == heat["wrapped"]["accuracy"][0]
    for run in heat["alone"], heat["wrapped"]:
        assert run["accuracy"][-1] != run["accuracy"][0]
        assert len({task["node"] for task in run["tasks"] if task["round"] == 1}) == 2
    assert (tmp_path / "cohortd-race" / "race.png").exists()
    eventually(lambda: not programs_in(tmp_path))
    # This is the race's home and its temporary folder too.
    assert {path.name for path in set(tmp_path.iterdir()) - before} == {"cohortd-race"}


def test_no_process_outlives_a_race_that_is_killed(spawn, tmp_path):
    race = start_race(spawn)
    eventually(lambda: race.poll() or len(programs_in(tmp_path)) > 4, 120)
    assert race.poll() is None, race.output()
    race.kill()
    eventually(lambda: not programs_in(tmp_path), 60)


def stepping(arm, *steps):
    seconds, accuracy = zip((0, 0.1), *steps, strict=True)
    return Run(arm, 0, list(seconds), list(accuracy), [])


def test_a_lucky_round_does_not_reach_the_target():
    alone = stepping(ALONE, (300, 0.8))
    wrapped = stepping(WITH_COHORTD, (50, 0.9), (60, 0.1), (140, 0.8))
    heat = Heat(alone, wrapped, 600)
    assert heat.target == pytest.approx(0.97 * 0.8)
    # A minute's mean reaches 0.776 once 58 of its seconds are at 0.8, and its middle is 30 s before that.
    assert heat.seconds_to_target(alone) == pytest.approx(328, abs=1)
    assert heat.seconds_to_target(wrapped) == pytest.approx(168, abs=1)
    assert "1.95 times sooner" in section([heat]).conclusions[0]


def test_the_conclusion_owns_up_to_a_loss():
    alone = stepping(ALONE, (100, 0.8))
    later, never = (Heat(alone, stepping(WITH_COHORTD, step), 600) for step in [(228, 0.8), (10, 0.7)])
    assert "2.00 times later" in section([later]).conclusions[0]
    assert "did not reach" in section([never]).conclusions[0]
    assert "In 1 of them it never arrived" in section([later, never]).conclusions[0]


def test_a_race_too_short_to_set_a_target_is_refused():
    with pytest.raises(InvalidRequest, match="more --minutes"):
        Heat(stepping(ALONE, (590, 0.8)), stepping(WITH_COHORTD, (10, 0.8)), 600)


def test_overhead_leaves_out_the_stragglers_that_a_round_did_not_wait_for():
    tasks = [Task(1, 0, "train", 6, 9), Task(1, 1, "train", 3, 5), Task(1, 2, "train", 30, 33)]
    assert overhead_seconds(Run(WITH_COHORTD, 0, [0, 10], [0.1, 0.5], tasks)) == 4
