"""Makes a Python process refuse to look up or reach any host but this one.

Python runs this file at start-up when its folder is on PYTHONPATH, where `loopback_only` puts it.
"""

import os
import sys
from ipaddress import ip_address, ip_network

REFUSALS_VARIABLE = "REFUSED_HOSTS_FILE"
# The link to the network namespace of tests/chaos/far_host.py.
_FAR_HOST = ip_network("198.18.0.0/16")
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
# The place of the address among each event's arguments.
_ADDRESS_AT = {"socket.connect": 1, "socket.sendto": 1, "socket.sendmsg": 1, "socket.getnameinfo": 0}
_EVENTS = frozenset((*_LOOKUPS, *_ADDRESS_AT))


def refused_host(event, arguments):
    """The other host that this audit event would look up or reach, or None."""
    if event in _LOOKUPS:
        host = arguments[0]
    elif event in _ADDRESS_AT and isinstance(arguments[_ADDRESS_AT[event]], tuple):
        host = arguments[_ADDRESS_AT[event]][0]
    else:
        return None
    host = host.decode(errors="replace") if isinstance(host, bytes) else host
    return host if isinstance(host, str) and not _is_this_machine(host) else None


def _is_this_machine(host):
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower() in ("", "localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified or address in _FAR_HOST


def refuse_other_hosts(event, arguments):
    """An audit hook. It lets pip through. uv and conda's installer use no Python sockets."""
    if event in _EVENTS and (host := refused_host(event, arguments)) and "pip._internal" not in sys.modules:
        message = f"Tests may reach only loopback, and process {os.getpid()} tried {host} ({event})."
        if path := os.environ.get(REFUSALS_VARIABLE):
            with open(path, "a", encoding="utf-8") as refusals:  # noqa: PTH123
                print(message, file=refusals)
        # An OSError would pass for an outage, and be retried.
        raise RuntimeError(message)


if __name__ == "sitecustomize":
    sys.addaudithook(refuse_other_hosts)
