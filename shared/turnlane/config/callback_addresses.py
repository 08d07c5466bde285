"""Where callbacks may go: public addresses, and what TURNLANE_CALLBACK_ALLOW names."""

import re
import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

from turnlane.config.agents import Config
from turnlane.core.errors import ConfigError, InvalidRequest
from turnlane.core.urls import has_hidden_password

Address = IPv4Address | IPv6Address

_HOST_NAME = re.compile(r"([a-z0-9_-]+\.)*[a-z0-9_-]*[a-z][a-z0-9_-]*")
_LOOPBACK = (ip_address("127.0.0.1"), ip_address("::1"))
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# These are not public, although some Python releases call them global. 6to4 (2002::/16) can carry any IPv4 address,
# and the last is a cloud's platform endpoint, which has a public number.
_NOT_PUBLIC = tuple(
    map(
        ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "3fff::/20", "168.63.129.16")
    )
)
_FIX = "Use a public address, or add its host or network to TURNLANE_CALLBACK_ALLOW."


class CallbackAddresses:
    def __init__(self, allowed: Iterable[str]) -> None:
        """Read the allowed entries. Raises ValueError for an entry that is no host name, address or network."""
        self._hosts: set[str] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        for entry in allowed:
            try:
                self._networks.append(ip_network(entry.strip("[]"), strict=False))
            except ValueError:
                if not _HOST_NAME.fullmatch(_plain(entry)):
                    raise ValueError(
                        f'has "{entry}", which is not a host name, an address or a network. Write them with '
                        "no scheme, port or wildcard, as in: bridge,127.0.0.1,10.0.0.0/8"
                    ) from None
                self._hosts.add(_plain(entry))

    def permits(self, host: str, address: Address) -> bool:
        """Whether a callback for `host` may connect to `address`, which that name resolved to."""
        if isinstance(address, IPv6Address) and address.ipv4_mapped:
            address = address.ipv4_mapped
        named = _plain(host) in self._hosts or any(address in network for network in self._networks)
        return named or _is_public(address)

    def plainly_refuses(self, url: str) -> bool:
        """Whether the URL alone, with no look-up, shows that it can never be reached."""
        host = _plain(urlsplit(url).hostname or "")
        known = _known_addresses(host)
        return bool(known) and not any(self.permits(host, address) for address in known)

    def check_url(self, url: str) -> None:
        if has_hidden_password(url):
            message = "callback_url has *** where its password was hidden. Send the URL with its password."
            raise InvalidRequest(message, code="callback_url_refused", param="callback_url")
        if self.plainly_refuses(url):
            message = f"callback_url is a private, loopback or link-local address. {_FIX}"
            raise InvalidRequest(message, code="callback_url_refused", param="callback_url")

    def check_agents(self, config: Config) -> None:
        for name, agent in config.agents.items():
            for key, url in (("callback_url", agent.callback_url), ("inbox_url", agent.inbox_url)):
                if url and self.plainly_refuses(url):
                    raise ConfigError(
                        f'agent "{name}": {key} is a private, loopback or link-local address. {_FIX}'
                    )


def _plain(host: str) -> str:
    return host.lower().removesuffix(".")


def _known_addresses(host: str) -> tuple[Address, ...]:
    if host == "localhost" or host.endswith(".localhost"):
        return _LOOPBACK
    with suppress(ValueError):
        return (ip_address(host),)
    # Resolvers also read 127.1, 0x7f000001 and 2130706433 as addresses.
    with suppress(OSError, ValueError):
        return (IPv4Address(socket.inet_aton(host)),)
    return ()


def _is_public(address: Address) -> bool:
    if address in _NAT64:
        return _is_public(IPv4Address(address.packed[-4:]))
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in net for net in _NOT_PUBLIC)
