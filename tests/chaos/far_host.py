"""A second host on this machine: a network namespace behind a link that can lose every packet."""

import os
import select
import shutil
import socket
import socketserver
import subprocess
import threading
from contextlib import ExitStack, suppress
from functools import cache

# From the range that is set aside for network tests.
_NETWORK = f"198.18.{os.getpid() % 256}"
_NAME = f"turnlane{os.getpid()}"
NEAR, FAR = f"{_NETWORK}.1", f"{_NETWORK}.2"


def _ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True, capture_output=True)


@cache
def is_possible():
    """It takes Linux, iproute2 and root."""
    with suppress(subprocess.CalledProcessError):
        if shutil.which("ip"):
            with FarHost():
                return True
    return False


class FarHost(ExitStack):
    prefix = ("ip", "netns", "exec", _NAME)

    def __enter__(self):
        with ExitStack() as undo:
            _ip(f"netns add {_NAME}")
            undo.callback(_ip, f"netns delete {_NAME}")
            _ip(f"link add {_NAME} type veth peer name far netns {_NAME}")
            undo.callback(_ip, f"link delete {_NAME}")
            _ip(f"address add {NEAR}/30 dev {_NAME}")
            _ip(f"link set {_NAME} up")
            _ip(f"-n {_NAME} address add {FAR}/30 dev far")
            _ip(f"-n {_NAME} link set far up")
            self.push(undo.pop_all())
        return self

    def lose_packets(self):
        """Each end sends its frames to a hardware address that nobody has, so no sender hears of the loss."""
        _ip(f"neighbour replace {FAR} lladdr 02:00:00:00:00:01 dev {_NAME}")
        _ip(f"-n {_NAME} neighbour replace {NEAR} lladdr 02:00:00:00:00:01 dev far")

    def mend(self):
        _ip(f"neighbour delete {FAR} dev {_NAME}")
        _ip(f"-n {_NAME} neighbour delete {NEAR} dev far")

    def reach(self, socket_path):
        """The host and port at which the far host reaches a unix socket of this one."""

        class Relay(socketserver.BaseRequestHandler):
            def handle(self):
                self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with socket.socket(socket.AF_UNIX) as server, suppress(OSError):
                    server.connect(socket_path)
                    other = {server: self.request, self.request: server}
                    while data := (ready := select.select(list(other), [], [])[0][0]).recv(65_536):
                        other[ready].sendall(data)

        relay = socketserver.ThreadingTCPServer((NEAR, 0), Relay)
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        self.callback(relay.server_close)
        self.callback(relay.shutdown)
        return f"{NEAR}:{relay.server_address[1]}"
