"""An OTLP collector on loopback. Give a stack its `env`."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.waiting import wait_until


def _values(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Span:
    def __init__(self, span, resource):
        self.name = span.name
        self.trace, self.id, self.parent = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
        self.attributes = _values(span.attributes)
        self.service = _values(resource.attributes)["service.name"]
        self.links = [link.trace_id.hex() for link in span.links]
        self.start, self.end = span.start_time_unix_nano, span.end_time_unix_nano
        self.error = self.attributes.get("error.type")
        self.raw = span.SerializeToString()


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_POST(self):
        request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        for group in request.resource_spans:
            self.server.spans += [
                Span(span, group.resource) for each in group.scope_spans for span in each.spans
            ]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.spans = []
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": 100,
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def trace_of(self, turn, count):
        """The spans of the turn's trace in the order that they began, once there are `count`."""

        def complete():
            spans = list(self.spans)
            traces = {span.trace for span in spans if span.attributes.get("turnlane.turn.id") == turn["id"]}
            found = [span for span in spans if span.trace in traces]
            return len(found) >= count and sorted(found, key=lambda span: span.start)

        return wait_until(complete, what=f"{count} spans")


def tree(spans):
    """Each span's name, indented by its depth."""
    by_id = {span.id: span for span in spans}

    def depth(span):
        return 1 + depth(by_id[span.parent]) if span.parent in by_id else 0

    return ["  " * depth(span) + span.name for span in spans]
