"""Real training of one model on the clients that its servers' rounds completed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cohortd_server.simulation.checkpoints import Checkpoint
from cohortd_server.simulation.cnn import FedAvg, LocalTraining
from cohortd_server.simulation.datasets import Dataset, Indices
from cohortd_server.simulation.paper.runner import ServerRound

ROUNDS_BETWEEN_TESTS = 2


@dataclass(frozen=True)
class TrainedRound:
    clients: list[int]
    """Those whose update arrived."""
    seconds: float
    accuracy: list[float] | None
    """On each class of the test set after this round, if it was tested."""


@dataclass
class _Progress:
    rounds: list[TrainedRound] = field(default_factory=list)
    model: bytes = b""


def train(
    dataset: Dataset,
    shards: Sequence[Indices],
    schedule: Sequence[Sequence[ServerRound]],
    seed: int,
    dropout: float,
    checkpoint: Checkpoint,
    advance: Callable[[int], None],
) -> list[TrainedRound]:
    """One result for each round of `schedule`, which has the rounds of the servers that share the model.

    Rounds that the checkpoint holds are not trained again.
    """
    progress = checkpoint.load(_Progress) or _Progress()
    done = progress.rounds
    advance(min(len(done), len(schedule)))
    model = FedAvg(dataset, seed, LocalTraining(dropout=dropout))
    if done:
        model.load(progress.model)
    for servers in schedule[len(done) :]:
        clients = [client for server in servers for client in server.completed.tolist()]
        model.aggregate([model.train(dataset.train.take(shards[client])) for client in clients])
        tested = (len(done) + 1) % ROUNDS_BETWEEN_TESTS == 0
        accuracy = model.evaluate().by_class.tolist() if tested else None
        done.append(TrainedRound(clients, max(server.seconds for server in servers), accuracy))
        checkpoint.save(_Progress(done, model.save()))
        advance(1)
    return done[: len(schedule)]
