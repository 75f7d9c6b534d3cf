"""Tells a silent peer from one that is gone, which ZeroMQ's sockets hide."""

import zmq
from zmq.utils.monitor import recv_monitor_message

PATIENCE_MS = 200  # Of silence, between checks that the other side is still there.


class Peers:
    """Counts a socket's connections. Make it before binding or connecting."""

    def __init__(self, socket: "zmq.Socket[bytes]") -> None:
        self._socket, self._count = socket, 0
        self._monitor = socket.get_monitor_socket(
            zmq.EVENT_ACCEPTED | zmq.EVENT_CONNECTED | zmq.EVENT_DISCONNECTED
        )
        self._monitor.linger = 0
        self.departures = 0

    def count(self) -> int:
        while self._monitor.poll(0):
            left = recv_monitor_message(self._monitor)["event"] == zmq.EVENT_DISCONNECTED
            self._count += -1 if left else 1
            self.departures += left
        return self._count

    def close(self) -> None:
        self._socket.disable_monitor()
        self._monitor.close()
