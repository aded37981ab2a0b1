"""An ordinary app in Flower's simulation, on nodes of unequal speed. It does not use cohortd yet."""

import random
import time

from classifier import task
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation

NODES, ROUNDS, TARGET = 20, 30, 0.88

client_app = ClientApp()
server_app = ServerApp()


@client_app.train()
def train(message: Message, context: Context) -> Message:
    site = str(context.node_config["partition-id"])
    time.sleep(random.Random(site).lognormvariate(0, 0.7))  # phones differ about this much
    data = task.load(site, size=20, evenness=0.5)
    [weights] = message.content.array_records["arrays"].to_numpy_ndarrays()
    weights, loss = task.fit(weights, data, work=0.05)
    metrics = MetricRecord({"train_loss": loss, "num-examples": len(data[1])})
    return Message(RecordDict({"arrays": ArrayRecord([weights]), "metrics": metrics}), reply_to=message)


@server_app.main()
def main(grid: Grid, context: Context) -> None:
    strategy = FedAvg(fraction_train=0.25, fraction_evaluate=0.0, min_available_nodes=NODES)

    def score(server_round: int, arrays: ArrayRecord) -> MetricRecord:
        return MetricRecord({"accuracy": task.accuracy(*arrays.to_numpy_ndarrays()), "at": time.time()})

    result = strategy.start(grid, ArrayRecord([task.initial_weights()]), ROUNDS, evaluate_fn=score)
    # Times count from the end of the first round, which waits for Ray to start.
    _, first, *scores = result.evaluate_metrics_serverapp.values()
    reached = [it["at"] - first["at"] for it in scores if it["accuracy"] >= TARGET]
    print(f"Reached {TARGET:.0%} after {reached[0]:.0f} s." if reached else f"Did not reach {TARGET:.0%}.")
    print(f"Ended at {scores[-1]['accuracy']:.1%} after {scores[-1]['at'] - first['at']:.0f} s.")


if __name__ == "__main__":
    # Five nodes train at once, however many processors there are.
    resources = {"init_args": {"num_cpus": 5}, "client_resources": {"num_cpus": 1}}
    run_simulation(server_app, client_app, NODES, backend_config=resources)
