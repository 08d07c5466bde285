"""Starting spans, which do nothing until a tracer has been set. It does not import OpenTelemetry."""

from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import Literal, Protocol, Self

Kind = Literal["internal", "server", "client"]
Attributes = Mapping[str, str | int | float | None]
# The W3C headers `traceparent` and `tracestate`. In this form a span is stored, and passed between processes.
Trace = dict[str, str]


class Span:
    """A span that records nothing, and the base of real ones.

    Within `with`, a span is the parent of new spans, and it ends with the block.
    """

    # Whether to add messages, and a tool's arguments and result.
    wants_text = False

    @property
    def trace(self) -> Trace | None:
        return None

    def set(self, attributes: Attributes) -> None:
        """Add attributes to the span. Values that are None are left out."""

    def fail(self, code: str, message: str | None = None) -> None:
        """Mark the span as failed. The message may quote a user's text, so it is sent only if text is wanted."""

    def end(self) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, _: type[BaseException] | None, error: BaseException | None, __: TracebackType | None
    ) -> None:
        pass


class Tracer(Protocol):
    def start(
        self,
        name: str,
        attributes: Attributes,
        parent: Mapping[str, str] | None,
        kind: Kind,
        seconds_ago: float,
        links: Sequence[Trace],
    ) -> Span: ...

    def current(self) -> Trace | None: ...

    def flush(self) -> None: ...


NO_SPAN = Span()
_tracer: Tracer | None = None


def set_tracer(tracer: Tracer) -> None:
    global _tracer
    _tracer = tracer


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
    """Start a span: below the current one if that is in `parent`'s trace, and otherwise below `parent`."""
    return _tracer.start(name, attributes, parent, kind, seconds_ago, links) if _tracer else NO_SPAN


def current_trace() -> Trace | None:
    return _tracer.current() if _tracer else None


def flush_traces() -> None:
    """Call before a process ends without running its exit handlers."""
    if _tracer:
        _tracer.flush()
