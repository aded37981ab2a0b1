"""What is kept about each job and server. These are stored, so a new field needs a default."""

from typing import Any

import msgspec

from cohortd_server.selection.state.conflict_model import ConflictModel


class JobRecord(msgspec.Struct, frozen=True):
    rounds: int = 0
    participants: int = 0
    """Clients selected at least once."""
    most_candidates: int = 0
    selections: int = 0
    selections_squared: int = 0
    """Sum over clients of the square of their selections."""
    attempts: float = 0.0
    successes: float = 0.0
    typical_loss: float = 0.0
    """A running median of recent losses; 0 until one is reported."""
    typical_utility: float = 0.0
    latest_round_ms: int = 0
    evaluates: bool = False
    """Whether its rounds are those of a strategy for evaluation."""
    totals: dict[str, float] = {}
    """What other signals keep of the job as a whole."""

    @property
    def completion_rate(self) -> float:
        """The share of attempts that succeed, starting from a belief in 20% dropout worth five attempts."""
        return (self.successes + 4) / (self.attempts + 5)

    @property
    def fairness(self) -> float:
        """Jain's index of selections, with candidates that were never picked counted as zeros."""
        clients = max(self.participants, self.most_candidates)
        return self.selections**2 / (clients * self.selections_squared) if self.selections else 1.0

    @property
    def evenness(self) -> float:
        """`fairness`, over the most that so many selections allow. In a large fleet that is far below 1."""
        clients = max(self.participants, self.most_candidates, 1)
        each, extra = divmod(self.selections, clients)
        return (
            (clients * each**2 + extra * (2 * each + 1)) / self.selections_squared if self.selections else 1.0
        )


class ServerRecord(msgspec.Struct, frozen=True):
    rounds: int = 0
    memory: dict[str, dict[str, Any]] = {}
    """By strategy name: what that strategy carries from one round to the next."""
    conflict_model: ConflictModel = ConflictModel()
    answers: int = 0
    """How many clients of its top-ups have completed."""
    slowest_answer_ms: float = 0.0
    """The longest that one of the recent ones took, on the service's clock."""
    last_answer_ms: int = 0
