// Calls that wait to be approved or resolved, and those that have been decided.

import { link } from "../address.js";
import { argumentsOf, callBadge, decisionButtons, outcomeOf } from "../conversation/approvals.js";
import { resolveButton } from "../conversation/calls.js";
import { h } from "../dom.js";
import { when } from "../format.js";
import { pageHeading } from "../widgets/controls.js";
import { countBadge } from "../widgets/counts.js";
import { empty } from "../widgets/notices.js";
import { pagedTable } from "../widgets/table.js";

const TITLES = { pending: "Waiting", unknown: "Unknown outcome", approved: "Approved", denied: "Denied", expired: "Expired" };
const WAITING = { pending: ["/approvals", { status: "pending" }], unknown: ["/calls", { status: "unknown" }] };
const FIRST_COLUMNS = {
  Session: ({ session_id: id, scope }) => h("a.name", { href: link("sessions", id, { scope }) }, id),
  Call: (call) => [h("code", call.tool), argumentsOf(call)],
};

export const waitingCount = (api) => countBadge(api, Object.values(WAITING), 5);

function approvalList(api, status) {
  const isPending = status === "pending";
  return {
    path: "/approvals",
    // The one that has waited longest comes first.
    query: { status, order: isPending && "asc" },
    columns: {
      ...FIRST_COLUMNS,
      ...(status === "approved" && { Status: callBadge }),
      For: ({ by }) => (by === "user" ? "the customer" : "staff"),
      Asked: (approval) => when(approval.created_at),
      ...(isPending
        ? { Expires: (approval) => when(approval.expires_at), "": (approval) => decisionButtons(api, approval) }
        : { Decided: outcomeOf }),
    },
    whenEmpty: isPending
      ? empty("Nothing is waiting", "A call comes here when its agent's tool_rules ask for approval.")
      : empty(`No ${status} calls`),
  };
}

const unknownList = (api) => ({
  path: "/calls",
  query: { status: "unknown", order: "asc" },
  columns: {
    ...FIRST_COLUMNS,
    Started: (call) => when(call.started_at),
    Advice: (call) => h("span.quiet", call.advice),
    "": (call) => resolveButton(api.inScope(call.scope), call.id),
  },
  whenEmpty: empty("No call has an unknown outcome", "A call comes here when it began, and was cut off before it gave a result."),
});

export function approvalsPage({ api, params }) {
  const status = Object.hasOwn(TITLES, params.get("show")) ? params.get("show") : "pending";
  return h("div.page",
    pageHeading("Approvals", `Tool calls that wait for a person, ${api.allScopes ? "across all scopes" : "in this scope"}.`),
    h("nav.tabs", { "aria-label": "Lists" }, Object.entries(TITLES).map(([show, title]) =>
      h("a", {
        href: link("approvals", null, { show }),
        "aria-current": show === status && "page",
        "data-first-focus": show === params.get("show"),
      }, title, WAITING[show] && countBadge(api, [WAITING[show]], 2)))),
    pagedTable(api, { ...(status === "unknown" ? unknownList(api) : approvalList(api, status)), scoped: true, seconds: 2 }));
}
