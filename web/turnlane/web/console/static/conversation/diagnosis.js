// Answers "why has this customer had no reply?" in plain words: {tone, title, detail, turn, delivery}.

import { h } from "../dom.js";
import { count, when } from "../format.js";
import { callName, callsOf } from "./messages.js";

const sentence = (text) => (/[.!?。]$/.test(text) ? `${text} ` : `${text}. `);
const nextAttempt = (turn) => turn.not_before && ["Next attempt: ", when(turn.not_before), "."];

/** [title, detail] for a queued turn. */
export function whyWaiting(turn) {
  const agent = turn.fallback_agent ?? turn.agent;
  switch (turn.waiting_for) {
    case "earlier_turn":
      return ["Waiting for an earlier turn", "A session's turns run one at a time, in order."];
    case "retry":
      return ["Waiting to try again", [
        `Attempt ${turn.attempts} failed`, turn.last_error ? `: ${sentence(turn.last_error.message)}` : ". ", nextAttempt(turn),
      ]];
    case "merge":
      return ["Waiting for a pause in the typing", ["Messages close together get one reply. ", nextAttempt(turn)]];
    case "rate_limit":
      return ["Waiting for the agent's rate limit", [`${agent} has used its requests_per_minute. `, nextAttempt(turn)]];
    case "tenant_limit":
      return ["Waiting for the tenant's limit", "This tenant already runs as many turns at once as it may."];
    case "no_worker":
      return ["No worker can run this turn", turn.kind === "reply"
        ? `No live worker has the agent ${agent}. Start one whose turnlane.toml has it. The turn is kept until then.`
        : "No worker is running. Start one. The turn is kept until then."];
    case "free_slot":
      return ["Waiting for a free slot", "The next worker with room takes it. If this lasts, add workers."];
    default:
      return ["Waiting", turn.waiting_for];
  }
}

export function lastFailure(delivery) {
  const attempt = delivery.attempts.at(-1);
  return attempt?.error?.message ?? (attempt?.status_code ? `The receiver answered ${attempt.status_code}` : null);
}

function ofUnfinished(turn, behind) {
  const came = h("span.quiet",
    "The message came ", when(turn.created_at), ". ", behind > 0 && `Queued behind it: ${count(behind, "turn")}.`);
  if (turn.status === "queued") {
    const [title, detail] = whyWaiting(turn);
    return { tone: turn.waiting_for === "no_worker" ? "bad" : "warn", title, detail: [detail, came], turn };
  }
  const earlier = turn.last_error && `This is attempt ${turn.attempts}. The last one failed: ${turn.last_error.message}`;
  return { tone: "busy", title: "The agent is working on a reply", detail: [earlier, came], turn };
}

function ofDelivery(delivery) {
  const failure = lastFailure(delivery);
  const cause = failure ? sentence(failure) : "It is being sent, or waits behind an earlier callback. ";
  if (delivery.status === "failed") {
    const detail = [cause, `Turnlane gave up calling ${delivery.url}.`];
    return { tone: "bad", title: "The reply was written, but its callback failed", detail, delivery };
  }
  const next = delivery.next_attempt_at && ["Next attempt: ", when(delivery.next_attempt_at), "."];
  return { tone: "warn", title: "The reply is written, but its callback has not arrived", detail: [cause, next], delivery };
}

function ofEnded(turn, last, delivery, paused) {
  const problem = (tone, title, ...detail) => ({ tone, title, detail });
  if (turn?.status === "failed") {
    const detail = [sentence(turn.error.message), `It ended after ${count(turn.attempts, "attempt")}, `, when(turn.finished_at), "."];
    return { tone: "bad", title: "The last turn failed, so there is no reply", detail, turn };
  }
  if (turn?.status === "cancelled") {
    return { tone: "warn", title: "The last turn was cancelled before it had a reply", detail: ["It ended ", when(turn.finished_at), "."], turn };
  }
  if (turn?.approvals?.some(({ by, status }) => by === "user" && status === "pending")) {
    return problem("plain", "Waiting for the customer to confirm a call", "The turn ended at that call.");
  }
  if (["event", "schedule"].includes(turn?.trigger) && !turn.output_text && !turn.skipped) {
    return problem("plain", "The agent was told of an event, and stayed silent", "It ended ", when(turn.finished_at), ".");
  }
  if (!last) return problem("plain", "No messages yet", "Nothing has been sent to this session.");
  const { message } = last;
  if (message.role !== "assistant") {
    const came = ["The last message came ", when(last.created_at), ". "];
    if (paused) return problem("warn", "Paused, and waiting for a person to reply", came, "The agent stays silent until you resume.");
    if (turn?.skipped) return problem("warn", "The last message came while the session was paused", came, "Resuming does not answer it.");
    if (turn?.kind === "reply") return problem("warn", "The agent finished without saying anything", came);
    return problem("warn", "No reply was asked for", came, "It was stored without calling the agent.");
  }
  if (callsOf(message).length) {
    const names = callsOf(message).map(callName).join(", ");
    return problem("warn", "Waiting for your application to run a tool", `The agent asked for ${names} `, when(last.created_at), ", and no result has been submitted.");
  }
  if (delivery && delivery.status !== "delivered") return ofDelivery(delivery);
  if (turn?.kind === "reply" && !turn.output_text) return problem("warn", "The agent's reply was empty", turn.incomplete && `The model stopped for: ${turn.incomplete}.`);
  if (paused) return problem("warn", "Paused: a person has taken over", "The last message has a reply. The agent stays silent until you resume.");
  return problem("good", "The last message has a reply", "It was stored ", when(last.created_at),
    delivery ? ", and its callback was delivered." : ". There is no callback, so your application has to fetch it.",
    turn?.incomplete && ` The reply stopped short: ${turn.incomplete}.`);
}

/** The few facts that a diagnosis rests on. */
export function evidence(conversation) {
  const turns = conversation.orderedTurns;
  const unfinished = turns.filter((turn) => !turn.finished_at);
  const turn = unfinished[0] ?? turns.at(-1);
  return {
    turn: turn && { ...turn, input: null, output: null },
    behind: unfinished.length - 1,
    last: conversation.rows.at(-1),
    delivery: conversation.deliveries.get(turn?.id),
    paused: conversation.session.paused,
  };
}

export function diagnose({ turn, behind, last, delivery, paused }) {
  return turn && !turn.finished_at ? ofUnfinished(turn, behind) : ofEnded(turn, last, delivery, paused);
}
