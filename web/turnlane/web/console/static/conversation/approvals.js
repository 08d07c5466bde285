// Deciding an approval, and saying what became of one.

import { h } from "../dom.js";
import { when } from "../format.js";
import { needs } from "../roles.js";
import { action, dialog, facts, field, jsonBlock } from "../widgets/controls.js";
import { badge, toast } from "../widgets/notices.js";
import { nameField, takeName } from "./staff_name.js";

function decisionDialog(api, approval, approve, onDecided) {
  const verb = approve ? "Approve" : "Deny";
  dialog({
    title: `${verb} this call?`,
    fields: [
      facts([["Tool", h("code", approval.tool)], ["Session", approval.session_id], ["Scope", approval.scope]]),
      jsonBlock(approval.arguments),
      field("Reason", h("input", { name: "reason", maxlength: 4000, autocomplete: "off" }), "Optional. The agent may pass it on to the customer."),
      nameField("Recorded with the decision, beside the API key's id."),
    ],
    confirm: verb,
    async submit(data) {
      const body = { approve, reason: data.get("reason") || null, decided_by: takeName(data) };
      await api.inScope(approval.scope).post(`/approvals/${approval.id}/decision`, body);
      toast(approve ? "Approved. The agent will make the call." : "Denied. The agent will be told.");
      onDecided();
    },
  });
}

export function decisionButtons(api, approval) {
  const button = (label, approve) =>
    action(label, () => decisionDialog(api, approval, approve, () => buttons.remove()), "small");
  const buttons = h("div.buttons", button("Approve", true), button("Deny", false));
  return needs("support", buttons);
}

/** An approved call has the colour of what became of it, so that one that was not made never looks paid. */
export function callBadge({ status, call_status: call }) {
  const outcome = call?.replace("_", " ");
  return outcome ? badge(outcome, `approved, ${outcome}`) : badge(status);
}

export const outcomeOf = ({ decided_at: time, decided_by: name, reason }) =>
  h("span", when(time), name && ` by ${name}`, reason && `: ${reason}`);
