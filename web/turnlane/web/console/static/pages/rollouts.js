// The list of rollouts, and the form that starts or changes one.

import { go, link } from "../address.js";
import { h } from "../dom.js";
import { number, when } from "../format.js";
import { needs } from "../roles.js";
import { action, agentOptions, defaultAgent, dialog, field, pageHeading, select } from "../widgets/controls.js";
import { badge, empty } from "../widgets/notices.js";
import { pagedTable } from "../widgets/table.js";

export const rolloutPath = (agent) => `/rollouts/${encodeURIComponent(agent)}`;
export const statusOf = ({ status, stop_reason }) => (stop_reason === "max_failure_rate" ? "stopped itself" : status);

const numberInput = (name, max, value, required) => h("input", { type: "number", name, min: 0, max, step: "any", value, required });

/** `earlier` fills the form in. A gate that is left blank stays as it is on a running rollout. */
export function rolloutDialog({ api, account }, earlier, done) {
  const isRunning = earlier?.status === "running";
  const limit = earlier?.max_failure_rate ?? (earlier ? null : 0.05);
  const gated = earlier && !isRunning ? earlier : {};
  dialog({
    title: isRunning ? "Change this rollout" : "Start a rollout",
    fields: h("div.pairs",
      !earlier && field("Sessions of", select({ name: "agent" }, agentOptions(account), defaultAgent(account))),
      !isRunning && field("Candidate", select({ name: "to" }, agentOptions(account), earlier?.to)),
      field("Percent of sessions", numberInput("percent", 100, isRunning ? String(earlier.percent) : 10, true)),
      field("Stop if failures pass (%)", numberInput("limit", 100, limit === null ? "" : String(+(100 * limit).toFixed(4)))),
      field("Gate", h("input", { name: "gate", placeholder: "A replay's id", value: gated.gate ?? "" })),
      field("Least score of the gate", numberInput("min_score", 1, gated.min_score ?? ""))),
    confirm: isRunning ? "Change" : "Start the rollout",
    submit: async (data) => {
      const given = { agent: earlier?.agent, to: earlier?.to, ...Object.fromEntries(data) };
      const blank = isRunning ? undefined : null;
      const body = {
        to: given.to, percent: +given.percent, max_failure_rate: given.limit ? given.limit / 100 : null,
        gate: given.gate.trim() || blank, min_score: given.min_score ? +given.min_score : blank,
      };
      done(await api.send("PUT", rolloutPath(given.agent), { body }));
    },
  });
}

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
