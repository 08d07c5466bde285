// In the Playground: the calls that wait for a decision. Whoever chats there is the customer, and staff too.

import { fill, h, remembered } from "../dom.js";
import { actionOnce } from "../widgets/controls.js";
import { decisionButtons } from "./approvals.js";

export function confirmations(conversation) {
  const { api, refreshSoon } = conversation;
  const element = h("div.confirmations");
  const answer = (label, approval, approve, style) => actionOnce(label, async () => {
    await api.post(`/approvals/${approval.id}/decision`, { approve, decided_by: "user" });
    refreshSoon();
  }, style);
  const draw = remembered((pending) => pending.map((approval) => h("div.notice.busy",
    h("p", approval.by === "user" ? "Waiting for you to confirm " : "Waiting for staff to approve ",
      h("code", `${approval.tool}(${JSON.stringify(approval.arguments)})`)),
    approval.by === "user"
      ? h("div.buttons", answer("Yes", approval, true, "small.primary"), answer("No", approval, false, "small"))
      : decisionButtons(api, approval, refreshSoon))));
  conversation.addEventListener("change", () => fill(element, draw(conversation.pendingApprovals)));
  return element;
}
