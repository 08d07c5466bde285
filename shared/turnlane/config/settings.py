"""Settings, from TURNLANE_* environment variables."""

import base64
import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from turnlane.config.agents import DEFAULT_CALL_SECONDS
from turnlane.config.callback_addresses import CallbackAddresses
from turnlane.config.origins import as_origin
from turnlane.core.errors import ConfigError
from turnlane.core.validation import first_problem

CommaList = Annotated[tuple[str, ...], NoDecode]

_PREFIX = "TURNLANE_"
# Kubernetes sets such variables in every pod, for each service whose name starts with "turnlane".
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT)\w*=|_PORT_\d+_\w+=|_PORT=tcp://")


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True)

    database_url: str | None = Field(default=None, repr=False)
    redis_url: str | None = Field(default=None, repr=False)
    data_dir: Path | None = None
    config: Path | None = None
    operator_key: str | None = Field(default=None, repr=False)
    api_key: str | None = Field(default=None, repr=False)
    url: str | None = None
    webhook_secret: str | None = Field(default=None, repr=False)
    callback_allow: CommaList = ()
    cors_origins: CommaList = ()
    signing_keys: CommaList = Field(default=(), repr=False)

    encryption_keys: CommaList = Field(default=(), repr=False)
    database_connections: int = Field(default=8, ge=2)
    lease_seconds: float = Field(default=10, ge=1)
    drain_seconds: float = Field(default=25, ge=0)
    callback_timeout_seconds: float = Field(default=15, gt=0, le=300)
    max_session_backlog: int = Field(default=10_000, ge=1)
    max_tenant_backlog: int = Field(default=200_000, ge=1)
    max_waiting_clients: int = Field(default=10_000, ge=1)
    stalled_client_seconds: float = Field(default=60, ge=1)
    blocked_loop_seconds: float = Field(default=30, ge=1)
    files_url: str | None = Field(default=None, repr=False)
    max_file_mb: float = Field(default=20, gt=0, le=100)
    retention_days: float = Field(default=30, gt=0, le=36_500)
    audit_days: float = Field(default=365, gt=0, le=36_500)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["json", "text"] = "json"

    @field_validator("callback_allow", "cors_origins", "signing_keys", "encryption_keys", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        if isinstance(value, str):
            return tuple(item.strip() for item in value.split(",") if item.strip())
        return value

    @field_validator("callback_allow")
    @classmethod
    def _check_callback_allow(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        CallbackAddresses(entries)
        return entries

    @field_validator("encryption_keys")
    @classmethod
    def _check_encryption_keys(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        if any(len(key) < 32 for key in keys):
            raise ValueError("needs keys of at least 32 characters, as from: openssl rand -hex 32")
        return keys

    @field_validator("cors_origins")
    @classmethod
    def _check_cors_origins(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(as_origin, entries))

    @field_validator("database_url")
    @classmethod
    def _check_database_url(cls, url: str | None) -> str | None:
        if url and not url.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
            raise ValueError("must start with postgresql://")
        return url and "postgresql://" + url.partition("://")[2]

    @field_validator("redis_url")
    @classmethod
    def _check_redis_url(cls, url: str | None) -> str | None:
        if url and not url.startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("must start with redis://, rediss:// or unix://")
        return url

    @field_validator("files_url")
    @classmethod
    def _check_files_url(cls, url: str | None) -> str | None:
        if url and not url.startswith(("s3://", "file:///")):
            raise ValueError("must start with s3:// or file:///")
        return url

    @field_validator("webhook_secret")
    @classmethod
    def _check_webhook_secret(cls, secret: str | None) -> str | None:
        try:
            if secret is None or (
                secret.startswith("whsec_") and base64.b64decode(secret[6:], validate=True)
            ):
                return secret
        except ValueError:
            pass
        raise ValueError('must be "whsec_" and then base64, as from: echo whsec_$(openssl rand -base64 32)')

    @property
    def max_file_bytes(self) -> int:
        return int(self.max_file_mb * 2**20)

    @property
    def stopping_seconds(self) -> float:
        """How long a worker may take to stop: it drains, and lets its tool calls finish."""
        return max(self.drain_seconds, DEFAULT_CALL_SECONDS)

    def require_database_url(self) -> str:
        return self.database_url or _missing("TURNLANE_DATABASE_URL", "postgresql://USER@HOST/DATABASE")

    def require_redis_url(self) -> str:
        return self.redis_url or _missing("TURNLANE_REDIS_URL", "redis://HOST:6379/0")


def _missing(name: str, example: str) -> str:
    raise ConfigError(f"{name} is not set. Set it to {example}, or start `turnlane up` first.")


def unknown_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Map each TURNLANE_* variable that is not a setting to the setting whose name is nearest."""
    known = [name.upper() for name in Settings.model_fields]
    return {
        name: _PREFIX + difflib.get_close_matches(rest, known, n=1, cutoff=0)[0]
        for name, value in environment.items()
        if name.upper().startswith(_PREFIX)
        and (rest := name.upper().removeprefix(_PREFIX)) not in known
        and not _SERVICE_LINK.search(f"{name}={value}")
    }


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        name, problem = first_problem(error)
        raise ConfigError(f"TURNLANE_{name.upper()} {problem}") from None
