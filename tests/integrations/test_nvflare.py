"""The NVFlare adapter in NVFlare's simulator."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from nvflare.app_common.np.recipes.fedavg import NumpyFedAvgRecipe

from cohortd import Candidates, Constraints, Filters, Groups, InvalidRequest
from cohortd.adapters.nvflare import CohortdFedAvg, use_cohortd
from tests.support import eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "nvflare"
SITES = ["site-1", "site-2", "site-3"]

# Site 1 trains, site 2 sends nothing to aggregate and then crashes, and site 3 has too little data.
TROUBLED_SCRIPT = """
import nvflare.client as flare
flare.init()
while flare.is_running():
    model = flare.receive()
    if flare.get_site_name() == "site-1":
        flare.send(flare.FLModel(params=model.params, metrics={"error": 0.5}))
    elif model.current_round == 0:
        flare.send(flare.FLModel(metrics={"error": 0.0}))
    else:
        raise RuntimeError("out of memory")
"""


def recipe_for(script):
    return NumpyFedAvgRecipe(name="app", model=[0.0], min_clients=2, num_rounds=5, train_script=str(script))


@pytest.mark.timeout(300)
def test_the_example_waits_for_its_sites_and_trains(spawn, replicas, new_job, population):
    rival = new_job(name="rival")
    held = rival.select(SITES, 2)
    run = spawn(
        sys.executable, EXAMPLE / "job.py", "--address", replicas[0].address, "--population", population
    )
    eventually(lambda: "1 of 2 needed: 2 leased" in run.output() or run.poll() is not None, 120)
    assert run.poll() is None
    rival.cancel(held)
    assert run.wait(150) == 0

    weights = json.loads(re.search(r"final weights: (.*)", run.output())[1])
    np.testing.assert_allclose(weights, np.linspace(-2, 2, 8), atol=0.1)
    for stats in new_job(name="regression").stats(SITES):
        assert (stats.selected, stats.completed, stats.num_samples, stats.leased) == (2, 2, 400, False)
        assert stats.loss > 0
        assert stats.mean_duration_seconds > 0


@pytest.mark.timeout(300)
def test_failures_are_reported_and_an_aborted_job_frees_its_sites(
    spawn, tmp_path, replicas, new_job, population
):
    job, script = new_job(), tmp_path / "troubled.py"
    job.register(Candidates(SITES, num_samples=[100, 100, 1], region="north"))
    script.write_text(TROUBLED_SCRIPT)
    recipe = recipe_for(script)
    use_cohortd(
        recipe,
        job="job",
        target=replicas[0].address,
        population=population,
        strategy="uniform",
        options={
            "filters": Filters(min_samples=10),
            "constraints": Constraints(groups=Groups("region", at_most=2)),
        },
        metric_keys={"loss": "error"},
    )
    recipe.export(str(tmp_path / "jobs"))
    simulator = [sys.executable, "-m", "nvflare.private.fed.app.simulator.simulator"]
    spawn(*simulator, tmp_path / "jobs" / "app", "-w", tmp_path / "workspace", "-n", "3", "-t", "3").wait(240)

    sound, troubled, small = job.stats(SITES)
    assert (sound.selected, sound.failed, sound.loss, sound.leased) == (2, 0, 0.5, False)
    assert (troubled.selected, troubled.completed, troubled.failed, troubled.leased) == (2, 0, 2, False)
    assert small.selected == 0


def test_the_exported_job_keeps_the_recipes_arguments_and_none_of_the_sdk(tmp_path):
    def exported(folder, adopt):
        recipe = recipe_for(EXAMPLE / "train.py")
        adopt(recipe)
        recipe.export(str(folder))
        [config] = folder.rglob("config_fed_server.json")
        return json.loads(config.read_text())["workflows"][0]["args"]

    plain = exported(tmp_path / "plain", lambda recipe: None)
    assert exported(tmp_path / "ours", lambda recipe: use_cohortd(recipe, job="j")) == plain | {"job": "j"}
    assert not list(tmp_path.rglob("cohortd"))


def test_a_token_is_kept_out_of_the_job():
    with pytest.raises(InvalidRequest, match="COHORTD_TOKEN"):
        CohortdFedAvg(job="j", client_options={"token": "secret"})
