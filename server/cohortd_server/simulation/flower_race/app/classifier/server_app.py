"""An ordinary ServerApp, and the lines that add cohortd to it."""

import time

from flwr.app import ArrayRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg, Strategy

from cohortd import Client
from cohortd.adapters.flower import CohortdStrategy

from . import task

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    strategy: Strategy = FedAvg(
        fraction_train=float(config["fraction-train"]), fraction_evaluate=float(config["fraction-evaluate"])
    )
    if address := str(config["cohortd"]):
        job = Client(address).job("classifier")
        strategy = CohortdStrategy(strategy, job)

    test = task.load(config["test-data"])

    def score(server_round: int, arrays: ArrayRecord) -> MetricRecord:
        accuracy = float(task.new_model(test, arrays).score(*test))
        with open(str(config["accuracy-log"]), "a") as log:
            log.write(f"{time.time()},{accuracy}\n")
        return MetricRecord({"accuracy": accuracy})

    while len(list(grid.get_node_ids())) < int(config["nodes"]):
        time.sleep(0.5)
    model = task.new_model(test, seed=int(config["seed"]))
    strategy.start(grid, task.weights(model), num_rounds=1_000_000, evaluate_fn=score)  # until it is stopped
