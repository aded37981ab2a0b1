"""Figure 3: the paper's reward while each method learns from random weights, at two and at four servers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cohortd.columns import Array
from cohortd.errors import InvalidRequest
from cohortd_server.simulation.method import Method
from cohortd_server.simulation.paper.methods import Arena
from cohortd_server.simulation.paper.world import World
from cohortd_server.simulation.report import Plot, Section, Table, mean_series

SERVERS = (2, 4)
POINTS = 20


def reward_figure(arena: Arena, methods: Sequence[Method], seeds: range, rounds: int) -> Section:
    if rounds < POINTS:
        raise InvalidRequest(f"rounds is {rounds}: figure 3 needs at least {POINTS}")
    advance = arena.task("Figure 3", len(methods) * len(seeds) * sum(SERVERS))
    windows = np.array_split(np.arange(rounds), POINTS)
    ends = [int(window[-1]) + 1 for window in windows]
    plots, tables = [], []
    for servers in SERVERS:
        curves: dict[str, Array] = {}
        for method in methods:
            runs = []
            for seed in seeds:
                checkpoint = arena.checkpoint(f"reward-{method.strategy}", method, seed, servers, rounds)
                learn = partial(_rewards, arena, method, World(seed, servers), rounds)
                rewards = np.array(checkpoint.load_or(list[float], learn))
                runs.append([rewards[window].mean() for window in windows])
                advance(servers)
            curves[method.label] = np.array(runs)
        series = [mean_series(label, ends, runs) for label, runs in curves.items()]
        plots.append(Plot(f"{servers} servers", "round", "reward (eq. 15)", series))
        rows = [(label, runs[:, 0].mean(), runs[:, -POINTS // 5 :].mean()) for label, runs in curves.items()]
        tables.append(Table(f"Reward at {servers} servers", ["Method", "First 5%", "Last 20%"], rows))
    text = (
        "A server's mean reward in a round, without leases. Every method is scored by the same reward, with "
        "a fairness weight of 100. Bands span the worlds."
    )
    return Section("paper-reward", "Figure 3: reward from random weights", text, plots, tables)


def _rewards(arena: Arena, method: Method, world: World, rounds: int) -> list[float]:
    if method.strategy in ("rl_crp", "ensac"):
        method = replace(method, params={**method.params, "pretrained": False})
    played = arena.play(method, world, rounds, train=True)
    return [float(np.mean([each.reward for each in round_])) for round_ in played]
