"""Whether a round has the results that it needs."""

import numpy as np

from cohortd.columns import Array, Outcome
from cohortd_server.selection.rounds.round import Round

_COMPLETED = Outcome.COMPLETED.value


def missing_required(round_: Round, members: Array) -> Array:
    """The rows of the required clients that have not completed."""
    required = members[: round_.required]
    rows: Array = required["row"][required["outcome"] != _COMPLETED]
    return rows


def meets_quorum(round_: Round, succeeded: Array) -> bool:
    """`succeeded` is a mask over the members."""
    enough = np.count_nonzero(succeeded) >= round_.quorum
    return bool(enough and (not round_.required or succeeded[: round_.required].all()))
