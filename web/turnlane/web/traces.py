"""A span for each request that changes something. Turns that it submits join its trace."""

from flask import Flask, Response, g, request

from turnlane.tracing.spans import start_span


def trace_requests(app: Flask) -> None:
    app.before_request(_begin)
    app.after_request(_note_status)
    app.teardown_request(_end)


def _begin() -> None:
    if request.url_rule and request.method not in ("GET", "HEAD", "OPTIONS"):
        route = request.url_rule.rule.replace("<", "{").replace(">", "}")
        parent = {
            name: request.headers[name] for name in ("traceparent", "tracestate") if name in request.headers
        }
        about = {"http.request.method": request.method, "http.route": route}
        g.span = start_span(f"{request.method} {route}", about, parent, kind="server").__enter__()


def _note_status(response: Response) -> Response:
    if "span" in g:
        g.span.set({"http.response.status_code": response.status_code})
        if response.status_code >= 500:
            g.span.fail(str(response.status_code))
    return response


def _end(_: BaseException | None) -> None:
    if span := g.pop("span", None):
        span.__exit__(None, None, None)
