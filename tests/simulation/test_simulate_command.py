import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from cohortd import InvalidRequest
from cohortd_server.cli.simulate import app
from cohortd_server.cli.simulate.paper import SCALED, Size
from cohortd_server.simulation.cnn import FedAvg
from cohortd_server.simulation.paper import methods
from cohortd_server.simulation.paper.world import World
from tests.simulation.images import striped, write_fashion_mnist

WITHOUT = "import sys; sys.modules[sys.argv.pop(1)] = None; from cohortd_server.cli import main; main.main()"


def simulate(arguments, out):
    """The report's tables: title, then row, then column."""
    result = CliRunner().invoke(app, [*arguments.split(), "--out", str(out)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert (out / "report.html").exists()
    return {
        table["title"]: {row[0]: dict(zip(table["columns"], row, strict=True)) for row in table["rows"]}
        for section in json.loads((out / "report.json").read_bytes())["sections"]
        for table in section["tables"]
    }


def simulate_without(package, arguments, folder):
    command = [sys.executable, "-c", WITHOUT, package, "simulate", *arguments.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def short_warm_up(monkeypatch):
    monkeypatch.setattr(methods, "WARM_UP_ROUNDS", 2)


def test_uniform_conflicts_match_their_expectation_and_leases_end_them(tmp_path):
    tables = simulate("--strategy uniform --rivals 0 --rounds 100 --worlds 1", tmp_path)

    coverage = World(0, 4).coverage
    chance = 5 * coverage / coverage.sum(1, keepdims=True)
    alone = chance * (1 - chance).prod(0) / (1 - chance)
    plain, leased = tables["Without leases"]["uniform"], tables["With leases"]["uniform"]
    # A few picks find no bandwidth, so the measured figure is a little lower.
    assert plain["Conflicts"] == pytest.approx(np.sum(chance - alone), rel=0.2)
    assert plain["Double-booked"] == plain["Conflicts"]
    assert leased["Conflicts"] == leased["Double-booked"] == 0


def test_a_live_service_gives_the_same_results(replicas, tmp_path):
    arguments = "--strategy fair --servers 2 --rounds 15 --training-worlds 0"
    live = simulate(f"{arguments} --service {replicas[0].address}", tmp_path)
    assert live == simulate(arguments, tmp_path)


def test_figure_2_trains_on_the_given_images(tmp_path):
    write_fashion_mnist(tmp_path, striped(800, 28, 1), striped(100, 28, 1, seed=1))
    arguments = f"paper --figure 2 --method fedavg --rounds 4 --dataset fashion-mnist --data {tmp_path}"
    tables = simulate(arguments, tmp_path / "out")
    assert tables["IID"]["FedAvg"]["Final %"] > 30
    assert tables["IID"]["FedAvg"]["Final %"] > tables["Dirichlet 0.1"]["FedAvg"]["Final %"]


def test_figure_2_follows_its_open_settings(tmp_path, monkeypatch):
    write_fashion_mnist(tmp_path, striped(200, 28, 1), striped(100, 28, 1, seed=1))
    command = f"paper --figure 2 --method adaptive --rounds 2 --dataset fashion-mnist --data {tmp_path}"
    trained, train = [], FedAvg.train
    monkeypatch.setattr(
        FedAvg,
        "train",
        lambda self, images: trained.append((len(images), self.local.dropout)) or train(self, images),
    )

    def updates(options):
        """They share a folder, so a run that took another's checkpoint would train nobody."""
        trained.clear()
        (table,) = simulate(f"{command} --partition equal-dirichlet {options}", tmp_path / "out").values()
        assert 2 * table["adaptive"]["Updates a round"] == len(trained)
        return list(trained)

    assert set(updates("")) == {(200 / 40, 0.5)}
    assert set(updates("--holders all --dropout 0")) == {(200 / 50, 0)}
    assert 0 < len(updates("--count 2")) <= 4 < len(updates("--count 2 --one-model")) <= 8


def test_label_counts_reach_adaptive_and_leave_the_papers_methods_alone(tmp_path):
    arena, counts = methods.Arena(None, None, tmp_path), 100 * np.eye(10, dtype=int)[np.arange(40) % 10]

    def picks(method, label_counts):
        played = arena.play(method, World(0), 10, label_counts=label_counts)
        return [round_[0].selected.tolist() for round_ in played]

    moved = [name for name, method in methods.METHODS.items() if picks(method, counts) != picks(method, None)]
    assert moved == ["adaptive"]


def test_figures_3_and_4_cover_the_four_methods_and_resume(tmp_path, monkeypatch):
    monkeypatch.setitem(SCALED, 3, Size(20, 1))
    monkeypatch.setitem(SCALED, 4, Size(5, 1))
    tables = simulate("paper", tmp_path)

    conflicts = tables["Conflicts a round, over all servers"]
    labels = ["RL-CRP", "RL-CRP without fairness", "ENSAC", "FedAvg"]
    assert list(conflicts) == list(tables["Reward at 4 servers"]) == labels
    assert conflicts["FedAvg"]["2 servers"] < conflicts["FedAvg"]["8 servers"]
    assert conflicts["RL-CRP"]["4 servers"] < conflicts["FedAvg"]["4 servers"]

    monkeypatch.delattr(methods.Arena, "play")
    assert simulate("paper", tmp_path) == tables


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--strategy unifrom", "uniform"),
        ("--strategy ucb:epsilon", "NAME:KEY=VALUE"),
        ("--strategy ucb:epsilon=lots", "epsilon is 'lots'"),
        ("--servers 9", "servers is 9"),
        ("--seed 1 paper", "give options after it"),
        ("paper --figure 2", "CIFAR-10 needs a path"),
        ("paper --figure 3 --rounds 5", "at least 20"),
    ],
)
def test_bad_input_is_explained(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, arguments.split())
    assert result.exit_code != 0
    assert message in (
        str(result.exception) if isinstance(result.exception, InvalidRequest) else result.output
    )


def test_a_misspelt_strategy_fails_before_the_others_are_played(tmp_path, monkeypatch):
    monkeypatch.delattr(methods.Arena, "play")
    with pytest.raises(InvalidRequest, match="unifrom"):
        simulate("--strategy fair --strategy unifrom", tmp_path)


def test_a_narrow_terminal_shows_the_whole_of_each_label(tmp_path):
    arguments = ["--strategy", "conflict_aware:risk_weight=98765", "--rounds", "2", "--out", str(tmp_path)]
    arguments += ["--training-worlds", "0"]
    printed = CliRunner().invoke(app, arguments, env={"COLUMNS": "80"}).stdout
    assert "…" not in printed
    assert "765" in printed


def test_the_plain_command_opens_with_a_conclusion_on_adaptive_and_needs_no_torch(tmp_path):
    result = simulate_without("torch", "--rounds 5 --training-worlds 1 --seed 3", tmp_path)
    assert result.returncode == 0, result.stderr

    race, contention = json.loads((tmp_path / "cohortd-report/report.json").read_bytes())["sections"]
    uniform, adaptive = race["plots"][0]["series"]
    target = race["plots"][0]["levels"]["target"]
    theirs, ours = (run["x"][np.argmax(np.array(run["y"]) >= target)] for run in (uniform, adaptive))
    gain = f"{theirs / ours:.2f} times sooner" if ours <= theirs else f"{ours / theirs:.2f} times later"
    opening = (
        f"Over 1 simulated training job, adaptive reached the target accuracy {gain} than random sampling"
    )
    assert " ".join(result.stdout.split()).startswith(opening)
    page = (tmp_path / "cohortd-report/report.html").read_text("utf-8")
    assert page.index(opening) < page.index(contention["conclusions"][0]) < page.index("<h2>")


@pytest.mark.parametrize(("package", "extra"), [("matplotlib", "simulate"), ("torch", "rl")])
def test_a_missing_package_names_its_extra(package, extra, tmp_path):
    result = simulate_without(package, "paper --figure 2", tmp_path)
    assert result.returncode == 1
    assert f".[{extra}]" in result.stderr
