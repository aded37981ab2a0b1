"""The clients that a strategy chooses among: what is known of them, and fair ways to draw from them."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeGuard

import numpy as np
import xxhash

from cohortd.columns import Array
from cohortd.errors import InvalidRequest
from cohortd_server.selection import limits
from cohortd_server.selection.columns import is_unknown
from cohortd_server.selection.presence.table import STAY
from cohortd_server.selection.request import SelectRequest
from cohortd_server.selection.signals import conflict, registry, reliability, speed, stay
from cohortd_server.selection.state.arrays import nth
from cohortd_server.selection.state.ids import Ids, scramble
from cohortd_server.selection.state.layout import TableKey, table_key
from cohortd_server.selection.state.population import Population
from cohortd_server.selection.state.records import JobRecord, ServerRecord

_FEW = 512  # for these, a contiguous copy of a field would cost more memory than it saves time
_SOME, _SCANS = 4_096, 3  # for these, a call costs as much as its clients, so many fields are read at once
_CHUNK = 32_768  # keeps several passes in cache


def fill_with_median(values: Array, default: float = 0.0) -> Array:
    """`values` with each NaN replaced by the median of the rest, or by `default` if all are NaN."""
    unknown = np.isnan(values)
    if not np.count_nonzero(unknown):
        return values
    return np.where(
        unknown, values.dtype.type(default if unknown.all() else np.median(values[~unknown])), values
    )


@dataclass
class Context:
    """What the pools of one decision share."""

    population: Population
    request: SelectRequest
    job: JobRecord
    server: ServerRecord
    salts: Iterator[int]

    @cached_property
    def rows(self) -> Array:
        """Of every candidate."""
        candidates = self.request.candidates
        return self.population.directory.find(candidates.ids) if candidates.rows is None else candidates.rows


class Pool:
    """Some of a request's candidates. Arrays hold one value a client, and indexes count from 0 to `len`.

    Columns are fetched when first asked for, so a strategy pays only for what it reads. Draw only through
    these methods: they tie each client's luck to its id, so the order of the request never matters.
    """

    def __init__(self, context: Context, positions: Array | None = None) -> None:
        self.context = context
        self._positions = positions
        self._size = len(context.request.candidates.ids if positions is None else positions)
        self._places: dict[TableKey, Array] = {}
        self._records: dict[TableKey, Array] = {}
        self._scans_left = 0 if self._size <= _FEW else _SCANS if self._size <= _SOME else math.inf

    @classmethod
    def of(cls, population: Population, request: SelectRequest) -> "Pool":
        job = population.job(request.job)
        seed = request.entropy if request.seed is None else request.seed
        salts = (
            xxhash.xxh3_64_intdigest(b"%d %d %d" % (seed, job.rounds, draw)) for draw in itertools.count()
        )
        return cls(Context(population, request, job, population.server(request.job, request.server), salts))

    def __len__(self) -> int:
        return self._size

    def subset(self, indexes: Array) -> "Pool":
        """The pool of these clients, in this order."""
        pool = Pool(self.context, self.positions(indexes))
        if "rows" in self.__dict__:
            pool.rows = self.rows.take(indexes)
        return pool

    def others(self, *taken: Array) -> Array:
        """Indexes of the clients that are in none of `taken`."""
        free = np.ones(len(self), bool)
        for indexes in taken:
            free[indexes] = False
        return free.nonzero()[0]

    def positions(self, indexes: Array) -> Array:
        """Where these clients stand in the request."""
        return indexes if self._positions is None else self._positions.take(indexes)

    def indexes(self, positions: Array) -> Array:
        """The inverse of `positions`, or -1 if not here. The pool must be in the request's order."""
        if self._positions is None or not len(positions):
            return positions
        at = np.searchsorted(self._positions, positions)
        return np.where(np.append(self._positions, -2)[at] == positions, at, -1)

    def of_request(self, column: Array) -> Array:
        """These clients' part of a column that covers the whole request."""
        if self._positions is None:
            return column
        # `take` is the faster, but would first copy all of an unaligned column.
        return (
            column.take(self._positions, 0, mode="clip") if column.flags.aligned else column[self._positions]
        )

    def stands_for(self) -> Array | None:
        """If the candidates are a sample of the present devices: how many each of these represents."""
        weights = self.context.request.candidates.stands_for
        return None if weights is None else self.of_request(weights)

    def represented(self, among: Array | None = None) -> int:
        """How many clients these are, or in a sample stand for. `among` picks some of them."""
        weights = self.stands_for()
        if weights is not None:
            return round(float((weights if among is None else weights[among]).sum()))
        return self._size if among is None else len(np.empty(self._size, bool)[among])

    @cached_property
    def ids(self) -> Ids:
        ids = self.context.request.candidates.ids
        return ids if self._positions is None else ids.take(self._positions)

    @cached_property
    def rows(self) -> Array:
        context = self.context
        small = len(context.request.candidates.ids) <= _SOME  # one look-up then serves every pool
        known = "rows" in vars(context) or context.request.candidates.rows is not None
        if self._positions is None or small or known:
            return self.of_request(context.rows)
        return context.population.directory.find(self.ids)

    # What is known

    @property
    def job_round(self) -> int:
        """The number of the round being chosen, over all the job's servers."""
        return self.context.job.rounds + 1

    @property
    def server_round(self) -> int:
        return self.context.server.rounds + 1

    @property
    def memory(self) -> dict[str, Any]:
        """What this strategy returned as `Choice.memory` in the server's last round. Do not alter it."""
        return self.context.server.memory.get(self.context.request.strategy.name, {})

    def reported(self, name: str) -> Array | None:
        """A candidate column, with registered values in its gaps. None if it was never sent or registered."""
        sent = self.context.request.candidates.columns.get(name)
        key = self.context.population.attributes.get(name)
        values = None if sent is None else self._of_sent(sent)
        if key is None or (values is not None and not is_unknown(values).any()):
            return values
        if classes := key[3:]:
            size = len(self) * int(classes[0])
            limits.check(
                f"candidates x classes in {name}", size, limits.LABEL_COUNTS, "send fewer candidates"
            )
        registered = self._scan(key, "value")
        if values is None or is_unknown(values).all():
            return registered
        if (values.shape, values.dtype) != (registered.shape, registered.dtype):
            raise InvalidRequest(f"{name} has another type or number of classes than the registered {name}")
        return np.where(is_unknown(values), registered.T, values.T).T

    def _of_sent(self, column: Array) -> Array:
        places = self.context.request.candidates.places
        return (
            self.of_request(column)
            if places is None
            else column.take(self.of_request(places), 0, mode="clip")
        )

    def numbers(self, name: str) -> Array:
        """A numeric candidate column, all NaN if there is none."""
        values = self.reported(name)
        return np.full(len(self), np.nan, np.float32) if values is None else values

    def knows(self, name: str) -> bool:
        """Whether any of these clients has a value in this column."""
        values = self.reported(name)
        return values is not None and not is_unknown(values).all()

    def required(self, name: str) -> Array:
        values = self.reported(name)
        if values is None or (is_unknown(values).all() and not Pool(self.context).knows(name)):
            raise InvalidRequest(
                f"strategy {self.context.request.strategy.name!r} needs the column {name}: "
                "send it with the candidates, or register it"
            )
        return values

    def history(self, field: str) -> Array:
        """A field of any signal, as it stands for this job and server; see `signals` for the names."""
        request = self.context.request
        return self._scan(table_key(registry.scope_of(field), request.job, request.server), field)

    def _scan(self, key: TableKey, field: str) -> Array:
        if key not in self._records:
            table = self.context.population.table(key)
            if self._scans_left:
                self._scans_left -= 1
                if key not in self._places:
                    self._places[key] = table.places(self.rows)
                return table.scan(field, self._places[key])
            self._records[key] = table.read(self.rows)
        values: Array = self._records[key][field].copy()
        return values

    def reliability(self) -> Array:
        return self.history("reliability")

    def completion_rate(self) -> Array:
        """By each client's record and, among check-ins, by whether it will probably stay."""
        job = self.context.job
        rate = reliability.completion_rate(self.history("successes"), self.history("attempts"), job)
        return np.minimum(rate * self.staying(), 1) if self.context.request.checked_in else rate

    def staying(self) -> Array | float:
        """How much likelier than usual each is to finish, by how long it has been checked in. Else 1."""
        context = self.context
        return stay.relative_chance(context.job, self.numbers(STAY)) if context.request.checked_in else 1.0

    def num_samples(self) -> Array:
        """Reported or registered, else as in the client's last result, else NaN."""
        reported = self.reported("num_samples")
        return reported if _all_known(reported) else _or(reported, self.history("num_samples"))

    def known_seconds(self) -> Array:
        """Each client's duration, in which measurements outrank claims. NaN if there is neither."""
        return speed.known_seconds(self.reported("latency_seconds"), self.history)

    def expected_seconds(self) -> Array:
        """`known_seconds`, else the median of those or the client's longest unfinished attempt."""
        seconds = self.known_seconds()
        if _all_known(seconds):
            return seconds
        return np.maximum(fill_with_median(seconds), self.history("duration_floor"))

    def conflict_risk(self) -> Array:
        request = self.context.request
        records = self.context.population.table(("server", request.job, request.server)).read(self.rows)
        return conflict.risk(self.context.server.conflict_model, records, self.server_round)

    # Drawing

    def rng(self) -> np.random.Generator:
        """For draws that belong to the round and not to a client."""
        return np.random.default_rng(next(self.context.salts))

    def _bits(self, indexes: Array | None = None) -> Array:
        keys = self.context.request.candidates.ids.keys
        keys = self.of_request(keys) if indexes is None else keys.take(self.positions(indexes))
        bits = keys >> np.uint64(32)  # folded in, or ids that differ only up there would be drawn together
        salt = np.uint64(next(self.context.salts))
        for start in range(0, len(bits), _CHUNK):
            part = bits[start : start + _CHUNK]
            part ^= keys[start : start + _CHUNK]
            part ^= salt
            scramble(part)
            part >>= np.uint64(1)
        return bits.view(np.int64)

    def noise(self) -> Array:
        """A fresh uniform number in [0, 1] for each client, as float32."""
        noise = self._bits().astype(np.float32)
        noise *= np.float32(2.0**-63)
        return noise

    def random(self, count: int, among: Array | None = None) -> Array:
        """Up to `count` clients in random order, each as likely as any other."""
        picks = _smallest(self._bits(among), count)
        return picks if among is None else among[picks]

    def anyone(self, count: int, among: Array | None = None) -> Array:
        """`random`, but from a sample as if from the fleet that it stands for."""
        weights = self.stands_for()
        return self.random(count, among) if weights is None else self.weighted(weights, count, among)

    def top(self, score: Array, count: int, among: Array | None = None) -> Array:
        """Up to `count` clients with the highest scores, best first. Ties break at random; NaN is lowest."""
        if among is not None:
            score = score.take(among)
        size = len(score)
        if not size or count <= 0:
            return np.empty(0, np.intp)
        if score.dtype.kind != "f" or np.isnan(score.max()):
            score = np.where(np.isnan(score), -np.inf, score)
        cut = nth(score, size - count) if count < size else -np.inf
        contenders = (score >= cut).nonzero()[0]
        score = score.take(contenders)
        if among is not None:
            contenders = among.take(contenders)
        bits = self._bits(contenders)
        if len(contenders) > 4 * count:
            bits[score > cut] -= 2**63 - 1  # these stay, in an order that is still random
            kept = _smallest(bits, count)
            contenders, score, bits = contenders[kept], score[kept], bits[kept]
        best: Array = contenders[np.lexsort((bits, -score))[:count]]
        return best

    def weighted(self, weights: Array, count: int, among: Array | None = None) -> Array:
        """Up to `count` clients drawn in turn, each in proportion to its weight among those left."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.top(weights / -np.log1p(-self.noise()), count, among)


def _all_known(values: Array | None) -> TypeGuard[Array]:
    return values is not None and not np.count_nonzero(np.isnan(values))


def _or(values: Array | None, others: Array) -> Array:
    return others if values is None else np.where(np.isnan(values), others, values)


def _smallest(values: Array, count: int) -> Array:
    """Indexes of the `count` smallest of these random bits, smallest first."""
    if count >= len(values):
        return np.argsort(values)
    near = (values <= (2**63 - 1) * min(2 * int(count) + 20, len(values)) // len(values)).nonzero()[0]
    if len(near) < count:  # bits are even, so that cut is all but sure to leave enough
        near = np.arange(len(values))
    return near[values[near].argsort()[:count]]
