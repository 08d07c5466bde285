"""What the models of one attempt are told and what they answer, kept in step with the transcript."""

from collections import deque
from typing import Any

from turnlane.core.jsonio import Json, copy_json
from turnlane.core.messages import Message
from turnlane.engines import event_loop
from turnlane.engines.frameworks.openai_agents import items
from turnlane.engines.frameworks.openai_agents.lasting import LastingContext
from turnlane.engines.frameworks.record import Record, reading
from turnlane.engines.running import RunningAttempt
from turnlane.engines.tools import gate
from turnlane.engines.tools.outcomes import ToolError


class Dialogue:
    """The responses and calls of one attempt.

    A later attempt starts at the first agent, and is given the saved responses in place of requests.

    The SDK thus reaches the same point: the agent that took the handoff, with the history that it was given.
    """

    def __init__(self, run: RunningAttempt, record: Record, context: LastingContext) -> None:
        self.run, self.context = run, context
        self.incomplete: str | None = None
        # Whether the current agent's text is checked or parsed before anybody sees it.
        self.is_guarded = self.is_structured = False
        # The text that has been streamed of the latest response, and whether that response has no calls.
        self.streamed = ""
        self.is_final = False
        transcript = run.transcript.all()
        start = len(transcript)
        while (
            start
            and not run.holds.awaits_approved
            and (transcript[start - 1]["role"] == "tool" or transcript[start - 1].get("tool_calls"))
        ):
            start -= 1
        self._saved = deque(message for message in transcript[start:] if message.get("tool_calls"))
        with reading():
            self.opening = opening = record.opening(transcript[:start])
            self.input = copy_json([*opening.preface, *opening.history, *opening.input, *opening.so_far])
            self.ids = items.CallIds(self.input)
        # The calls whose tools gave the SDK their own results.
        self.as_returned: set[str] = set()
        # The calls, by the ids that the SDK knows. A call within a tool is not in the transcript.
        self._calls: dict[str, Json] = {}
        # The calls of the latest response, by the step that its model ran within.
        self._latest: dict[str, list[Json]] = {}

    def saved_response(self) -> list[Any] | None:
        if not self._saved:
            return None
        message: Message = self._saved.popleft()
        calls = {self.ids.unique(call["id"]): call for call in message["tool_calls"]}
        self._calls |= calls
        self._latest[""] = message["tool_calls"]
        return items.as_output(message, list(calls))

    def was_called(self, name: str) -> bool:
        """Whether the next saved response calls this tool, and has its result."""
        calls = self._saved[0]["tool_calls"] if self._saved else ()
        return any(
            call["function"]["name"] == name and self.run.transcript.result(call) is not None
            for call in calls
        )

    def call(self, call_id: str) -> Json:
        return self._calls[call_id]

    def latest_call(self, name: str) -> Json:
        """The SDK does not tell a handoff which call it answers."""
        return next(call for call in self._latest[self.run.ledger.parent] if call["function"]["name"] == name)

    def result(self, call: Json) -> str | None:
        return None if self.run.ledger.parent else self.run.transcript.result(call)

    def heard(self, output: list[Any]) -> None:
        for item in output:
            if item.type == "function_call":
                item.call_id = self.ids.unique(item.call_id)
        message, within = items.as_message(output), self.run.ledger.parent
        calls = message["tool_calls"]
        if not within:
            self.is_final = not calls
            if calls:
                # An output guardrail checks only the reply, so text beside calls is not shown.
                calls = self.run.transcript.add(message | {"content": None} if self.is_guarded else message)
        self._calls |= {call["id"]: call for call in calls}
        self._latest[within] = calls

    async def settled(self, given: list[Any]) -> list[Any]:
        """A request's input, with the results that the transcript has."""
        settled = []
        for item in given:
            if (
                item.get("type") == "function_call_output"
                and item["call_id"] in self._calls.keys() - self.as_returned
            ):
                item = item | {"output": await self._settle(self.call(item["call_id"]), item["output"])}
            settled.append(item)
        return settled + self.opening.afterword

    async def _settle(self, call: Json, output: object) -> str:
        """Return a call's result as the model is to see it.

        A call that never reached the gate is one that the SDK refused itself, such as an unknown tool or a second
        handoff. Its refusal is saved now.
        """

        def refuse() -> str:
            raise ToolError(output)

        if (text := self.result(call)) is not None:
            return self.run.as_shown(text)
        return await event_loop.in_thread(lambda: gate.pass_through(self.run, call, refuse, acts=False))
