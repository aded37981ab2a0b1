import secrets

import numpy as np
from pydantic import Field

from cohortd.errors import InvalidRequest
from cohortd_server.selection.pool import Pool
from cohortd_server.selection.request import SelectRequest
from cohortd_server.selection.strategies.base import Choice, Strategy


class Poisson(Strategy):
    """Takes each eligible client independently with chance `rate`, for differential privacy.

    The draw comes from the operating system's cryptographic source. The cohort's size varies and may be zero:
    it is never padded or trimmed.
    """

    name = "poisson"
    sizes_itself = True

    rate: float = Field(0.01, gt=0, le=1, description="Each client's chance.")

    def check(self, request: SelectRequest) -> None:
        constraints = request.constraints
        given = {
            **{
                name: getattr(request, name)
                for name in ("count", "fraction", "concurrency", "quorum", "seed")
            },
            "min_count": request.min_count > 1 or None,
            "backups": request.backups or None,
            "bandwidth": request.bandwidth,
            "required, preferred or group constraints": request.has_quotas or None,
            "min_gap_rounds": constraints.min_gap_rounds or None,
            "max_selections": constraints.max_selections,
            "max_conflict_risk": request.filters.max_conflict_risk,
        }
        if broken := [name for name, value in given.items() if value is not None]:
            raise InvalidRequest(
                f"strategy 'poisson' cannot take {' or '.join(broken)}: each client must have the "
                "same secret, independent chance. Leave it out, and set the size with the parameter `rate`"
            )

    def choose(self, pool: Pool, count: int, spare: int) -> Choice:
        # One random byte settles all but 1 in 256 clients, and those get 53 more bits.
        whole, rest = divmod(self.rate * 256, 1)
        first = np.frombuffer(secrets.token_bytes(len(pool)), np.uint8)
        taken, open_ = first < whole, np.flatnonzero(first == whole)
        taken[open_] = (
            np.frombuffer(secrets.token_bytes(8 * len(open_)), np.uint64) >> np.uint64(11) < rest * 2**53
        )
        primary = np.flatnonzero(taken)
        return Choice(primary, inclusion_probability=np.full(len(primary), self.rate))
