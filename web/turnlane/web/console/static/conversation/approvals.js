// Deciding an approval, and saying what became of one.

import { h } from "../dom.js";
import { when } from "../format.js";
import { needs } from "../roles.js";
import { action, dialog, facts, field, jsonBlock } from "../widgets/controls.js";
import { toast } from "../widgets/notices.js";

const NAME = "turnlane.decider";

function decisionDialog(api, approval, approve, onDecided) {
  const verb = approve ? "Approve" : "Deny";
  dialog({
    title: `${verb} this call?`,
    fields: [
      facts([["Tool", h("code", approval.tool)], ["Session", approval.session_id], ["Scope", approval.scope]]),
      jsonBlock(approval.arguments),
      field("Reason", h("input", { name: "reason", maxlength: 4000, autocomplete: "off" }), "Optional. The agent may pass it on to the customer."),
      field("Your name", h("input", { name: "name", maxlength: 256, value: localStorage.getItem(NAME) }), "Recorded with the decision, beside the API key's id."),
    ],
    confirm: verb,
    async submit(data) {
      localStorage.setItem(NAME, data.get("name"));
      const body = { approve, reason: data.get("reason") || null, decided_by: data.get("name") || null };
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

export const outcomeOf = ({ decided_at: time, decided_by: name, reason }) =>
  h("span", when(time), name && ` by ${name}`, reason && `: ${reason}`);
