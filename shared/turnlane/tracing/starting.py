"""Turning tracing on. OpenTelemetry, an optional extra, is imported only if the environment asks for traces."""

import atexit
import logging
import os

from turnlane.tracing.spans import flush_traces, set_tracer

log = logging.getLogger(__name__)

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


def start_tracing(service: str) -> None:
    """Turn tracing on if the environment asks for it.

    A platform may set OTEL_* variables for all its programs, so a setting that is not supported is only a warning.
    """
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
            from turnlane.tracing.exporting import ExportingTracer
        except ImportError:
            log.warning("No traces are sent: install the extra with `pip install 'turnlane[otel]'`")
            return
        text = _variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
        with_text = text in ("true", "span_only", "span_and_event")
        set_tracer(ExportingTracer(service, exporter == "console", with_text))
        atexit.register(flush_traces)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip().lower()
