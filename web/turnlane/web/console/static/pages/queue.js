// The turns and callbacks that may need a person, across the sessions of one scope or of all.

import { link } from "../address.js";
import { textOf } from "../conversation/messages.js";
import { lastFailure, resendButton, turnButton, whyWaiting } from "../conversation/remedies.js";
import { h } from "../dom.js";
import { shortened, when } from "../format.js";
import { action, dialog, facts, jsonBlock, pageHeading } from "../widgets/controls.js";
import { empty } from "../widgets/notices.js";
import { pagedTable } from "../widgets/table.js";

const sessionLink = (item) => h("a.name", { href: link("sessions", item.session_id, { scope: item.scope }) }, item.session_id);

function turnButtons(api, turn) {
  const names = turn.status === "failed" ? ["retry"] : [turn.waiting_for === "retry" && "try-now", "cancel"];
  return h("div.buttons", names.map((name) => name && turnButton(api.inScope(turn.scope), name, turn.id)));
}

function turnList(api, status, columns, whenEmpty) {
  return {
    path: "/turns",
    query: { status, unanswered: status === "failed", include_responses: true },
    whenEmpty,
    columns: {
      Session: sessionLink,
      Message: (turn) => shortened(textOf(turn.input.at(-1) ?? {}), 80),
      Agent: (turn) => turn.agent,
      ...columns,
      Submitted: (turn) => when(turn.created_at),
      "": (turn) => turnButtons(api, turn),
    },
  };
}

async function showDelivery(api, id) {
  const { url, attempts, body } = await api.get(`/deliveries/${id}`);
  const tried = attempts.map(({ at, error, status_code }) =>
    [new Date(at).toLocaleString(), error?.message ?? `Answered ${status_code}`]);
  dialog({ title: "Callback", dismiss: "Close", fields: [facts([["Id", id], ["URL", url], ...tried]), jsonBlock(body)] });
}

const deliveryButtons = (api, delivery) =>
  h("div.buttons", action("Details", () => showDelivery(api, delivery.id), "small"), resendButton(api, delivery));

function deliveryList(api, status, columns, whenEmpty) {
  return {
    path: "/deliveries",
    query: { status },
    whenEmpty,
    columns: {
      Session: (delivery) =>
        (delivery.session_id ? sessionLink(delivery) : h("a", { href: link("replays", delivery.replay_id, { scope: delivery.scope }) }, "A replay")),
      URL: (delivery) => shortened(delivery.url, 60),
      "Last attempt": (delivery) => lastFailure(delivery) ?? h("span.quiet", "None yet"),
      Attempts: (delivery) => delivery.attempts.length,
      ...columns,
      "": (delivery) => deliveryButtons(api.inScope(delivery.scope), delivery),
    },
  };
}

function listsOf(api) {
  const error = { Error: (turn) => shortened(turn.error.message, 160) };
  const why = (item) => {
    const time = item.waiting_for !== "no_worker" && (item.not_before ?? item.next_attempt_at);
    return item.waiting_for ? [whyWaiting(item), time && new Date(time) > Date.now() && [", ", when(time)]] : "Being sent";
  };
  return {
    failed: ["Failed turns", turnList(api, "failed", error, empty("No failed turn needs an answer", "A failed turn leaves this list once it is retried or sent again, or a person replies."))],
    queued: ["Queued", turnList(api, "queued", { Why: why }, empty("No turn is waiting"))],
    running: ["Running", turnList(api, "running", { Worker: (turn) => turn.worker }, empty("No turn is running"))],
    "pending-callbacks": ["Pending callbacks", deliveryList(api, "pending", { Why: why }, empty("No callback is waiting"))],
    "failed-callbacks": ["Failed callbacks", deliveryList(api, "failed", { "Given up": (delivery) => when(delivery.finished_at) }, empty("No callback was given up"))],
    "unknown-sends": ["Unknown sends", deliveryList(api, "unknown", { Since: (delivery) => when(delivery.finished_at) }, empty("No reply on a channel is in doubt"))],
  };
}

export function queuePage({ api, params }) {
  const lists = listsOf(api);
  const chosen = Object.hasOwn(lists, params.get("show")) ? params.get("show") : "failed";
  return h("div.page",
    pageHeading("Queue", `What has failed or is still waiting, in ${api.allScopes ? "all scopes" : "this scope"}.`),
    h("nav.tabs", { "aria-label": "Lists" }, Object.entries(lists).map(([show, [title]]) =>
      h("a", {
        href: link("queue", null, { show }),
        "aria-current": show === chosen && "page",
        "data-first-focus": show === params.get("show"),
      }, title))),
    pagedTable(api, { ...lists[chosen][1], scoped: true }));
}
