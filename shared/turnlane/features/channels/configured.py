"""The channels of the agents file with their adapters, and the addresses at which their replies are delivered."""

import sys
from importlib import import_module
from typing import NamedTuple
from urllib.parse import quote, unquote

from turnlane.config.agents import Config
from turnlane.core.errors import ConfigError
from turnlane.core.ids import SessionKey, check_name
from turnlane.core.validation import suggest
from turnlane.features.channels.adapter import Adapter
from turnlane.features.channels.events import FromPerson

_PLATFORMS = f"{__package__}.platforms"
_KINDS = {
    "telegram": f"{_PLATFORMS}.telegram:Telegram",
    "whatsapp": f"{_PLATFORMS}.whatsapp:WhatsApp",
    "slack": f"{_PLATFORMS}.slack:Slack",
}


class OpenChannel(NamedTuple):
    name: str
    adapter: Adapter

    def session_of(self, event: FromPerson) -> SessionKey:
        """The session that the event belongs to.

        Raises InvalidRequest for an empty id, which different people would share.
        """
        for given in (event.person, event.conversation):
            check_name(given, "An id on the platform", "id")
        scope = check_name(f"{self.name}:{event.group or event.person}", "A scope", "id")
        session_id = check_name(f"{self.name}:{event.conversation}", "A session id", "id")
        return SessionKey(self.adapter.settings.tenant, scope, session_id)

    def address(self, conversation: str) -> str:
        """What a turn has in place of a callback URL."""
        return f"channel://{self.name}/{quote(conversation, safe=':+@')}"

    def without_secrets(self, message: str) -> str:
        for secret in filter(None, (self.adapter.token, self.adapter.secret)):
            message = message.replace(secret, "***")
        return message


class Channels:
    """All channels of the agents file. Making this checks each one's settings."""

    def __init__(self, config: Config) -> None:
        self.by_name = {name: OpenChannel(name, load_adapter(config, name)) for name in config.channels}

    def at(self, address: str, tenant: str) -> tuple[OpenChannel, str] | None:
        """The channel and the conversation at an address, or None if the name is gone, or is now another tenant's."""
        name, _, conversation = address.removeprefix("channel://").partition("/")
        channel = self.by_name.get(name)
        return (
            (channel, unquote(conversation))
            if channel and channel.adapter.settings.tenant == tenant
            else None
        )


def load_adapter(config: Config, name: str) -> Adapter:
    settings = config.channels[name]
    try:
        kind = _import(config, settings.kind)
        if unknown := settings.options.keys() - set(kind.options):
            hint = suggest(min(unknown), kind.options)
            raise ConfigError(f'it has no option "{min(unknown)}". {hint} Change options')
        if settings.poll and kind.listen is Adapter.listen:
            raise ConfigError("this kind of channel cannot poll, and needs a webhook. Remove poll")
        return kind(settings)
    except ConfigError as error:
        raise ConfigError(f'channel "{name}": {error.message} under [channels.{name}].') from None


def _import(config: Config, kind: str) -> type[Adapter]:
    module, _, name = _KINDS.get(kind, kind).partition(":")
    if not name:
        raise ConfigError(f'there is no kind "{kind}". {suggest(kind, _KINDS)} Or write "module:Class"')
    if kind not in _KINDS and config.folder and str(config.folder) not in sys.path:
        sys.path.insert(0, str(config.folder))
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise ConfigError(f'kind "{kind}" cannot be imported ({error}). Fix it, or change kind') from None
    if not (isinstance(found, type) and issubclass(found, Adapter)) or found.__abstractmethods__:
        needed = ", ".join(sorted(Adapter.__abstractmethods__))
        raise ConfigError(f'kind "{kind}" must be a subclass of Adapter that has {needed}. Change kind')
    return found
