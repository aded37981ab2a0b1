"""The example signal, built into a wheel and found through its entry point."""

import os
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from cohortd import Client, CohortdError, Results
from cohortd_server.cli.local import local_service

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/signal_plugin"


def on_the_path(place):
    return {"PYTHONPATH": os.pathsep.join(filter(None, (str(place), os.environ.get("PYTHONPATH"))))}


def play(job, ids, loss):
    job.report(job.select(ids, len(ids)), Results(ids, loss=loss))


def test_its_fields_join_a_population_with_history_and_survive_replicas_that_lack_it(
    tmp_path, redis_url, new_job
):
    (wheel,) = WheelBuilder(str(EXAMPLE)).build(directory=str(tmp_path), versions=["standard"])
    flags, plain, ids = ("--redis-url", redis_url, "--no-learner"), new_job(), [*"abc"]
    play(plain, ids, 100)
    with local_service(*flags, env=on_the_path(wheel)) as service, Client(service.address) as client:
        for loss in ([5, 5, 5], [4, 1, 3]):
            play(new_job("improving", on=client), ids, loss)
    for _ in range(40):  # past a checkpoint, which the replica without the plug-in writes
        play(plain, ids, 7)
    with local_service(*flags, env=on_the_path(wheel)) as service, Client(service.address) as client:
        job = new_job("improving", on=client)
        cohort = job.select([*ids, "new"], 4, explain=ids)
        assert cohort.primary == ["new", "b", "c", "a"]
        assert [explanation.score for explanation in cohort.explanations] == [1, 4, 2]
        assert job.stats(["a"])[0].completed == 43


@pytest.mark.parametrize(("field", "message"), [("'loss'", "'loss' is taken"), ("'mine', 'u1'", "u1")])
def test_a_service_does_not_start_with_a_signal_that_it_cannot_store(tmp_path, redis_url, field, message):
    (tmp_path / "mine.py").write_text(
        f"from cohortd_server.selection.signals.base import *\n"
        f"class Mine(Signal):\n    fields = (Field({field}),)\n"
    )
    (about := tmp_path / "mine-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[cohortd.signals]\nmine = mine:Mine\n")
    with (
        pytest.raises(CohortdError, match=f"signal mine:Mine.*{message}"),
        local_service("--redis-url", redis_url, "--no-learner", env=on_the_path(tmp_path)),
    ):
        pass


def test_the_manual_shows_the_example_as_it_is():
    assert (EXAMPLE / "cohortd_improving.py").read_text() in (ROOT / "docs/reference/plug-ins.md").read_text()
