// The inbox: calls that wait for a person.

import { link } from "../address.js";
import { decisionButtons, outcomeOf } from "../conversation/approvals.js";
import { h } from "../dom.js";
import { when } from "../format.js";
import { jsonBlock, pageHeading } from "../widgets/controls.js";
import { empty } from "../widgets/notices.js";
import { pagedTable } from "../widgets/table.js";

const TITLES = { pending: "Waiting", approved: "Approved", denied: "Denied", expired: "Expired" };

export function approvalsPage({ api, params }) {
  const status = Object.hasOwn(TITLES, params.get("show")) ? params.get("show") : "pending";
  const isPending = status === "pending";
  const columns = {
    Session: ({ session_id: id, scope }) => h("a.name", { href: link("sessions", id, { scope }) }, id),
    Call: (approval) => [h("code", approval.tool), jsonBlock(approval.arguments)],
    For: ({ by }) => (by === "user" ? "the customer" : "staff"),
    Asked: (approval) => when(approval.created_at),
    ...(isPending
      ? { Expires: (approval) => when(approval.expires_at), "": (approval) => decisionButtons(api, approval) }
      : { Outcome: outcomeOf }),
  };
  return h("div.page",
    pageHeading("Approvals", `Tool calls that wait for a person, ${api.allScopes ? "across all scopes" : "in this scope"}.`),
    h("nav.tabs", { "aria-label": "Lists" }, Object.entries(TITLES).map(([show, title]) =>
      h("a", {
        href: link("approvals", null, { show }),
        "aria-current": show === status && "page",
        "data-first-focus": show === params.get("show"),
      }, title))),
    pagedTable(api, {
      path: "/approvals",
      // The one that has waited longest comes first.
      query: { status, order: isPending && "asc" },
      columns,
      scoped: true,
      seconds: 2,
      whenEmpty: isPending
        ? empty("Nothing is waiting", "A call comes here when its agent's tool_rules ask for approval.")
        : empty(`No ${status} calls`),
    }));
}
