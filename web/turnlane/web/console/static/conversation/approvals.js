// Deciding an approval, and saying what became of one.

import { sessionPath } from "../api.js";
import { fill, h } from "../dom.js";
import { when } from "../format.js";
import { needs } from "../roles.js";
import { action, dialog, facts, field, jsonBlock } from "../widgets/controls.js";
import { jsonInput, readJson } from "../widgets/json_input.js";
import { badge, toast } from "../widgets/notices.js";
import { replyDialog } from "./reply_dialog.js";
import { nameField, takeName } from "./staff_name.js";

const PAUSED = "This session is paused, so the agent will not tell the customer what you decide. You can reply to them next.";

function decidedFirst({ status, decided_by: name, reason }) {
  const what = name ? `${name} has ${status} this call already` : "This approval has expired";
  return new Error(`${what}${reason ? `, with the reason “${reason}”` : ""}. Your decision and your reason were not recorded.`);
}

/** The server answers a repeat of the same decision as it does the first, so the answer is compared with what was sent. */
async function decide(api, id, body) {
  const read = () => api.get(`/approvals/${id}`);
  const before = await read();
  if (before.status !== "pending") throw decidedFirst(before);
  const after = await api.post(`/approvals/${id}/decision`, body).catch(async (error) => {
    throw error.code === "already_decided" ? decidedFirst(await read()) : error;
  });
  if (after.reason !== body.reason || after.decided_by !== (body.decided_by ?? after.decided_with)) throw decidedFirst(after);
}

function offerReply(api, id) {
  const box = document.querySelector(".composer textarea");
  if (box) box.focus();
  else replyDialog(api, id);
}

/** The call's arguments, with a button that makes them editable. */
function editable(given) {
  const box = jsonInput("arguments", given);
  const element = h("div.stack", jsonBlock(given), h("div.buttons", action("Change the arguments", () => {
    fill(element, h("strong", "The agent asked for"), jsonBlock(given), field("Approve with", box, "The agent is told of the change."));
    box.focus();
  }, "small")));
  return element;
}

function editOf(data) {
  if (!data.has("arguments")) return undefined;
  const value = readJson(data.get("arguments"), "The arguments");
  if (!value || typeof value !== "object" || Array.isArray(value)) throw new Error("The arguments must be a JSON object.");
  return value;
}

async function decisionDialog(api, id, approve, onDecided) {
  const approval = await api.get(`/approvals/${id}`);
  if (approval.status !== "pending") throw (onDecided(), decidedFirst(approval));
  const isPaused = async () => (await api.get(sessionPath(approval.session_id))).paused;
  const verb = approve ? "Approve" : "Deny";
  let mustReply = false;
  dialog({
    title: `${verb} this call?`,
    fields: [
      facts([["Tool", h("code", approval.tool)], ["Session", approval.session_id], ["Scope", approval.scope]]),
      approve ? editable(approval.arguments) : jsonBlock(approval.arguments),
      await isPaused() && h("p.notice.warn", PAUSED),
      field("Reason", h("input", { name: "reason", maxlength: 4000, autocomplete: "off" }), "Optional. The agent may pass it on to the customer."),
      nameField("Recorded with the decision, beside the API key's id."),
    ],
    confirm: verb,
    async submit(data) {
      const paused = await isPaused();
      await decide(api, id, { approve, arguments: editOf(data), reason: data.get("reason") || null, decided_by: takeName(data) });
      const next = paused ? "The session is paused, so the customer hears only from you." : "The agent will tell the customer.";
      toast(`${approve ? "Approved. The call will be made." : "Denied."} ${next}`, paused ? "warn" : "plain");
      mustReply = paused;
      onDecided();
    },
  }).addEventListener("close", () => mustReply && offerReply(api, approval.session_id));
}

export function decisionButtons(api, { id, scope }, then) {
  const button = (label, approve) =>
    action(label, () => decisionDialog(api.inScope(scope), id, approve, () => (buttons.remove(), then?.())), "small");
  const buttons = h("div.buttons", button("Approve", true), button("Deny", false));
  return needs("support", buttons);
}

/** An approved call has the colour of what became of it, so that one that was not made never looks paid. */
export function callBadge({ status, call_status: call }) {
  const outcome = call?.replace("_", " ");
  return outcome ? badge(outcome, `approved, ${outcome}`) : badge(status);
}

export const argumentsOf = ({ arguments: asked, approved_arguments: approved }) =>
  (approved ? h("div.edited", h("small", "Asked for"), jsonBlock(asked), h("small", "Approved with"), jsonBlock(approved)) : jsonBlock(asked));

export const outcomeOf = ({ decided_at: time, decided_by: name, reason }) =>
  h("span", when(time), name && ` by ${name}`, reason && `: ${reason}`);
