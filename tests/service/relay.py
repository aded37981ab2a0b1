"""A gRPC hop in front of a real replica, at which a test can watch calls and lose their replies."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc


class Relay(grpc.GenericRpcHandler):
    def __init__(self, channel, after):
        self.answered, self.address = [], ""
        self._channel, self._after = channel, after

    def service(self, details):
        def forward(request, context):
            try:
                answer = self._channel.unary_unary(details.method)(request)
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())
            self.answered.append((details.method.rpartition("/")[2], request, answer))
            self._after(context)
            return answer

        return grpc.unary_unary_rpc_method_handler(forward)


@contextmanager
def relay(target, after=lambda context: None):
    """`after` runs between the replica's answer and the reply to the caller."""
    with grpc.insecure_channel(target) as channel:
        hop = Relay(channel, after)
        server = grpc.server(ThreadPoolExecutor(4), [hop])
        hop.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            yield hop
        finally:
            server.stop(0).wait()
