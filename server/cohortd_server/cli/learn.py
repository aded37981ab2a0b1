"""`cohortd learn` and `cohortd pretrain`."""

import os
import sys
import threading
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from cohortd_server.cli.serve import Logging, LogLevel
from cohortd_server.cli.stopping import stop_signal


class Learned(StrEnum):
    RL_CRP = "rl_crp"
    ENSAC = "ensac"


def _start_torch() -> None:
    from cohortd_server.simulation.extras import needs_extra

    with needs_extra("rl"):
        import torch
    torch.set_num_threads(1)  # the networks are too small to gain from more
    torch.set_flush_denormal(True)  # a sharp policy makes many, and they are slow


def learn(
    redis_url: Annotated[str, typer.Option(envvar="COHORTD_REDIS_URL", help="The Redis of the service.")],
    log_level: Logging = LogLevel.INFO,
    child: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Train the policies of rl_crp and ensac in a process of its own, apart from the replicas."""
    import structlog

    from cohortd_server.cli import process
    from cohortd_server.store.redis.connection import Connection

    process.configure_logs(log_level)
    if child:
        os.nice(19)
        threading.Thread(target=_exit_with_parent, daemon=True).start()
    _start_torch()
    from cohortd_server.engine import learner

    with closing(Connection(redis_url)) as connection:
        connection.vet()
        stop = stop_signal()
        structlog.get_logger().info("learning", pid=os.getpid())
        learner.run(connection, stop)


def _exit_with_parent() -> None:
    """The parent's end of the pipe closes however it ends."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def pretrain(
    strategy: Learned,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The .npz file to write.")],
    updates: Annotated[int, typer.Option(min=1, help="How many gradient updates to make.")] = 8_000,
    seed: Annotated[int, typer.Option(min=0, help="Fixes the random draws.")] = 0,
) -> None:
    """Train a strategy's starting weights in simulated worlds. It takes about two minutes."""
    from rich.progress import Progress

    _start_torch()
    from cohortd_server.rl.sac import Agent
    from cohortd_server.rl.training import learned_strategy
    from cohortd_server.simulation.paper import pretraining

    out.touch()  # an unwritable path should fail before the work, not after
    agent = Agent(learned_strategy(strategy))
    with Progress() as progress:
        task = progress.add_task(strategy, total=updates)
        for done in pretraining.pretrain(agent, updates, seed):
            progress.update(task, completed=done)
    out.write_bytes(agent.checkpoint())
