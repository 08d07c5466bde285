// One item of the inbox, with the buttons that deal with it. The Inbox page and a session's page both show these.

import { h } from "../dom.js";
import { waited } from "../format.js";
import { needs } from "../roles.js";
import { action, actionOnce } from "../widgets/controls.js";
import { toast } from "../widgets/notices.js";
import { decisionButtons } from "./approvals.js";
import { resolveButton } from "./calls.js";
import { answerButton, resendButton, turnButton } from "./remedies.js";
import { myName, withName } from "./staff_name.js";

export const KINDS = {
  handover: ["Handover", "warn"],
  paused_message: ["Not answered", "warn"],
  approval: ["Approval", "busy"],
  unknown_call: ["Unknown call", "bad"],
  call_not_made: ["Call not made", "bad"],
  failed_turn: ["Failed turn", "bad"],
  delayed_turn: ["Delayed", "warn"],
  failed_delivery: ["Reply not delivered", "bad"],
};

const change = (api, item, body) => api.send("PATCH", `/inbox/${item.id}`, { body });

/** The buttons for the item's own cause. Replying and answering concern its whole session. */
function buttonFor(api, item, name, then) {
  if (name === "decide") return decisionButtons(api, { id: item.approval_id, scope: item.scope }, then);
  if (name === "resolve") return resolveButton(api, item.call_id, then);
  if (name === "resend") return resendButton(api, { id: item.delivery_id }, then);
  if (name === "try-now") return turnButton(api, name, item.turn_id, then);
  // A pause stops the retry of a message, but not that of a call that was approved.
  return name === "retry" && (!item.paused || item.approval_id) && turnButton(api, "retry", item.turn_id, then);
}

/** `api` is in the item's scope. `then` is called after each change. */
export function drawItem(api, item, then) {
  const [title, tone] = KINDS[item.kind] ?? [item.kind, "plain"];
  const dismiss = actionOnce(item.dismissed ? "Put back" : "Dismiss", async () => {
    await change(api, item, { dismissed: !item.dismissed });
    toast(item.dismissed ? "It is back in the inbox." : "Dismissed. It is under Dismissed in the inbox.");
    then();
  }, "small.bare");
  return h("div.item", { "data-kind": item.kind },
    h("div",
      h("p", h(`span.badge.${tone}`, title), " ", h("span", { dir: "auto" }, item.reason), " ", h("span.quiet", waited(item.since))),
      item.text && h("blockquote", { dir: "auto", tabindex: 0 }, item.text)),
    needs("support", h("div.buttons", item.actions.map((name) => buttonFor(api, item, name, then)), dismiss)));
}

/** Who has these items of one session, and the button that takes or releases them all. */
export function ownership(api, items, then) {
  const names = [...new Set(items.map(({ assignee }) => assignee))];
  const others = names.filter((name) => name && name !== myName());
  const isMine = !others.length && !names.includes(null);
  async function assign(assignee) {
    // Only a button that says so takes an item from somebody, who may have taken it since this was drawn.
    const body = { assignee, unless_assigned: Boolean(assignee) && !others.length };
    try {
      for (const item of items) await change(api, item, body);
    } finally {
      then();
    }
  }
  return [
    h("span.assignee", { "data-mine": isMine }, names.some(Boolean) ? `With ${names.filter(Boolean).join(", ")}` : "Nobody has it"),
    needs("support", isMine
      ? action("Release", () => assign(null), "small")
      : action(others.length ? "Take over" : "Take", () => withName(assign), "small")),
  ];
}

/** Gives the session back to its agent, if any of its items is something that the agent can answer. */
export function handBackButton(api, items, then) {
  const answerable = items.filter(({ actions, paused }) => actions.includes("answer") || (paused && actions.includes("retry")));
  const hasMessages = answerable.some(({ kind }) => kind !== "handover");
  return answerable.length > 0 && answerButton(api, items[0].session_id, then, "small", hasMessages ? undefined : "Hand back to the agent");
}
