"""Turning tracing on, and starting spans. OpenTelemetry is imported only if the environment asks for traces."""

import atexit
import logging
import os
from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Literal, Self

if TYPE_CHECKING:
    from turnlane.tracing.exporting import Tracer

log = logging.getLogger(__name__)

Kind = Literal["internal", "server", "client"]
Attributes = Mapping[str, str | int | float | None]
# The W3C headers `traceparent` and `tracestate`. In this form a span is stored, and passed between processes.
Trace = dict[str, str]

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_tracer: "Tracer | None" = None


class Span:
    """Within `with`, it is the parent of new spans, and it ends with the block."""

    # Whether to add messages, and a tool's arguments and result.
    wants_text = False

    @property
    def trace(self) -> Trace | None:
        return None

    def set(self, attributes: Attributes) -> None:
        """Values that are None are left out."""

    def fail(self, code: str, message: str | None = None) -> None:
        """The message may quote a user's text, so it is sent only if text is wanted."""

    def end(self) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, _: type[BaseException] | None, error: BaseException | None, __: TracebackType | None
    ) -> None:
        pass


NO_SPAN = Span()


def is_tracing() -> bool:
    return _tracer is not None


def start_span(
    name: str,
    attributes: Attributes,
    parent: Mapping[str, str] | None,
    *,
    kind: Kind = "internal",
    seconds_ago: float = 0,
    links: Sequence[Trace] = (),
) -> Span:
    """Below the current span if that is in `parent`'s trace, and otherwise below `parent`."""
    return _tracer.start(name, attributes, parent, kind, seconds_ago, links) if _tracer else NO_SPAN


def current_trace() -> Trace | None:
    return _tracer.current() if _tracer else None


def start_tracing(service: str) -> None:
    """A platform may set OTEL_* variables for all its programs, so what cannot be done is only a warning."""
    global _tracer
    has_endpoint = any(map(os.environ.get, _ENDPOINTS))
    exporter = _variable("OTEL_TRACES_EXPORTER") or ("otlp" if has_endpoint else "none")
    if exporter == "none" or _variable("OTEL_SDK_DISABLED") == "true":
        return
    protocol = _variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or _variable("OTEL_EXPORTER_OTLP_PROTOCOL")
    if exporter not in ("otlp", "console"):
        log.warning("No traces are sent: OTEL_TRACES_EXPORTER must be otlp, console or none")
    elif exporter == "otlp" and protocol not in ("", "http/protobuf"):
        log.warning("No traces are sent: OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf")
    else:
        try:
            from turnlane.tracing.exporting import Tracer
        except ImportError:
            log.warning("No traces are sent: install the extra with `pip install 'turnlane[otel]'`")
            return
        text = _variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
        _tracer = Tracer(service, exporter == "console", text in ("true", "span_only", "span_and_event"))
        atexit.register(flush_traces)


def flush_traces() -> None:
    """Call before a process ends without running its exit handlers."""
    if _tracer:
        _tracer.flush()


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
