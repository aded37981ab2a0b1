"""Coordinators that contend for one small population, and write down all that they are told."""

import random
import threading
import time
import uuid
from collections import deque

import numpy as np

from cohortd import Candidates, Client, LimitExceeded, NotFound, Results, Unavailable
from tests.faults.history import Repeated, Reported, Selected

POPULATION = "phones"
JOBS = ("keyboard", "speech")
STRATEGIES = ("uniform", "fair", "reliable", "ucb")
LEARNED = "rl_crp"
TIMEOUT_SECONDS = 6
_OPEN_ROUNDS = 3
LONG_LEASE, SHORT_LEASE = 3_600, 0.05
_OUTCOMES = ("completed",) * 7 + ("failed", "timed_out")


class Stopped(Exception):
    pass


class Coordinator(threading.Thread):
    """Repeats each call, under one request id, until it is answered. So no outcome stays unknown."""

    def __init__(self, number, addresses, clients, cohort, seed, pace):
        super().__init__(daemon=True)
        self.job, self.server = JOBS[number % len(JOBS)], f"edge-{number}"
        self.events, self.error = [], None
        self.rounds = self.answers = self.refusals = 0
        self._pace = pace
        self.working, self.idle, self.stopped = threading.Event(), threading.Event(), threading.Event()
        self._addresses, self._orders = addresses, deque()
        self.prefer(number)
        self._candidates, self._cohort, self.learns = Candidates(np.arange(clients)), cohort, 0.0
        self._random, self._open, self._clients = random.Random(f"{seed}/{number}"), deque(), []

    def prefer(self, replica):
        """From the next call on, try this replica first."""
        order = deque(self._addresses)
        order.rotate(-replica)
        self._orders.append(order)

    def run(self):
        try:
            while not self.stopped.is_set():
                if self.working.is_set():
                    self._select()
                    if len(self._open) >= _OPEN_ROUNDS:
                        self._wind_up(self._open.popleft())
                    self._pace()
                elif self._open:
                    self._wind_up(self._open.popleft())
                else:
                    self.idle.set()
                    self.working.wait(0.05)
        except Stopped:
            pass
        except Exception as error:
            self.error = error
        finally:
            self._disconnect()

    def _disconnect(self):
        while self._clients:
            self._clients.pop().close()

    def _call(self, method, *arguments, strategy=None, **options):
        """One call in twenty is sent again, to another replica, as if its answer had been lost."""
        while self._orders:
            self._disconnect()
            order = list(self._orders.popleft())
            self._clients = [Client(targets, timeout=TIMEOUT_SECONDS) for targets in (order, order[::-1])]
        request_id = uuid.uuid4().hex

        def send(client):
            job = client.job(self.job, population=POPULATION, server=self.server, strategy=strategy)
            while not self.stopped.is_set():
                try:
                    return getattr(job, method)(*arguments, request_id=request_id, **options)
                except Unavailable:
                    pass
                except NotFound as error:
                    self.events.append(Repeated("a round that was given out", error))
                    time.sleep(0.5)
                except LimitExceeded:
                    self.refusals += 1
                    time.sleep(0.05)
            raise Stopped

        answer = send(self._clients[0])
        self.answers += 1
        if self._random.random() < 0.05:
            self.events.append(Repeated(answer, send(self._clients[1])))
        return answer

    def _select(self):
        abandoned, sent = self._random.random() < 0.02, time.monotonic()
        lease = SHORT_LEASE if abandoned else LONG_LEASE
        learned = self._random.random() < self.learns
        cohort = self._call(
            "select",
            self._candidates,
            self._cohort,
            strategy=LEARNED if learned else self._random.choice(STRATEGIES),
            min_count=0,
            backups=1,
            lease_seconds=lease,
            keep_alive=False,
        )
        given = (cohort.round_id, cohort.round_number, cohort.primary, cohort.backup)
        round_ = Selected(sent, time.monotonic(), self.job, self.server, *given, lease)
        self.events.append(round_)
        self._open.append(round_)
        self.rounds += 1

    def _wind_up(self, round_):
        chance, members = self._random.random(), round_.primary + round_.backup
        # A conflict sets off refits of a model, which cost as much as all the rest.
        outcomes = (*_OUTCOMES, "conflict") if self.learns else _OUTCOMES
        results = {client: self._random.choice(outcomes) for client in members}
        some = {client: outcome for client, outcome in results.items() if self._random.random() < 0.7}
        if round_.lease_seconds == SHORT_LEASE:  # before or after it runs out: that must not matter
            self._report(round_, some, final=False)
        elif chance < 0.05:
            self.events.append(Reported(time.monotonic(), round_.round_id, {}, cancels=True))
            self._call("cancel", round_.round_id)
        elif chance < 0.1:  # in parts that overlap
            self._report(round_, some, final=False)
            self._report(round_, results, final=True)
        else:
            self._report(round_, some, final=True)
            if chance < 0.15:  # the dropouts turn up late
                self._report(round_, results, final=True)

    def _report(self, round_, results, final):
        sent, measured = time.monotonic(), [self._random.uniform(1, 9) for _ in results]
        columns = {"outcome": list(results.values()), "duration_seconds": measured, "loss": measured}
        receipt = self._call("report", round_.round_id, Results(list(results), **columns), final=final)
        self.events.append(Reported(sent, round_.round_id, results, receipt.accepted, final))
