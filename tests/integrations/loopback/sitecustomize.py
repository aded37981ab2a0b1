"""On the path of each framework process that a test starts, this keeps its Python sockets on loopback.

NVFlare looks for free ports on every interface, and for its own address with a socket aimed outside. It has
no setting for either, and makes do with 127.0.0.1.
"""

import socket
import sys

_LOCAL = ("127.0.0.1", "localhost", "::1")
_bind = socket.socket.bind


def _bind_locally(self, address):
    _bind(self, ("127.0.0.1", address[1]) if self.family == socket.AF_INET else address)


def _refuse_other_hosts(event, args):
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event == "socket.getaddrinfo":
        host = args[0]
    else:
        return
    if host is not None and host not in _LOCAL:
        raise OSError(f"tests stay on loopback, and {host} is not")


socket.socket.bind = _bind_locally
sys.addaudithook(_refuse_other_hosts)
