"""Where `AgentHarness` keeps its sessions."""

from pathlib import Path

from turnlane.core.errors import ConfigError
from turnlane.sdk.stores.base import Store, StoreError
from turnlane.sdk.stores.memory import SessionStore

_FORMS = "memory://, json:///chat.json, sqlite:///chat.db, redis://HOST/0 or postgresql://USER@HOST/DATABASE"


def open_store(url: str, *, create: bool = True) -> Store:
    """Open the store that a URL names.

    Without `create`, a file that is not there is an error. A driver loads only when it is needed.
    """
    scheme, _, rest = url.partition("://")
    match scheme if "://" in url or url == "memory" else None:
        case "memory":
            return SessionStore()
        case "sqlite" if rest in ("", "/:memory:"):
            return SessionStore()
        case "json":
            from turnlane.sdk.stores.json_file import JsonStore

            return JsonStore(_path(scheme, rest, create))
        case "sqlite":
            from turnlane.sdk.stores.sqlite import SqliteStore

            return SqliteStore(_path(scheme, rest, create))
        case "redis" | "rediss" | "unix":
            from turnlane.sdk.stores.redis import RedisStore

            return RedisStore(url)
        case "postgresql" | "postgres" | "postgresql+psycopg":
            from turnlane.sdk.stores.postgres import PostgresStore

            return PostgresStore(f"postgresql://{rest}")
    # The URL is not repeated, as it may hold a password.
    raise ConfigError(f"The store must be a URL of one of these forms: {_FORMS}.")


def _path(scheme: str, rest: str, create: bool) -> Path:
    if not rest.startswith("/") or rest == "/":
        raise ConfigError(f"Write {scheme}:///FILE for a relative path, or {scheme}:////FOLDER/FILE.")
    path = Path(rest[1:]).expanduser().resolve()
    if not create and not path.exists():
        raise StoreError(f"There is no store at {path}. An absolute path takes four slashes: {scheme}:////")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot make the folder {path.parent}: {error.strerror}.") from error
    return path
