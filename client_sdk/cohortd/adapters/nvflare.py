"""cohortd for NVFlare's FedAvg."""

import dataclasses
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nvflare.apis.fl_constant import FLContextKey
from nvflare.app_common.abstract.fl_model import FLModel
from nvflare.app_common.app_event_type import AppEventType
from nvflare.app_common.workflows.fedavg import FedAvg
from nvflare.fuel.utils.class_utils import get_component_init_parameters

import cohortd
from cohortd.adapters.assumptions import Assumptions
from cohortd.adapters.metrics import MetricReader, check_keys
from cohortd.adapters.nvflare_task import FollowedTask
from cohortd.adapters.outbox import Outbox
from cohortd.adapters.roster import NodeLink, Roster
from cohortd.adapters.rounds import STRAGGLER_SECONDS, Rounds, check_seconds
from cohortd.adapters.shadow import ShadowRounds
from cohortd.adapters.sizing import WantedSize, check_names
from cohortd.client import DEFAULT_TARGET, Client
from cohortd.columns import ClientId
from cohortd.errors import InvalidRequest
from cohortd.inputs import Candidates
from cohortd.transport.channels import Tls

__all__ = ["CohortdFedAvg", "use_cohortd"]

_TYPE = "cohortd_type"
_PRIVACY_FILTERS = {"SVTPrivacy", "PercentilePrivacy"}


class _Aborted(Exception):
    """The job was aborted before a round had its sites."""


class CohortdFedAvg(FedAvg):  # type: ignore[misc]
    """FedAvg on the sites that cohortd selects. Other arguments are FedAvg's own.

    NVFlare writes a controller's arguments into the job and builds it again on the server. So this takes
    names rather than a connection, and reads its token from `COHORTD_TOKEN` there.
    """

    def __init__(
        self,
        *args: Any,
        job: str,
        target: str | Sequence[str] = DEFAULT_TARGET,
        population: str = "default",
        server: str = "default",
        strategy: str | None = None,
        params: Mapping[str, Any] | None = None,
        fallback: bool = False,
        priority: int = 0,
        weight: float = 1.0,
        options: Mapping[str, Any] | None = None,
        metric_keys: Mapping[str, str] | None = None,
        wait_seconds: float | None = None,
        straggler_seconds: float = STRAGGLER_SECONDS,
        deadline: bool = True,
        private: bool = False,
        shadow: bool = False,
        client_options: Mapping[str, Any] | None = None,
        tls_files: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        """`target` and `client_options` go to `Client`, and `options` to each `job.select`.

        `job`, `population`, `server`, `strategy`, `params`, `fallback`, `priority` and `weight` go to
        `Client.job`. `metric_keys`, `wait_seconds`, `straggler_seconds`, `deadline` and `private` are as for
        Flower. `tls_files` has paths on the server for the fields of `Tls`; an empty one trusts the system's
        roots. With `shadow`, FedAvg samples and waits as it would alone, and the job only observes.
        """
        super().__init__(*args, **kwargs)
        check_names(options or {})
        check_keys(metric_keys)
        check_seconds(wait_seconds=wait_seconds, straggler_seconds=straggler_seconds)
        if "token" in (client_options or {}):
            raise InvalidRequest("a token would be saved with the job: set COHORTD_TOKEN on the server")
        # NVFlare finds each argument in the attribute of the same name.
        self.job, self.target, self.population, self.server = job, target, population, server
        self.strategy, self.params, self.options = strategy, params, _to_json(options)
        self.fallback, self.metric_keys, self.wait_seconds = fallback, metric_keys, wait_seconds
        self.priority, self.weight = priority, weight
        self.client_options, self.tls_files = client_options, tls_files
        self.straggler_seconds, self.deadline, self.private = straggler_seconds, deadline, private
        self.shadow = shadow
        self._followed: list[FollowedTask] = []
        self._drew_nobody = self._is_selecting = False

    def describe(self, sites: list[str]) -> Candidates | Iterable[ClientId]:
        """Override this to add resource columns, or to give sites other ids than their names."""
        return sites

    def run(self) -> None:
        with self._selecting():
            super().run()

    def control_flow(self, *args: Any, **kwargs: Any) -> None:
        """A subclass may have a `run` of its own, which never calls this one."""
        self.run = self._selecting()(self.run)  # type: ignore[method-assign]
        super().control_flow(*args, **kwargs)

    @contextmanager
    def _selecting(self) -> Iterator[None]:
        if self._is_selecting:
            yield
            return
        with self._connect() as client:
            job = client.job(
                self.job,
                population=self.population,
                server=self.server,
                strategy=self.strategy,
                params=self.params,
                fallback=self.fallback,
                priority=self.priority,
                weight=self.weight,
            )
            self._rounds = rounds = (ShadowRounds if self.shadow else Rounds)(
                job,
                Roster(self.describe),
                _from_json(self.options or {}),
                metrics=MetricReader(self.metric_keys),
                assumed=Assumptions(private=self.private or self._sites_filter_for_privacy()),
                outbox=Outbox(),
                deadline=self.deadline,
                wait_seconds=self.wait_seconds,
                straggler_seconds=self.straggler_seconds,
            )
            try:
                self._is_selecting = True
                yield
            except _Aborted:
                self.info("Aborted before the round had its sites.")
            finally:
                self._is_selecting = False
                rounds.end()
                rounds.free_stragglers()  # the end of the job stops their training
                rounds.part()

    def sample_clients(self, num_clients: int | None = None) -> list[str]:
        self._rounds.end()
        if isinstance(self._rounds, ShadowRounds):
            own: list[str] = super().sample_clients(num_clients)
            self._rounds.observe(NodeLink(self._connected), own)
            return own
        self._pause(0)  # FedAvg can start another round after an abort
        # Like FedAvg, make do when fewer sites are connected than are asked for.
        listed = max(1, len(self.engine.get_clients()))
        wanted = WantedSize(minimum=min(num_clients or listed, listed))
        sites = self._rounds.select(NodeLink(self._connected, pause=self._pause), wanted)
        self.info(f"cohortd selected {sites}")
        # An empty draw is a round too. To draw again would raise every site's chance above the stated one.
        self._drew_nobody = not sites
        return sites

    def event(self, event_type: str) -> None:
        if event_type == AppEventType.BEFORE_AGGREGATION:
            self._rounds.end()
        super().event(event_type)

    def broadcast(self, task: Any, fl_ctx: Any, targets: Any = None, *args: Any, **kwargs: Any) -> None:
        if self._drew_nobody:
            return
        round_ = self._rounds.current
        if round_.has_spares:  # or the first site that fails would end the job
            self._current_min_responses = round_.quorum
        sizes_given = bool(self.aggregation_weights)
        followed = FollowedTask(
            task, targets, round_, self._rounds.size_factors(), sizes_given, self.abort_signal
        )
        self._followed = [*(other for other in self._followed if other.task.is_standing), followed]
        super().broadcast(task, fl_ctx, targets, *args, **kwargs)

    def broadcast_and_wait(self, task: Any, *, abort_signal: Any = None, **kwargs: Any) -> None:
        """For a subclass that runs its rounds with `send_model_and_wait`."""
        self.broadcast(task, **kwargs)
        while (
            task.is_standing and not self._followed[-1].is_left_behind() and not self.abort_signal.triggered
        ):
            time.sleep(self._task_check_period)

    def get_num_standing_tasks(self) -> int:
        """Those that the round waits for."""
        standing: int = super().get_num_standing_tasks()  # first, so that a race can only count too many
        return standing - sum(each.is_left_behind() and each.task.is_standing for each in self._followed)

    def _get_aggregated_result(self) -> FLModel:
        if self._drew_nobody:
            return FLModel(current_round=self.current_round, meta={"nr_aggregated": 0})
        return super()._get_aggregated_result()

    def update_model(self, model: FLModel, aggr_result: FLModel) -> FLModel:
        return model if self._drew_nobody else super().update_model(model, aggr_result)

    def _sites_filter_for_privacy(self) -> bool:
        """The server has the sites' configuration too, unless they have apps of their own."""
        app = self.fl_ctx.get_prop(FLContextKey.APP_ROOT)
        configs = Path(app).glob("config/config_fed_client.*") if app else ()
        return any(name in config.read_text() for config in configs for name in _PRIVACY_FILTERS)

    def _connect(self) -> Client:
        settings: dict[str, Any] = {"token": os.environ.get("COHORTD_TOKEN"), **(self.client_options or {})}
        if self.tls_files is not None:
            settings["tls"] = Tls(**{name: Path(path).read_bytes() for name, path in self.tls_files.items()})
        return Client(self.target, **settings)

    def _connected(self) -> list[str]:
        return [client.name for client in self.engine.get_clients()]

    def _pause(self, seconds: float) -> None:
        if self.abort_signal.triggered:
            raise _Aborted
        time.sleep(seconds)


def use_cohortd(recipe: Any, **settings: Any) -> None:
    """Replaces a FedAvg recipe's controller with a `CohortdFedAvg` that has its arguments and `settings`."""
    fed_job = recipe._job  # a recipe has no public way to its controller
    workflows = fed_job._deploy_map["server"].app_config.workflows
    plain = [workflow for workflow in workflows if type(workflow.controller) is FedAvg]
    if len(plain) != 1:
        found = ", ".join(type(workflow.controller).__name__ for workflow in workflows)
        raise InvalidRequest(f"the recipe runs {found}, not one plain FedAvg: subclass CohortdFedAvg instead")
    old = plain[0].controller
    kept = {
        name: vars(old)[key]
        for name in get_component_init_parameters(old).keys() - {"args", "kwargs"}
        for key in (f"_{name}", name)
        if key in vars(old)
    }
    kept["private"] = _has_privacy_filter(fed_job)
    plain[0].controller = CohortdFedAvg(**kept | settings)
    plain[0].controller.set_communicator(old.communicator)
    # Or NVFlare would copy some of the SDK's files into the job.
    fed_job.set_app_packages([*fed_job.job.app_packages, "cohortd"])


def _has_privacy_filter(fed_job: Any) -> bool:
    return any(
        kind.__name__ in _PRIVACY_FILTERS
        for app in fed_job._deploy_map.values()
        for _, filters in app.app_config.task_result_filters
        for result_filter in filters
        for kind in type(result_filter).__mro__
    )


def _to_json(value: Any) -> Any:
    """Options such as `Filters` as plain values, each with the name of its class."""
    if dataclasses.is_dataclass(value):
        return {_TYPE: type(value).__name__, **_to_json(vars(value))}
    if isinstance(value, Mapping):
        return {name: _to_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(_to_json, value))
    return value.tolist() if hasattr(value, "tolist") else value


def _from_json(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_from_json, value))
    if not isinstance(value, Mapping):
        return value
    fields = {name: _from_json(item) for name, item in value.items() if name != _TYPE}
    if _TYPE not in value:
        return fields
    kind: Any = getattr(cohortd, value[_TYPE], None)
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
        raise InvalidRequest(f"{_TYPE} is {value[_TYPE]!r}: name an option's class, such as 'Filters'")
    return kind(**fields)
