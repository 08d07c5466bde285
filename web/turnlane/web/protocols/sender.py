"""Who is at the other end of a chat: an API key, or a browser with a token, which may send and see less."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TypeVar

from turnlane.api.caller import caller
from turnlane.api.inputs import idempotency_key
from turnlane.api.state import state
from turnlane.core.errors import Conflict, Forbidden, InvalidRequest, NotFound, TurnlaneError, Unavailable
from turnlane.core.ids import SessionKey, check_name
from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, answer_message, as_parts, text_of
from turnlane.core.questions import JsonAnswer
from turnlane.core.roles import Role
from turnlane.features.access.browser_content import MAX_TEXT_CHARACTERS, check_client_tools, user_message
from turnlane.features.access.browser_errors import other_agents_hidden
from turnlane.features.access.browser_tokens import BROWSER_LIMITS, BrowserToken
from turnlane.features.access.browser_views import visible_turn
from turnlane.features.chats.asking import Ask, ask
from turnlane.features.chats.known import Said
from turnlane.features.files.forms import for_page, reader, with_files
from turnlane.features.streams.watching import Watcher
from turnlane.queue.sessions import no_session
from turnlane.queue.submit import NewTurn
from turnlane.web.protocols.deciding import Answer, decide
from turnlane.web.protocols.items import Call, Item, Result, items_of, with_approvals
from turnlane.web.protocols.reply import Reply
from turnlane.web.protocols.shown import Event

Shown = TypeVar("Shown", bound=Event | None)


@dataclass
class Sender:
    token: BrowserToken | None = None

    @property
    def takes_part(self) -> bool:
        """Whether the sender can chat.

        What a key that cannot has read must not count as seen, or missed, by the user.
        """
        return self.token is not None or caller().role is Role.FULL

    def session(self, session_id: str) -> SessionKey:
        if self.token is None:
            return caller().owner.session(session_id)
        if session_id != self.token.session.id:
            raise no_session()
        return self.token.session

    def new_turn(self, key: SessionKey, agent: str | None, tools: list[Json], own_key: str | None) -> NewTurn:
        """Make a turn with no input yet, within what this sender may do.

        `own_key` is what tells the request from an equal one, where the protocol has such a thing.
        """
        given = idempotency_key()
        # No key that a client gives holds a newline, and a page cannot take one that its backend will use.
        new = NewTurn(
            session=key,
            input=[],
            idempotency_key=given or (own_key and f"\nchat {own_key}"),
        )
        new.options = {"client_tools": tools} if tools else {}
        if token := self.token:
            if agent not in (None, token.agent):
                raise Forbidden("This browser token was minted for another agent.", param="agent")
            check_client_tools(token, tools)
            new.agent, new.on_busy, new.limits = token.agent, token.on_busy, BROWSER_LIMITS
            new.idempotency_key = new.idempotency_key and f"\nbrowser {new.idempotency_key}"
        elif agent is not None:
            state().backend.config.agent_for(key.tenant, agent)
            new.agent = agent
        return new

    def said(self, message_id: str, parts: list[Json], param: str) -> Said:
        if not any(part["type"] != "text" or part["text"] for part in parts):
            raise InvalidRequest(f"{param} is an empty message.", param=param)
        # Servers of text-only models often refuse a list.
        content = parts[0]["text"] if [part["type"] for part in parts] == ["text"] else parts
        message = (
            user_message(self.token, content, param) if self.token else {"role": "user", "content": content}
        )
        return Said(check_name(message_id, "A message's id", f"{param}.id"), message)

    def answered(self, message_id: str, answer: JsonAnswer, param: str) -> Said:
        return self.said(message_id, as_parts(answer_message(answer.value)["content"]), param)

    def results(self, results: Iterable[tuple[str, str]]) -> list[Message]:
        if self.token and not self.token.show_tools:
            return []
        # Cut, not refused: a client also sends back the long results of the agent's own tools.
        limit = MAX_TEXT_CHARACTERS if self.token else None
        return [
            {"role": "tool", "tool_call_id": call_id, "content": text[:limit]} for call_id, text in results
        ]

    def ask(self, asked: Ask, answers: Sequence[Answer] = ()) -> Reply | None:
        """Submit what is new in the request and carry out its decisions.

        Return the reply, or None if nothing is new.
        """
        web, turn = state(), asked.turn
        # A process at its limit of waiting clients must refuse before it accepts the turn.
        with web.one(Watcher).watch(turn.id):
            # Results must come right after their calls, and a decision before what the user says next.
            first = None if asked.said else self._ask(asked)
            decided = [decide(turn.session, answer, self.token) for answer in answers]
            last = self._ask(asked) if asked.said else None
        turn_ids = list(filter(None, (first, *(each["decision_turn_id"] for each in decided), last)))
        return Reply(web.one(Watcher), turn.session.owner, turn_ids, decided) if turn_ids else None

    def _ask(self, asked: Ask) -> str | None:
        asked.from_browser = self.token is not None
        with other_agents_hidden() if self.token else nullcontext():
            return ask(state().backend, asked)

    def visible(self, events: Iterable[Shown]) -> Iterator[Shown | Result]:
        """Leave out the tool events that this sender may not see.

        A browser that sees no tools still sees the call that it is asked about, and that it was made.
        """
        for event in events:
            if self.token is None or self.token.show_tools or not isinstance(event, Call | Result):
                yield event
            elif isinstance(event, Result) and event.was_approved:
                yield event._replace(content="")

    def stored_items(
        self, turn_id: str, messages: list[Message], approvals: Sequence[Json]
    ) -> Iterator[Item]:
        return self.visible(with_approvals(items_of(messages, completed=True), turn_id, approvals))

    def parts(self, message: Message) -> list[Json]:
        """A user's message as a text part and its images."""
        text, content = text_of(message), message["content"]
        sees_images = isinstance(content, list) and (self.token is None or self.token.allow_images)
        if sees_images:
            owner = self.token.session.owner if self.token else caller().owner
            content = as_parts(with_files([message], for_page, reader(state().backend, owner))[0]["content"])
        images = [part for part in content if _is_image(part)] if sees_images else []
        return [*([{"type": "text", "text": text}] if text else []), *images]

    def failure(self, turn: Json | None, closing: bool) -> TurnlaneError | None:
        """Why a stream that has come to this turn must not end as a success."""
        if turn is None and closing:
            return Unavailable(
                "This web process is stopping. The reply goes on: resume.", code="web_stopping"
            )
        if turn is None:
            return NotFound("The chat was erased, or your access to it has ended.", code="stream_ended")
        if turn["status"] == "cancelled":
            return Conflict("The reply was cancelled.", code="cancelled")
        error = visible_turn(turn, False)["error"] if self.token else turn["error"]
        return TurnlaneError(error["message"], code=error["code"]) if error else None


def _is_image(part: Json) -> bool:
    return isinstance(image := part.get("image_url"), dict) and isinstance(image.get("url"), str)
