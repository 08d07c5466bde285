"""A scenario's next move. It follows from the turns and answers so far, so any worker can go on with any scenario."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import NamedTuple

from turnlane.core.jsonio import Json
from turnlane.core.messages import Message, answer_message
from turnlane.core.triggers import event_message
from turnlane.features.approvals.types import Decision
from turnlane.transcripts.scenarios import checks, decisions, questions
from turnlane.transcripts.scenarios.format import Customer, Held, Scenario, StandIn
from turnlane.transcripts.scenarios.played import Played
from turnlane.transcripts.scenarios.questions import Ask


class Say(NamedTuple):
    """A turn for the agent under test."""

    step: int
    history: list[Message]
    input: list[Message]
    # Its "metadata", "trigger" and "options".
    given: Json


class Stuck(NamedTuple):
    """A step cannot be taken. It counts as a failed turn."""

    step: int
    code: str
    message: str


class Checked(NamedTuple):
    """The scenario has ended, with these checks."""

    # One list for each turn. A step's checks are on its last turn.
    checks: list[list[Json]]


def next_move(
    scenario: Scenario, played: Sequence[Played], answers: Sequence[Json]
) -> list[Say] | Stuck | Ask | Checked:
    """Work out what a scenario does next.

    Fixed turns in a row are said together, so that they run as fast as a replay's.
    """
    unread, to_say = iter(answers), []
    for index, step in enumerate(scenario.turns):
        own = [turn for turn in played if turn.step == index]
        before = [turn for turn in played if turn.step < index]
        if step.resume is not None:
            if not own:
                to_say.append(_say(scenario, index, [answer_message(step.resume)]))
        elif step.event or (step.user and decisions.answer_in(step.user) is None):
            if not own:
                to_say.append(_say(scenario, index, step.user or [event_message(step.event or "")]))
        elif to_say or any(turn.failed for turn in before):
            break
        elif step.simulate:
            if move := _simulate(scenario, index, step.simulate, before, own, unread):
                return move
        elif own:
            continue
        elif step.user:
            return [_say(scenario, index, step.user, decisions.by_message(step.user, before))]
        elif decision := decisions.by_step(step.approve or step.deny or Held(), bool(step.approve), before):
            return [_say(scenario, index, [decision.message()], decision)]
        else:
            return Stuck(
                index, "nothing_to_decide", "No such call is waiting, so there is nothing to decide."
            )
    if any(turn.failed for turn in played):
        return _check(scenario, played, None)
    return to_say or _check(scenario, played, unread)


def _say(
    scenario: Scenario,
    index: int,
    input: list[Message],
    decision: Decision | None = None,
    *,
    is_first: bool = True,
) -> Say:
    step = scenario.turns[index]
    own = [(each.tool, each.arguments) for each in step.tools]
    tools = step.tools + [each for each in scenario.tools if (each.tool, each.arguments) not in own]
    options: Json = {"stand_ins": list(map(_stand_in, tools)), **questions.NO_STORED_MEMORY}
    if step.instructions is not None:
        options["instructions"] = step.instructions
    if step.state and is_first:
        options["state_changes"] = _set(step.state)
    if step.resume is not None:
        options["resume"] = [step.resume]
    if scenario.secrets:
        options["secret_names"] = scenario.secrets
    if decision:
        options["decision"] = asdict(decision)
    trigger = "approval" if decision else "event" if step.event else "message"
    given = {"metadata": scenario.metadata | step.metadata, "trigger": trigger, "options": options}
    return Say(index, step.history if is_first else [], input, given)


def _stand_in(given: StandIn) -> Json:
    """A stand-in in the form of `AttemptInput.stand_ins`."""
    effects = {f"memory:{key}": [value] for key, value in given.memory.items()}
    effects |= {"handover:": [f"Asked for by {given.tool}."]} if given.hands_over else {}
    call = {"name": given.tool, "arguments": given.arguments}
    return call | {"result": given.result, "changes": _set(given.state), "effects": effects}


def _set(values: Json) -> Json:
    """Changes that set these keys of the state, in the form of runtime.state_changes."""
    return {key: [None, value] for key, value in values.items()}


def _simulate(
    scenario: Scenario,
    index: int,
    customer: Customer,
    before: list[Played],
    own: list[Played],
    unread: Iterator[Json],
) -> list[Say] | Stuck | Ask | None:
    """The next move of a step with a simulated customer, or None once the customer has finished."""
    for number in range(customer.max_turns):
        if (answer := next(unread, None)) is None:
            return questions.for_customer(customer, before + own)
        text, is_last = questions.customers_message(answer)
        if number == len(own):
            if text:
                said = [{"role": "user", "content": text}]
                return [
                    _say(scenario, index, said, decisions.by_message(said, before + own), is_first=not own)
                ]
            if is_last and own:
                return None
            why = answer["error"] or (
                "It ended before it had said anything." if is_last else "It said nothing."
            )
            return Stuck(index, "customer_failed", f'The simulated customer "{customer.agent}" failed. {why}')
        if is_last or own[number].failed or own[number].handed_over:
            break
    return None


def _check(scenario: Scenario, played: Sequence[Played], unread: Iterator[Json] | None) -> Ask | Checked:
    """Check the expectations, or return the next question for a judge.

    With no `unread`, no judge is asked: the scenario has failed already.
    """
    found, state = [], scenario.state
    for number, turn in enumerate(played, 1):
        state = state if turn.state is None else turn.state
        found.append(own := list(checks.check_stand_ins(turn)))
        expect, turns = scenario.turns[turn.step].expect, [each for each in played if each.step == turn.step]
        if not expect or turn is not turns[-1] or turn.failed:
            continue
        own[:0] = checks.check_step(expect, turns, state)
        for index, question in enumerate(expect.judge or ()):
            answer = {"text": None, "error": "It was not asked, since a turn failed."}
            if unread is not None and not (answer := next(unread, {})):
                return questions.for_judge(question, played[:number])
            own.append(checks.check_verdict(index, question, answer))
    return Checked(found)
