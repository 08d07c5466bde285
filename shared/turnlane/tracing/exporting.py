"""Spans on OpenTelemetry's SDK, which reads the OTEL_* variables itself."""

import threading
import time
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from types import TracebackType
from typing import Self

from opentelemetry import context, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from turnlane.core.errors import TurnlaneError
from turnlane.tracing.spans import Attributes, Kind, Span, Trace

_W3C = TraceContextTextMapPropagator()
_FLUSH_SECONDS = 2


class ExportingTracer:
    """A tracer with a provider of its own. The process's global provider is left to the agents' own code."""

    def __init__(self, service: str, to_console: bool, with_text: bool) -> None:
        resource = Resource.create()
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": service}))
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        exporter = ConsoleSpanExporter() if to_console else OTLPSpanExporter()
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("turnlane", version("turnlane"))
        self._with_text = with_text

    def start(
        self,
        name: str,
        attributes: Attributes,
        parent: Mapping[str, str] | None,
        kind: Kind,
        seconds_ago: float,
        links: Sequence[Trace],
    ) -> Span:
        above, current = _span_of(parent or {}), trace.get_current_span()
        if current.get_span_context().trace_id == above.get_span_context().trace_id:
            above = current
        started = self._tracer.start_span(
            name,
            trace.set_span_in_context(above),
            trace.SpanKind[kind.upper()],
            _given(attributes),
            [trace.Link(_span_of(link).get_span_context()) for link in links],
            time.time_ns() - int(seconds_ago * 1e9),
        )
        return _Started(started, self._with_text)

    def current(self) -> Trace | None:
        return _trace_of(trace.get_current_span())

    def flush(self) -> None:
        """Send the spans that are waiting, but give up soon: a collector that is down must not hold up a shutdown."""
        flushing = threading.Thread(target=self._provider.force_flush, daemon=True)
        flushing.start()
        flushing.join(_FLUSH_SECONDS)


class _Started(Span):
    def __init__(self, span: trace.Span, with_text: bool) -> None:
        self._span = span
        self.wants_text = with_text and span.is_recording()

    @property
    def trace(self) -> Trace | None:
        return _trace_of(self._span)

    def set(self, attributes: Attributes) -> None:
        if self._span.is_recording():
            self._span.set_attributes(_given(attributes))

    def fail(self, code: str, message: str | None = None) -> None:
        if self._span.is_recording():
            self._span.set_attribute("error.type", code)
            self._span.set_status(trace.StatusCode.ERROR, message if self.wants_text else None)

    def end(self) -> None:
        if self._span.is_recording():
            self._span.end()

    def __enter__(self) -> Self:
        self._outer = context.attach(trace.set_span_in_context(self._span))
        return self

    def __exit__(
        self, _: type[BaseException] | None, error: BaseException | None, __: TracebackType | None
    ) -> None:
        context.detach(self._outer)
        if error:
            self.fail(error.code if isinstance(error, TurnlaneError) else type(error).__name__, str(error))
        self.end()


def _span_of(headers: Mapping[str, str]) -> trace.Span:
    return trace.get_current_span(_W3C.extract(headers, context.Context()))


def _trace_of(span: trace.Span) -> Trace | None:
    headers: Trace = {}
    _W3C.inject(headers, trace.set_span_in_context(span))
    return headers or None


def _given(attributes: Attributes) -> dict[str, str | int | float]:
    return {name: value for name, value in attributes.items() if value is not None}
