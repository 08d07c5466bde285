"""Structured logs. Pass ids through `extra`; never message text or secrets."""

import json
import logging
import traceback
from datetime import UTC, datetime

from turnlane.config.settings import Settings

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "data"}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        trace = _trace(record.exc_info[1]) if record.exc_info and record.exc_info[1] else None
        if self._as_json:
            head = {"time": time, "level": record.levelname.lower(), "event": record.getMessage()}
            return json.dumps(head | fields | ({"trace": trace} if trace else {}), default=str)
        pairs = "".join(
            f" {key}={json.dumps(value, ensure_ascii=False, default=str)}" for key, value in fields.items()
        )
        line = f"{time[11:19]} {record.levelname.lower():7} {record.getMessage()}{pairs}"
        return f"{line}\n{trace}" if trace else line


def _trace(error: BaseException) -> str:
    """The frames and the type, without the exception's own words, which may quote a message."""
    return "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__


def configure_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(settings.log_format == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("turnlane").setLevel(settings.log_level.upper())
