// The list of rollouts.

import { go, link } from "../address.js";
import { h } from "../dom.js";
import { number, when } from "../format.js";
import { needs } from "../roles.js";
import { action, pageHeading } from "../widgets/controls.js";
import { badge, empty } from "../widgets/notices.js";
import { pagedTable } from "../widgets/table.js";
import { rolloutDialog } from "./rollout_form.js";

export const statusOf = ({ status, stop_reason }) => (stop_reason === "max_failure_rate" ? "stopped itself" : status);

const COLUMNS = {
  Agent: ({ agent }) => h("a.name", { href: link("rollouts", agent) }, agent),
  Candidate: (rollout) => rollout.to,
  Sessions: (rollout) => (rollout.stopped_at ? "none" : `${rollout.percent}%`),
  Status: (rollout) => badge(statusOf(rollout)),
  "Candidate's turns": ({ arms: [, arm] }) => `${number(arm.turns)}, ${number(arm.failed)} failed`,
  Started: (rollout) => when(rollout.created_at),
};

export function rolloutsPage(context) {
  return h("div.page",
    pageHeading("Rollouts", "Send a share of an agent's sessions to another agent, in every scope.",
      needs("full", action("Start a rollout", () => rolloutDialog(context, null, ({ agent }) => go(link("rollouts", agent))), "primary"))),
    pagedTable(context.api, {
      path: "/rollouts",
      columns: COLUMNS,
      whenEmpty: empty("No rollouts yet", "Once a change has passed a replay, try it on a tenth of live sessions."),
    }));
}
