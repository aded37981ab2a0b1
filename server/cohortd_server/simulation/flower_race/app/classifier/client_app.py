"""An ordinary ClientApp, which knows nothing of cohortd."""

from flwr.app import Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from . import task
from .device import at_device_speed

app = ClientApp(mods=[at_device_speed])


@app.train()
def train(message: Message, context: Context) -> Message:
    data = task.load(context.node_config["data"])
    model = task.new_model(data, message.content.array_records["arrays"])
    model.partial_fit(*data)  # one epoch
    metrics = MetricRecord({"train_loss": float(model.loss_), "num-examples": len(data[1])})
    return Message(RecordDict({"arrays": task.weights(model), "metrics": metrics}), reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    data = task.load(context.node_config["data"])
    model = task.new_model(data, message.content.array_records["arrays"])
    metrics = MetricRecord({"accuracy": float(model.score(*data)), "num-examples": len(data[1])})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)
