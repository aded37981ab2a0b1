"""Drawn worlds, their optimisers and peers, and the commands that race and fit in them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from cohortd import InvalidRequest
from cohortd_server.cli.main import app
from cohortd_server.simulation import datasets
from cohortd_server.simulation.method import Method
from cohortd_server.simulation.worlds import fit, generator, tasks
from cohortd_server.simulation.worlds.aggregation import Aggregator
from cohortd_server.simulation.worlds.contenders import OORT, UNIFORM, Contender, pyramid_work
from cohortd_server.simulation.worlds.fleet import Devices
from cohortd_server.simulation.worlds.race import TARGET, Race
from cohortd_server.simulation.worlds.scenario import Scenario
from cohortd_server.simulation.worlds.world import World

REGRESSION = tasks.regression()


def world(data=REGRESSION, **changes):
    settings = {
        "clients": 90,
        "rounds": 30,
        "evaluate_every": 2,
        "learning_rate": 0.05,
        "availability": "always",
    }
    return World(
        Scenario(name="test", **{"task": "regression"} | settings | changes), data, Devices.generated(), 0
    )


def test_tuning_never_sees_text_or_the_largest_fleets_and_held_out_draws_cover_every_family():
    tuning, held_out = ([generator.draw(split, n) for n in range(400)] for split in ("tuning", "held-out"))
    assert {each.task for each in tuning} == {"images", "regression"}
    assert max(each.clients for each in tuning) <= 30_000
    assert all(any(map(has, held_out[:48])) for has in generator.FAMILIES.values())
    clients, quorums = np.array([(each.clients, each.quorum) for each in held_out]).T
    assert (clients.min(), quorums.min()) == (12, 4)
    assert 95_000 < clients.max() <= 100_000
    assert 170 < quorums.max() <= 200
    assert all(each.quorum <= each.invited < each.clients for each in held_out)


def test_a_model_trained_on_fast_devices_alone_fails_the_shifted_slow_ones():
    played = world(shifted_share=0.5, slow_are_shifted=True)
    race = Race(played)
    fast = race.run(Contender(Method.parse("device_speed")))
    assert (played.styles == (played.expected_seconds() > played.median_seconds)).all()
    assert fast.final.slow_updates == 0
    assert fast.final.slowest_third < race.uniform.final.slowest_third - 0.1
    assert fast.charged(race.uniform) >= race.uniform.curve.seconds[-1]


def test_churn_replaces_half_the_ids_and_boasters_are_slow():
    played = world(churn=0.5, boasting_share=0.1)
    claims, online = played.claims(1), played.presence.seconds_left(0)
    first, later = (
        set(played.candidates(0, now, online, claims).ids_at(list(range(90)))) for now in (0, 1e5)
    )
    assert len(first & later) == 45
    lying = ~np.isclose(claims["latency_seconds"], played.expected_seconds())
    assert lying.sum() == 9
    assert (played.expected_seconds()[lying] > played.median_seconds).all()


def test_a_client_of_the_text_task_has_one_speaker(tmp_path):
    path = tmp_path / "plays.txt"
    path.write_text("A:\nToo short.\n")
    with pytest.raises(InvalidRequest, match="0 speakers"):
        tasks.text(path)
    path.write_text("".join(f"{letter.upper()}:\n{letter * 300}\n\n" for letter in 2 * "abcdefghijkl"))
    played = world(tasks.text(path), task="text", learning_rate=0.5, columns=())
    for rows in np.split(played.shards.rows, played.shards.starts[1:]):
        assert len(set(played.task.train.targets[rows]) & set(range(1, 27))) == 1
    assert Race(played).uniform.final.accuracy > 0.9


@pytest.mark.parametrize(
    ("kind", "staleness", "step"),
    [
        ("plain", 0, 2),
        ("weighted", 0, 2.5),
        ("buffered", np.array([0, 8]), 1),
        ("adam", 0, 0.01 * 0.25 / 0.251),
    ],
)
def test_each_optimiser_takes_its_published_step(kind, staleness, step):
    server = Aggregator(kind, np.zeros(1, np.float32))
    server.apply(np.array([[1], [3]], np.float32), np.array([10, 30]), staleness)
    assert server.weights[0] == pytest.approx(step, rel=1e-4)


def test_fedbuff_waits_for_no_straggler():
    rounds, buffered = (Race(world(aggregation=kind, overcommit=2)).uniform for kind in ("plain", "buffered"))
    assert buffered.curve.seconds[-1] < 0.8 * rounds.curve.seconds[-1]
    assert buffered.final.accuracy > 0.6


def test_pyramidfl_fills_a_share_of_the_time_until_the_quorum():
    work = pyramid_work(np.array([12, 100, 300, 2.0]), np.array([1, 9, 9, 0.1]), np.full(4, 10), 3, 0.5)
    assert work == pytest.approx([1 + 0.5 * 88 / 10, 1, 1, 11])


def test_a_fixed_workload_scales_only_the_computing():
    race = Race(world(model_megabytes=1e-6, overcommit=1, dropout=0))
    doubled = race.run(replace(UNIFORM, workload=2))
    assert doubled.curve.seconds[14] == pytest.approx(2 * race.uniform.curve.seconds[14], rel=0.1)


def test_a_search_finds_that_oort_should_prefer_fast_clients_and_repeats():
    races, ranges = [Race(world(alpha=None), targets=[TARGET])], [fit.Range.parse("percentile=5:100")]
    best = fit.search(races, OORT, ranges, 5)
    assert best == fit.search(races, OORT, ranges, 5)
    fitted, blind = (fit.Score.of(races[0], fit.with_params(OORT, p)) for p in (best, {"percentile": 100}))
    assert fitted.value > blind.value + 0.2


@pytest.mark.parametrize("option", ["", "--search penalty=3", "--search penalty=3:99", "--ablate nothing=0"])
def test_a_bad_fit_is_refused_before_any_run(tmp_path, option):
    result = CliRunner().invoke(app, f"simulate fit --strategy oort --out {tmp_path} {option}".split())
    assert isinstance(result.exception, InvalidRequest)
    assert not (tmp_path / "runs").exists()


def test_the_command_needs_no_data_and_prints_what_its_curves_bear_out(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "DEBIAN_FASHION_MNIST", tmp_path / "absent")
    command = f"simulate worlds --split tuning --seed 3 --worlds 1 --strategy fair --out {tmp_path}"
    result = CliRunner().invoke(app, command.split())
    assert result.exit_code == 0, result.output
    assert "images are left out" in result.output
    (compared,) = json.loads((tmp_path / "report.json").read_text())["data"]
    uniform, fair = compared["baselines"]["uniform"][0]["curve"], compared["contenders"]["fair"]["curve"]
    theirs, ours = (
        curve["seconds"][np.argmax(np.array(curve["accuracy"]) >= 0.97 * uniform["final"]["accuracy"])]
        for curve in (uniform, fair)
    )
    assert f"{theirs / ours:.2f}" in result.output
    assert compared["contenders"]["uniform, other luck"]["curve"]["seconds"] != uniform["seconds"]
    assert len(list((tmp_path / "runs").iterdir())) == 4


def test_plans_arrive_sooner_and_still_serve_shifted_slow_devices():
    adaptive = Contender(Method.parse("adaptive"))
    planned, settings = (
        adaptive.planned((0.25, 3))[1],
        {"rounds": 240, "overcommit": 1, "steps": 4, "batch": 8},
    )
    race = Race(world(model_megabytes=8, **settings), targets=[TARGET])
    assert race.run(planned).charged(race.uniform) < 0.8 * race.run(adaptive).charged(race.uniform)
    shifted = world(shifted_share=0.33, slow_are_shifted=True, **settings).scenario
    races = (
        Race(World(shifted, REGRESSION, Devices.generated(), seed), targets=[TARGET]) for seed in range(4)
    )
    # One run's figure moves by about two points with the seed.
    assert np.mean([fit.Score.of(race, planned).slowest_shortfall for race in races]) < 2
