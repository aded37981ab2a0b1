"""`Stats` against a plain list of the records that it should hold."""

import math
import pickle

import numpy as np
import pytest

from cohortd import ClientStats, InvalidRequest
from cohortd.stats import Stats
from cohortd.v1 import clients_pb2

RECORDS = [
    ClientStats(n, n, 1, 2, 3, 0.5, 0.25, 0.125, n % 2 == 0, *([n, 9.0, 8.0, 7.0, 6.0, 5.0] if n % 3 else []))
    for n in range(2_500)
]


@pytest.mark.parametrize("ids", [list(range(2_500)), np.arange(2_500, dtype=np.uint64)])
def test_it_reads_as_a_list_and_as_columns(ids):
    columns = {
        name: [math.nan if (value := getattr(record, name)) is None else value for record in RECORDS]
        for name in clients_pb2.ClientStats.DESCRIPTOR.fields_by_name
    }
    stats = Stats(clients_pb2.ClientStats(**columns).SerializeToString(), ids)
    assert stats == RECORDS == pickle.loads(pickle.dumps(stats))
    assert stats != RECORDS[1:]
    for at in (0, 1, -1, slice(5, None, 7), slice(None, None, -1), slice(9_000, None)):
        assert repr(stats[at]) == repr(RECORDS[at])  # so types are compared too
    with pytest.raises(IndexError):
        stats[2_500]
    for name, values in columns.items():
        np.testing.assert_equal(stats.column(name), values)
    assert stats.column("leased").dtype == bool
    with pytest.raises(InvalidRequest, match="did you mean 'selected'"):
        stats.column("selectd")
