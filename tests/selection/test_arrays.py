import numpy as np
import pytest

from cohortd_server.selection.state.arrays import nth


@pytest.mark.parametrize("tied", [0, 0.6, 0.999, 1])
def test_nth_is_the_value_at_that_place_in_sorted_order(tied):
    rng = np.random.default_rng(0)
    values = np.where(rng.random(30_000) < tied, 0.5, rng.random(30_000))
    ordered = np.sort(values)
    first, end = ordered.searchsorted(0.5), ordered.searchsorted(0.5, "right")
    for rank in np.clip([0, first - 1, first, end - 1, end, 30_000], 0, 29_999):
        assert nth(values, rank) == ordered[rank]
