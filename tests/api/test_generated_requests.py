"""Schemathesis sends valid and invalid requests to every route in the OpenAPI document."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from tests.support.api import Api, unique

pytestmark = pytest.mark.slow


SEEDED = settings(
    max_examples=12,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


def keep_callbacks_on_loopback(value):
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        keep_callbacks_on_loopback(item)
    if isinstance(value, dict) and "callback_url" in value:
        value["callback_url"] = "http://127.0.0.1:1/"


@pytest.mark.timeout(1500)
def test_no_request_gets_a_5xx_or_a_response_that_the_document_does_not_describe(api):
    schema = schemathesis.openapi.from_url(f"{api.stack.url}/openapi.json")
    # A session's stream never ends.
    operations = [
        result.ok() for result in schema.exclude(path="/v1/sessions/{session_id}/events").get_all_operations()
    ]
    assert len(operations) > 30
    headers = {"Authorization": f"Bearer {api.stack.new_key('generated')}", "Turnlane-Scope": "generated"}

    with api.stack.client() as http:
        http.headers.update(headers)
        session = unique()
        known = {
            "session_id": session,
            "conversation_id": session,
            "turn_id": Api(api.stack, http).run(session, "hi")["id"],
        }

    for operation in sorted(operations, key=lambda operation: operation.method == "delete"):
        cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

        @SEEDED
        @given(case=cases, existing=st.booleans())
        def send(case, existing):
            keep_callbacks_on_loopback(case.body)
            if existing and case.path_parameters:
                case.path_parameters |= {
                    name: known[name] for name in known.keys() & case.path_parameters.keys()
                }
            response = case.call(headers=headers)
            # The document gives an event's data as parsed, where Schemathesis would check its text.
            is_stream = "event-stream" in str(response.headers.get("content-type"))
            checks = [not_a_server_error] if is_stream else [not_a_server_error, response_schema_conformance]
            case.validate_response(response, checks=checks)

        send()
