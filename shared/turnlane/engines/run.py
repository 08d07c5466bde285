"""Runs one attempt at a turn through an agent's engine. The worker and `AgentHarness` both come here."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from turnlane.config.agents import Config, RememberingAgent
from turnlane.core.errors import EngineError
from turnlane.core.jsonio import Json, clean, dumps
from turnlane.core.messages import Message, open_tool_calls, text_of
from turnlane.engines import causes, event_loop, failures, told
from turnlane.engines.fitting.recovery import Recovery
from turnlane.engines.imports import Importer
from turnlane.engines.loading import LoadedAgent, load_agent
from turnlane.engines.loop_groups import loop_names
from turnlane.engines.output_schema import Misfit, OutputSchema
from turnlane.engines.prompt import memory
from turnlane.engines.prompt.concessions import Concessions
from turnlane.engines.prompt.places import Places
from turnlane.engines.prompt.sequence import NO_RESULT, WAITS_FOR_ANSWER
from turnlane.engines.running import MAX_REPLY_CHARACTERS, Reply, RunningAttempt
from turnlane.engines.tools import earlier_calls, remembering
from turnlane.engines.tools.rules import Rules
from turnlane.runtime.attempt import AttemptHooks, AttemptInput, AttemptResult
from turnlane.runtime.secrets import Secrets

# The same limit as for a state that is set through the API.
MAX_STATE_CHARACTERS = 20 * 2**20


class AgentRunner:
    """Runs attempts for all of a config's agents, on any thread.

    The caller handles retries and the fallback, and must cancel the hooks at the deadline, since an engine may
    otherwise wait for ever.
    """

    def __init__(self, config: Config, given: Mapping[str, Any] | None = None) -> None:
        """Load every agent's code, or raise ConfigError. Targets in `given` are not imported."""
        importer = Importer(config.folder, given or {})
        self._agents = {name: load_agent(name, config, importer, self.run) for name in config.agents}
        self._config, self._loops = config, loop_names(config)
        self._functions = {
            name: each for agent in self._agents.values() for name, each in agent.rule_functions.items()
        }

    def run(self, agent_name: str, attempt: AttemptInput, hooks: AttemptHooks) -> AttemptResult:
        """Make the reply in this thread. Raises EngineError and nothing else."""
        if agent_name not in self._agents:
            raise EngineError(f'There is no agent "{agent_name}".', code="unknown_agent")
        agent = self._agents[agent_name]
        with _as_engine_errors(attempt, hooks), event_loop.using(self._loops[agent_name]):
            rules = Rules(self._config.rules_for(agent_name, attempt.earlier_agents), self._functions)
            run = _begin(agent, rules, attempt, hooks, check=True)
            result = _complete(agent, run)
            if agent.output_schema:
                result = _fitted(agent, agent.output_schema, run, result)
            if not run.ledger.steps:
                # These point back at the attempt, and the cycles would keep it until a garbage collection.
                del run.ledger.effects, run.turn, run.ledger, run.holds, run.requests
            return result


@contextmanager
def _as_engine_errors(attempt: AttemptInput, hooks: AttemptHooks) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if hooks.cancelled:
            raise failures.cancelled() from error
        failure = error if isinstance(error, EngineError) else causes.from_own_code(error)
        failure.message = Secrets(attempt.secrets).hide_in_error(failure.message)
        if failure is error:
            raise
        raise failure from error


def _begin(
    agent: LoadedAgent, rules: Rules, attempt: AttemptInput, hooks: AttemptHooks, check: bool = False
) -> RunningAttempt:
    run = RunningAttempt(agent.name, agent.settings, agent.engine, agent.toolbox, rules, attempt, hooks)
    if schema := agent.output_schema:
        run.output_schema = schema.schema
        run.instructions = run.turn.instructions = "\n\n".join(
            filter(None, (run.instructions, schema.instruction))
        )
    run.check_cancelled()
    run.ledger.restore_state(but_own=agent.engine.starts_over)
    if not agent.engine.starts_over:
        for step in attempt.steps:
            run.holds.heard(step)
    if check:
        earlier_calls.check_hidden(run)
    if isinstance(agent.settings, RememberingAgent) and agent.settings.memory:
        run.remembered = remembering.as_data(run.turn.memory)
    run.remembered += earlier_calls.as_note(run)
    if run.remembered:
        run.show(run.window)
    return run


def _complete(agent: LoadedAgent, run: RunningAttempt) -> AttemptResult:
    """Get the engine's reply, giving up parts of the prompt for as long as that may get past a refusal."""
    stored = run.attempt.window_state
    window_state = agent.window.open(run, stored)

    def show(concessions: Concessions) -> None:
        nonlocal window_state
        # A summary that has been paid for is kept, unless the window goes back to before its end.
        grows = not concessions >= run.concessions
        run.concessions = concessions
        window_state = agent.window.open(run, stored if grows else window_state)

    def trial(concessions: Concessions, hooks: AttemptHooks, places: Places) -> None:
        copy = _again(agent, run, hooks, stored)
        copy.concessions, copy.places = concessions, places
        with _as_engine_errors(run.attempt, hooks):
            agent.window.open(copy, window_state, summarize=False)
            _ask(agent, copy)

    recalled, recovery = run.concessions, Recovery(run, trial, show)
    while True:
        try:
            reply = _ask(agent, run)
            break
        except EngineError as error:
            show(recovery.after(error, takes_prompt=agent.engine.takes_prompt))
            run.places = Places()
    result = _result(run, reply, window_state)
    result.prompt_changes = run.prompt_changes()
    if not recovery.is_lasting:
        run.concessions = recalled
        result.window_state = agent.window.open(run, stored, summarize=False)
    if kept := _memory(agent, run, result):
        result.window_state = (result.window_state or {}) | kept
    return result


def _memory(agent: LoadedAgent, run: RunningAttempt, result: AttemptResult) -> Json:
    attempt, reply = run.attempt, result.output[len(run.transcript.new()) :]
    end = len(attempt.history) + len(attempt.input) + len(attempt.resumed) + len(result.output)
    own = run.own_messages() + reply if agent.engine.takes_prompt else []
    return memory.remember(agent.settings, attempt, run.concessions, own, end)


def _again(
    agent: LoadedAgent, run: RunningAttempt, hooks: AttemptHooks, window_state: Json | None
) -> RunningAttempt:
    """Begin another try within the attempt. It has the steps that were saved, so it runs none of them again."""
    steps = list(run.ledger.steps.values())
    attempt = replace(run.attempt, progress=run.transcript.new(), steps=steps, window_state=window_state)
    attempt.hidden_calls, attempt.draft = list(run.hidden.values()), run.draft
    again = _begin(agent, run.rules, attempt, hooks)
    again.afterword = run.afterword
    again.go_on_from(run)
    return again


def _ask(agent: LoadedAgent, run: RunningAttempt) -> Reply:
    if run.attempt.resume and not agent.settings.keeps_record:
        raise failures.no_question()
    run.ledger.start_over()
    try:
        reply = agent.engine(run)
    except BaseException as error:
        run.end_open_requests(error)
        run.check_cancelled()
        needs_no_reply = run.may_be_silent or run.ledger.effects.hands_over
        if not (run.holds.is_turn_over or (needs_no_reply and told.means_silence(error))):
            raise
        reply = Reply([])
    run.end_open_requests(None)
    run.check_cancelled()
    if run.holds.is_approved_call_open and not reply.question:
        message = "The agent ended its turn without coming to the approved call, so that has not run."
        raise EngineError(message, code="approved_call_not_made")
    if run.holds.is_turn_over:
        run.turn.wait_for_calls()
        return Reply([], question=reply.question, records=reply.records)
    if run.attempt.trigger != "message":
        return reply._replace(messages=told.without_silence(reply.messages))
    return reply


def _fitted(
    agent: LoadedAgent, schema: OutputSchema, run: RunningAttempt, result: AttemptResult
) -> AttemptResult:
    """Return a result that fits the output schema, asking once for a repair. Saved steps are not run again for it."""
    if _has_no_reply(run, result):
        return result
    try:
        return _with_json(schema, result)
    except Misfit as problem:
        afterword = schema.request_repair(_last_text(result.output), problem)
    again = _again(agent, run, run.hooks, result.window_state)
    again.afterword = afterword
    result = _complete(agent, again)
    try:
        return result if _has_no_reply(again, result) else _with_json(schema, result)
    except Misfit as problem:
        cut = " It was cut short: raise max_tokens." if result.incomplete == "length" else ""
        message = (
            f"The reply does not fit the agent's output_schema, even after a request to repair it. {problem}"
        )
        raise EngineError(message + cut, code="invalid_output") from None


def _has_no_reply(run: RunningAttempt, result: AttemptResult) -> bool:
    is_silent = (run.may_be_silent or run.ledger.effects.hands_over) and not _last_text(result.output)
    return (
        bool(open_tool_calls(result.output)) or run.holds.is_turn_over or is_silent or bool(result.question)
    )


def _with_json(schema: OutputSchema, result: AttemptResult) -> AttemptResult:
    text, value = schema.read(_last_text(result.output))
    return replace(
        result, output=[*result.output[:-1], result.output[-1] | {"content": text}], output_json=value
    )


def _last_text(output: list[Message]) -> str:
    return text_of(output[-1]) if output and output[-1]["role"] == "assistant" else ""


def _result(run: RunningAttempt, reply: Reply, window_state: Json | None) -> AttemptResult:
    # The client must answer calls that have no result, unless a reply came after them.
    if reply.messages or reply.question:
        run.transcript.close_calls(WAITS_FOR_ANSWER if reply.question else NO_RESULT)
    hide, attempt = run.secrets.hide_in, run.attempt
    try:
        output = hide(run.transcript.new() + clean(reply.messages))
        if run.may_be_silent and not (
            run.holds.is_turn_over or open_tool_calls(output) or _last_text(output)
        ):
            output = told.without_words(output)
        _check_size(output, MAX_REPLY_CHARACTERS)
    except ValueError as error:
        raise failures.invalid_reply(str(error)) from None
    try:
        if not isinstance(run.turn.state, dict):
            raise ValueError("it must be a dict")
        # An agent that starts over may not have come to all of its saved steps again.
        run.ledger.restore_state(keep_newer=True)
        state = hide(clean(run.turn.state))
        _check_size(state, MAX_STATE_CHARACTERS)
    except ValueError as error:
        raise EngineError(f"turn.state cannot be stored: {error}.", code="invalid_state") from None
    run.ledger.effects.follow_up()
    effects = run.ledger.effects.uncommitted(final=True) or None
    return AttemptResult(
        output=output,
        state=state,
        window_state=window_state,
        incomplete=reply.incomplete,
        output_json=hide(reply.output_json),
        question=hide(reply.question),
        records=reply.records
        and hide(reply.records([*attempt.history, *attempt.input, *attempt.resumed, *output])),
        effects=hide(effects),
        applied_steps=list(run.ledger.applied),
        prompts=hide(run.holds.prompts),
    )


def _check_size(value: object, limit: int) -> None:
    if value and len(dumps(value)) > limit:
        raise ValueError(f"it is longer than {limit:,} characters as JSON")
