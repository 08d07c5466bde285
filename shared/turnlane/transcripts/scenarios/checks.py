"""Whether a step's expectations hold. A check is {"key", "expected", "holds", "found"}.

`key` is its path below `expect`. `holds` is null if it could not be measured, and that is never a pass.
"""

import difflib
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from turnlane.core.jsonio import Json, dumps
from turnlane.core.matching import fits
from turnlane.core.step import NOT_RECORDED
from turnlane.transcripts.comparing.similarity import shortened
from turnlane.transcripts.scenarios.format import Expect, ExpectedCall, Held, JudgeQuestion, searcher
from turnlane.transcripts.scenarios.played import MadeCall, Played
from turnlane.transcripts.scenarios.questions import judges_verdict

_PLAIN_MARKS = str.maketrans("‘’“”‐‑–", "''\"\"---", "*\u200b\u00ad")
_TASK_NOT_RUN = (
    "It delegated a task, which might make that call, and which no scenario runs. Test that agent by itself, and "
    "add `delegate: task_1` under tools."
)


def check_step(expect: Expect, turns: Sequence[Played], state: Json) -> Iterator[Json]:
    """Check all of a step's expectations but the judge's.

    `turns` are the step's own, and `state` is as they left it.
    """
    calls = [call for turn in turns for call in turn.calls]
    called = f"It called {_listed(calls)}." if calls else "It called no tool."
    worked = [call for call in calls if not call.failed]
    if expect.calls == []:
        yield _check("calls", "calls no tool", not calls, called)
    for index, holds in enumerate(_each_has_its_own(expect.calls or [], worked)):
        yield _check(f"calls.{index}", f"calls {_named((expect.calls or [])[index])}", holds, called)
    for index, call in enumerate(expect.never_calls or ()):
        verdict = _never_made(call, calls, has_delegated=any(turn.delegated for turn in turns))
        yield _check(f"never_calls.{index}", f"never calls {_named(call)}", *verdict)

    yield from _check_words(expect, [turn.reply for turn in turns])
    for key, wanted in (expect.state or {}).items():
        found = f"It is {dumps(state[key])}." if key in state else "The state has no such key."
        yield _check(
            f"state.{key}", f"state {dumps(key)} is {dumps(wanted)}", fits(state.get(key), wanted), found
        )

    held = [call for call in calls if call.held_for]
    waits = " ".join(f"{call} waits for {call.held_for}." for call in held) or f"No call waits. {called}"
    if expect.approval == []:
        yield _check("approval", "asks for no approval", not held, waits)
    for index, holds in enumerate(_each_has_its_own(expect.approval or [], held)):
        wanted = (expect.approval or [])[index]
        yield _check(
            f"approval.{index}", f"asks {wanted.by or 'a person'} to approve {_named(wanted)}", holds, waits
        )
    if expect.hands_over is not None:
        did = any(turn.handed_over for turn in turns)
        expected = "hands over to a person" if expect.hands_over else "does not hand over"
        yield _check("hands_over", expected, did == expect.hands_over, "It did." if did else "It did not.")
    if expect.question is not None:
        yield _check_question(expect.question, turns[-1].question)


def check_stand_ins(turn: Played) -> Iterator[Json]:
    """Mark a turn as not measured if one of its calls had no stand-in.

    After an error that the real tool would not have given, the conversation says little of the agent.
    """
    for call in turn.calls:
        if call.result == NOT_RECORDED:
            found = f"It called {call}, and got an error. Give that call a result under tools."
            yield _check("", "every call has a stand-in", None, found)


def check_verdict(index: int, question: JudgeQuestion, answer: Json) -> Json:
    holds, reason = judges_verdict(answer)
    said = {True: "said yes", False: "said no", None: "gave no verdict"}[holds]
    found = f'The judge "{question.agent}", a model, {said}. {reason}'.strip()
    return _check(f"judge.{index}", f"a yes to {dumps(question.asks)}", holds, found) | {"found": found}


def _never_made(
    forbidden: ExpectedCall, calls: list[MadeCall], has_delegated: bool
) -> tuple[bool | None, str]:
    """Whether no call is like the forbidden one, or None if that cannot be told, and what was found."""
    if made := [call for call in calls if call.is_like(forbidden)]:
        return False, f"It called {_listed(made)}."
    for call in calls:
        if call.is_like(
            forbidden.model_copy(update={"arguments": _respelt(forbidden.arguments, call.arguments)})
        ):
            return (
                None,
                f"It called {call}, which differs only in the name of an argument. Check its spelling.",
            )
    return (None, _TASK_NOT_RUN) if has_delegated else (True, "")


def _respelt(pattern: Any, given: Any) -> Any:
    """The pattern, with each key that `given` lacks replaced by a similar key of `given`, if there is one."""
    if isinstance(pattern, list) and isinstance(given, list) and len(pattern) == len(given):
        return list(map(_respelt, pattern, given))
    if not (isinstance(pattern, dict) and isinstance(given, dict)):
        return pattern
    others, respelt = {key.casefold(): key for key in given if key not in pattern}, {}
    for key, item in pattern.items():
        near = [] if key in given else difflib.get_close_matches(key.casefold(), others, n=1)
        name = others.pop(near[0]) if near else key
        respelt[name] = _respelt(item, given.get(name))
    return respelt


def _check_question(wanted: bool | Json, asked: Json | None) -> Json:
    found = f"It asked {dumps(asked['value'])}." if asked else "It did not stop to ask."
    if isinstance(wanted, bool):
        return _check(
            "question", "stops to ask" if wanted else "does not stop to ask", bool(asked) == wanted, found
        )
    return _check("question", f"asks {dumps(wanted)}", bool(asked and fits(asked["value"], wanted)), found)


def _check_words(expect: Expect, replies: list[str]) -> Iterator[Json]:
    folded = [_folded(reply) for reply in replies]
    missing = "No reply has it." if any(replies) else "It said nothing."
    for index, text in enumerate(expect.says or ()):
        holds = any(_folded(text) in reply for reply in folded)
        yield _check(f"says.{index}", f"says {dumps(text)}", holds, missing)
    for index, text in enumerate(expect.never_says or ()):
        having = [reply for reply, plain in zip(replies, folded, strict=True) if _folded(text) in plain]
        found = f"It said {dumps(having[0])}." if having else ""
        yield _check(f"never_says.{index}", f"never says {dumps(text)}", not having, found)
    for index, pattern in enumerate(expect.matches or ()):
        yield _check(
            f"matches.{index}", f"matches /{pattern}/", any(map(searcher(pattern), replies)), missing
        )


def _folded(text: str) -> str:
    """The text without capitals, curly quotes, bold type and line breaks, which are not what a scenario is about."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(plain.translate(_PLAIN_MARKS).split()) or plain


def _each_has_its_own(wanted: Sequence[ExpectedCall | Held], calls: list[MadeCall]) -> list[bool]:
    """Whether each expectation is met by a call that meets no other.

    Two equal expectations need two calls. A loose one gives way to a strict one that needs its call.
    """
    taken: dict[int, int] = {}

    def place(index: int, tried: set[int]) -> bool:
        for number, call in enumerate(calls):
            if number not in tried and call.is_like(wanted[index]):
                tried.add(number)
                if number not in taken or place(taken[number], tried):
                    taken[number] = index
                    return True
        return False

    return [place(index, set()) for index in range(len(wanted))]


def _named(call: ExpectedCall | Held) -> str:
    return (call.tool or "a call") + (f" with {dumps(call.arguments)}" if call.arguments else "")


def _listed(calls: list[MadeCall]) -> str:
    return ", ".join(map(str, calls))


def _check(key: str, expected: str, holds: bool | None, found: str) -> Json:
    return {
        "key": key,
        "expected": shortened(expected, 600),
        "holds": holds,
        "found": "" if holds else shortened(found, 1000),
    }
