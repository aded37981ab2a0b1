"""Flower's own grid, link state and ClientApps in one process, as its simulation engine arranges them."""

import copy
import secrets
import threading
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from flwr.app import ArrayRecord, Context, Error, Message, MetricRecord, RecordDict
from flwr.client import NumPyClient
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters, parameters_to_ndarrays
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID, ErrorCode
from flwr.server import LegacyContext, Server, ServerConfig, SimpleClientManager
from flwr.server import strategy as legacy_strategies
from flwr.server.compat import start_grid
from flwr.server.superlink.linkstate import LinkStateFactory
from flwr.server.workflow import DefaultWorkflow
from flwr.serverapp import strategy as strategies
from flwr.supercore.constant import FLWR_IN_MEMORY_DB_NAME, NOOP_FEDERATION_ID, TaskType
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.grid import InMemoryGrid

from cohortd.adapters import flower, flower_legacy


@dataclass
class Site:
    name: str
    node: int
    report: dict = field(default_factory=dict)
    metrics: dict = field(default_factory=lambda: {"train_loss": 1.0})
    on_train: object = lambda: None
    value: float = 1.0
    size: int = 7
    test_loss: float = 99.0
    silent: bool = False
    mods: list = field(default_factory=list)
    describe: object = ...
    """None for an app with no code to describe itself."""
    trained: int = 0
    evaluated: int = 0
    asked: int = 0

    def __post_init__(self):
        self.describe = self.own_description if self.describe is ... else self.describe

    def train(self, config):
        self.config = dict(config)
        self.trained += 1
        self.on_train()
        return [np.full(2, self.value)]

    def own_description(self):
        self.asked += 1
        return {"id": self.name} | self.report


class Federation:
    def __init__(self):
        factory = LinkStateFactory(FLWR_IN_MEMORY_DB_NAME, NoOpFederationManager(), ObjectStoreFactory())
        self.state, self.grid = factory.state(), InMemoryGrid(factory, pull_interval=0.01)
        run = self.state.create_run(
            "", "", "", {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        self.grid.set_run(*self.state.get_run_info(run_ids=[run]))
        TaskIdentity.task_id, TaskIdentity.run_id, TaskIdentity.node_id = 1, run, SUPERLINK_NODE_ID
        self.sites, self._stop = [], threading.Event()
        self.api = None

    def connect(self, *names, **settings):
        for name in names:
            node = self.state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, secrets.token_bytes(32), 3600)
            self.state.acknowledge_node_heartbeat(node, 3600)
            self.sites.append(Site(name, node, **settings))
            threading.Thread(target=self._serve, args=[self.sites[-1]], daemon=True).start()
        return self.sites[-len(names) :]

    def trained(self):
        counts = defaultdict(int)
        for site in self.sites:
            counts[site.name] += site.trained
        return dict(counts)

    def _serve(self, site):
        state = RecordDict()
        while not self._stop.wait(0.01):
            for message in [] if site.silent else self.state.get_message_ins(site.node, None):
                context = Context(message.metadata.run_id, site.node, {}, state, {})
                try:
                    reply = self.api.client_app(site)(copy.deepcopy(message), context)  # as if sent
                except Exception as error:
                    reply = Message(
                        Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, str(error)), reply_to=message
                    )
                reply.metadata.__dict__["_message_id"] = str(uuid.uuid4())
                self.state.store_message_res(reply)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop.set()


class MessageApi:
    wrap, strategies, malicious = flower.CohortdStrategy, strategies, "num_malicious_nodes"

    @staticmethod
    def fedavg(fraction=1.0, minimum=1, evaluate=0.0, kind=strategies.FedAvg, **settings):
        return kind(
            fraction_train=fraction,
            fraction_evaluate=evaluate,
            min_train_nodes=minimum,
            min_evaluate_nodes=1,
            min_available_nodes=minimum,
            **settings,
        )

    @staticmethod
    def private(strategy, clients):
        return strategies.DifferentialPrivacyServerSideFixedClipping(strategy, 0.1, 10.0, clients)

    @classmethod
    def run(cls, federation, strategy, rounds=1, timeout=60):
        """The final model's first weight."""
        federation.api = cls
        arrays = strategy.start(federation.grid, ArrayRecord([np.zeros(2)]), rounds, timeout).arrays
        return arrays.to_numpy_ndarrays()[0][0] if arrays else 0.0

    @staticmethod
    def client_app(site):
        app = ClientApp(mods=site.mods)

        @app.train()
        def train(message, context):
            arrays, metrics = (
                ArrayRecord(site.train(message.content["config"])),
                MetricRecord({"num-examples": site.size, **site.metrics}),
            )
            return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)

        @app.evaluate()
        def evaluate(message, context):
            site.evaluated += 1
            metrics = MetricRecord({"num-examples": 99, "loss": site.test_loss})
            return Message(RecordDict({"metrics": metrics}), reply_to=message)

        if site.describe:
            app.query("cohortd")(lambda message, context: flower.self_report(message, **site.describe()))
        return app


class LegacyApi:
    wrap, strategies, malicious = flower_legacy.CohortdStrategy, legacy_strategies, "num_malicious_clients"

    @staticmethod
    def fedavg(fraction=1.0, minimum=1, evaluate=0.0, kind=legacy_strategies.FedAvg, **settings):
        return kind(
            fraction_fit=fraction,
            fraction_evaluate=evaluate,
            min_fit_clients=minimum,
            min_evaluate_clients=1,
            min_available_clients=minimum,
            initial_parameters=ndarrays_to_parameters([np.zeros(2)]),
            **settings,
        )

    @staticmethod
    def private(strategy, clients):
        return legacy_strategies.DifferentialPrivacyServerSideFixedClipping(strategy, 0.1, 10.0, clients)

    @classmethod
    def run(cls, federation, strategy, rounds=1, timeout=60, manager=None):
        federation.api = cls
        server = Server(
            client_manager=SimpleClientManager() if manager is None else manager, strategy=strategy
        )
        start_grid(grid=federation.grid, server=server, config=ServerConfig(rounds, timeout))
        return parameters_to_ndarrays(server.parameters)[0][0]

    @staticmethod
    def client_app(site):
        class Client(NumPyClient):
            def get_parameters(self, config):
                return [np.zeros(2)]

            def fit(self, parameters, config):
                return site.train(config), site.size, site.metrics

            def evaluate(self, parameters, config):
                site.evaluated += 1
                return site.test_loss, 99, {}

        if site.describe:
            Client.get_properties = lambda self, config: site.describe()
        return ClientApp(lambda context: Client().to_client(), mods=site.mods)


class WorkflowApi(LegacyApi):
    @classmethod
    def run(cls, federation, strategy, rounds=1, fit_workflow=None):
        federation.api = cls
        context = Context(federation.grid.run.run_id, 1, {}, RecordDict(), {})
        context = LegacyContext(context, ServerConfig(rounds), strategy)
        DefaultWorkflow(fit_workflow)(federation.grid, context)
        return context.state.array_records["parameters"].to_numpy_ndarrays()[0][0]


def slowly(seconds):
    return lambda: time.sleep(seconds)


def crash():
    raise RuntimeError("out of memory")


def stats(job, sites):
    return job.stats([site.node for site in sites])
