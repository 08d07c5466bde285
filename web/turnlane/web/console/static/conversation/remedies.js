// The buttons that get a turn or a callback moving. Each says what really came of it, and gives `then` the answer.

import { sessionPath } from "../api.js";
import { h } from "../dom.js";
import { may } from "../roles.js";
import { action, actionOnce, dialog } from "../widgets/controls.js";
import { toast } from "../widgets/notices.js";

const WAITS = {
  earlier_turn: "Waiting for an earlier turn",
  earlier_callback: "Waiting for an earlier callback",
  retry: "Waiting to try again",
  merge: "Waiting for a pause in the typing",
  file: "Waiting for a file",
  rate_limit: "Waiting for the agent's rate limit",
  tenant_limit: "Waiting for the tenant's limit",
  budget: "Waiting for the tenant's budget",
  no_worker: "Waiting for a worker: none can take it",
  free_slot: "Waiting for a free slot",
};

/** Of a queued turn or a pending delivery. */
export const whyWaiting = ({ waiting_for: reason }) => WAITS[reason] ?? "Waiting";

export function lastFailure(delivery) {
  const attempt = delivery.attempts.at(-1);
  return attempt?.error?.message ?? (attempt?.status_code ? `The receiver answered ${attempt.status_code}` : null);
}

const unlessNoWorker = (item, text) =>
  (item.waiting_for === "no_worker" ? `${text} No worker can take it, so it waits until you start one.` : text);

const TURN_ACTIONS = {
  cancel: ["Cancel", ({ status }) => (status === "cancelled" ? "The turn is cancelled." : `The turn had already ${status}.`)],
  "try-now": ["Try now", (turn) =>
    (turn.status === "queued" ? unlessNoWorker(turn, "The next attempt is due now.") : `The turn is already ${turn.status}.`)],
  // A turn has one retry, and asking again gives that one.
  retry: ["Retry", (turn) => (turn.attempts || turn.finished_at
    ? `It had already been retried, as turn ${turn.seq}, whose status is ${turn.status}.`
    : unlessNoWorker(turn, `Retried as turn ${turn.seq}.`))],
};

/** `name` is the end of the route: cancel, try-now or retry. */
export function turnButton(api, name, turnId, then, style = "small") {
  if (!may("support")) return null;
  const [label, outcome] = TURN_ACTIONS[name];
  return actionOnce(label, async () => {
    const turn = await api.post(`/turns/${turnId}/${name}`);
    toast(outcome(turn));
    then?.(turn);
  }, style);
}

/** Resumes the session, and has the agent answer what nobody has answered. */
export function answerButton(api, id, then, style = "small", label = "Let the agent answer") {
  return may("support") && actionOnce(label, async () => {
    const { busy } = await api.send("PATCH", sessionPath(id), { body: { paused: false, answer: true } });
    toast(busy ? "The agent has the session, and answers what is open." : "The agent has the session. Nothing needed an answer.");
    then?.();
  }, style);
}

async function resend(api, { id, status }, then) {
  const delivery = await api.post(`/deliveries/${id}/resend?if_status=${status}`);
  toast(unlessNoWorker(delivery, delivery.url.startsWith("channel:") ? "The reply is queued." : "The callback is queued."));
  then?.(delivery);
}

const REPEATS = {
  unknown: ["Send this reply again?", "It may have arrived. If so, the customer gets it twice."],
  delivered: ["Send this again?", "It was delivered. Unless the receiver drops repeats, the customer gets the reply twice."],
};

/** Asks first, if the customer may have it already. */
function resendWithCare(api, delivery, then) {
  const submit = () => resend(api, delivery, then);
  const [title, warning] = REPEATS[delivery.status] ?? [];
  return title ? dialog({ title, fields: h("p", warning), confirm: "Send again", submit }) : submit();
}

/** There is none for a pending delivery that a resend would not speed up. With no `status`, a click looks it up. */
export function resendButton(api, delivery, then, style = "small") {
  if (!may("support")) return null;
  const { id, status, waiting_for: reason } = delivery;
  if (!status) return action("Resend", async () => resendWithCare(api, await api.get(`/deliveries/${id}`), then), style);
  const send = () => resendWithCare(api, delivery, then);
  if (status === "failed") return actionOnce("Resend", send, style);
  if (status === "pending") return reason === "retry" && actionOnce("Send now", send, style);
  return action("Send again…", send, style);
}
