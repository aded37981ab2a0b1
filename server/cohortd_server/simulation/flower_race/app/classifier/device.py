"""Slows a node to the speed of the device that it stands for."""

import time
from collections.abc import Callable

import numpy as np
from flwr.app import Context, Message


def at_device_speed(
    message: Message, context: Context, app: Callable[[Message, Context], Message]
) -> Message:
    """A Flower mod. The node's file holds the seconds that its device needs for each round's tasks."""
    started, kind = time.time(), message.metadata.message_type
    server_round = int(str(message.content["config"]["server-round"]))
    with np.load(str(context.node_config["data"])) as file:
        seconds = file[f"{kind}_seconds"].take(server_round, mode="wrap")
    reply = app(message, context)
    time.sleep(max(0, started + seconds - time.time()))
    with open(str(context.node_config["task-log"]), "a") as log:
        log.write(f"{server_round},{context.node_config['partition-id']},{kind},{seconds},{time.time()}\n")
    return reply
