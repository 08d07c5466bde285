"""A stack as a user of the `openai` SDK sees it."""

import secrets

import openai

from tests.support.waiting import wait_until

WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object", "properties": {}}}


class Service:
    def __init__(self, stack, model):
        self.stack = stack
        self.model = model
        self.client = self.connect()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()

    def connect(self, kind=openai.OpenAI, url=None, **options):
        http = openai.DefaultHttpxClient if kind is openai.OpenAI else openai.DefaultAsyncHttpxClient
        return kind(
            **{"api_key": self.stack.key, "timeout": 90, "_strict_response_validation": True} | options,
            base_url=f"{url or self.stack.url}/v1",
            http_client=http(trust_env=False, verify=False),
        )

    @staticmethod
    def unique():
        return f"word{secrets.token_hex(6)}"

    def seen(self, text):
        """The contents of the messages that the model was last given with this input."""
        return [message["content"] for message in self.model.requests_for(text)[-1].messages]

    def finished(self, response_id):
        def final():
            response = self.client.responses.retrieve(response_id)
            return response.status not in ("queued", "in_progress") and response

        return wait_until(final)

    def tables_with(self, text):
        tables = self.stack.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'turnlane'")
        query = " UNION ".join(f"SELECT '{t}' FROM {t} x WHERE x::text LIKE %(text)s" for (t,) in tables)
        return {name for (name,) in self.stack.sql(query, {"text": f"%{text}%"})}


def deltas(events):
    return "".join(event.delta for event in events if event.type == "response.output_text.delta")


def until_delta(stream):
    """The events up to and including the first delta."""
    events = []
    for event in stream:
        events.append(event)
        if event.type == "response.output_text.delta":
            return events
    raise AssertionError("The stream ended with no delta.")
