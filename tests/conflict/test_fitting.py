import itertools
import subprocess
import sys

import numpy as np
import pytest

from cohortd_server.selection.signals import conflict
from cohortd_server.selection.signals.conflict import ConflictModel, fitting
from tests.conflict.chains import MODEL, blank, observed, path_weights


def test_fitting_does_not_load_scikit_learn():
    code = f"import sys, {fitting.__name__}; print({{'sklearn', 'scipy'}} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_expected_counts_match_enumeration():
    histories = [[1, None, 0, 1], [0], [0, None, None, 1, 1]]
    expected = np.zeros((3, 6))  # for each state: starts, steps to each state, and observations of 0 and 1
    for history in histories:
        paths = list(path_weights(MODEL, history))
        total = sum(weight for _, weight in paths)
        for path, weight in paths:
            expected[path[0], 0] += weight / total
            for before, after in itertools.pairwise(path):
                expected[before, 1 + after] += weight / total
            for state, seen in zip(path, history, strict=True):
                if seen is not None:
                    expected[state, 4 + seen] += weight / total
    counts = fitting.expected_counts(MODEL, fitting.sequences(observed(MODEL, histories), 5))
    np.testing.assert_allclose(counts, expected, atol=1e-9)


def watch(truth, model, records, rounds, rng):
    """Refit as the service does, on a chain of which a fifth is seen."""
    states = rng.choice(3, len(records), p=truth.start)
    for number in rounds:
        seen = np.flatnonzero(rng.random(len(records)) < 0.2)
        some, chance = records[seen], np.take(truth.conflict_chance, states[seen])
        conflict.observe(model, some, number, rng.random(len(seen)) < chance)
        records[seen] = some
        if model.is_due(number):
            model = fitting.refit(model, records, number)
        states = (rng.random((len(states), 1)) > np.cumsum(truth.transitions, axis=1)[states, :2]).sum(axis=1)
    return model


def test_it_recovers_a_known_model_from_sparse_data():
    steps = ((0.98, 0.005, 0.015), (0.01, 0.98, 0.01), (0.025, 0.005, 0.97))
    truth = ConflictModel((0.49, 0.2, 0.31), steps, (0.03, 0.45, 0.96))
    fitted = watch(truth, ConflictModel(), blank(500), range(1, 4_001), np.random.default_rng(0))
    np.testing.assert_allclose(fitted.conflict_chance, truth.conflict_chance, atol=0.04)
    np.testing.assert_allclose(fitted.transitions, truth.transitions, atol=0.006)
    np.testing.assert_allclose(fitted.start, truth.start, atol=0.05)


def test_a_refit_blends_with_what_came_before():
    calm = observed(ConflictModel(), [[0] * 64] * 5)
    busy = observed(ConflictModel(), [[None] * 64 + [1] * 64] * 5)
    earlier = fitting.refit(ConflictModel(), calm, 64)
    later = fitting.refit(earlier, busy, 128)
    clear, conflicted = np.reshape(later.evidence, (3, 6))[:, 4:].sum(axis=0)
    assert (clear, conflicted) == pytest.approx((0.9 * 320, 320))


@pytest.mark.parametrize("seen", [0, 1, None])
def test_a_one_sided_history_leaves_no_chance_at_0_or_1(seen):
    model = fitting.refit(ConflictModel(), observed(ConflictModel(), [[seen] * 64] * 20), 64)
    chances = np.concatenate((model.start, model.transitions, model.conflict_chance), axis=None)
    assert ((chances > 1e-6) & (chances < 1 - 1e-6)).all()
