from cohortd_server.simulation.time_to_accuracy import time_to_accuracy
from cohortd_server.simulation.worlds.comparison import Comparison
from cohortd_server.simulation.worlds.race import TARGET, Run
from cohortd_server.simulation.worlds.scenario import Scenario
from cohortd_server.simulation.worlds.training import Curve, Final


def run(method, seconds, accuracy):
    """It lasts 1,000 seconds, and with `seconds` None it misses the target."""
    curve = Curve([1000.0], [accuracy], 10, Final(accuracy, accuracy, accuracy, 1, 1 / 3))
    return Run("world", method, 0, {TARGET: seconds or 1000.0}, [] if seconds else [TARGET], curve)


def conclusion(*results):
    """Beside a `uniform` that arrives after 100 seconds and ends at 80%."""
    uniform = {"uniform": [run("uniform", 100, 0.8)]}
    worlds = [Comparison(Scenario(name="world"), {"mine": run("mine", *each)}, uniform) for each in results]
    (text,) = time_to_accuracy(worlds).conclusions
    return text


def test_a_win_claims_no_loss():
    assert conclusion((50, 0.8), (12.5, 0.798)) == (
        "Over 2 simulated training jobs, mine reached the target accuracy 4.00 times sooner than random "
        "sampling (uniform) on average. It was sooner in 2 of them. After equal rounds its model was never "
        "over 0.5 points less accurate."
    )


def test_every_kind_of_loss_is_told():
    assert conclusion((50, 0.81), (160, 0.79), (None, 0.7)) == (
        "Over 3 simulated training jobs, mine reached the target accuracy 2.00 times later than random "
        "sampling (uniform) on average. It was sooner in 1 of them. It was later in 1, taking up to 1.60 "
        "times as long. In 1 it never reached the target. After equal rounds its model was less accurate "
        "in 2, by up to 10.0 points."
    )


def test_a_strategy_that_never_arrives_is_not_said_to():
    assert conclusion((None, 0.5)).startswith("Over 1 simulated training job, mine lost to random sampling")
