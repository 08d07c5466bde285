// One rollout: its arms side by side, and over time.

import { link } from "../address.js";
import { fill, h, remembered } from "../dom.js";
import { dollars, duration, number, percent } from "../format.js";
import { poll } from "../polling.js";
import { needs } from "../roles.js";
import { action, pageHeading } from "../widgets/controls.js";
import { badge, empty, errorSlot, loading } from "../widgets/notices.js";
import { plot } from "../widgets/plot.js";
import { table } from "../widgets/table.js";
import { rolloutDialog, rolloutPath } from "./rollout_form.js";
import { statusOf } from "./rollouts.js";

const MEASURES = [
  { id: "failure_rate", title: "Failures", format: percent, leastTop: 0.1 },
  { id: "latency_seconds", title: "Mean latency", format: duration, leastTop: 0.1 },
  { id: "cost_per_turn", title: "Cost a turn", format: dollars, leastTop: 0.0001 },
  { id: "down_rate", title: "Rated down", format: percent, leastTop: 0.1 },
];

function estimate(cell, id) {
  if (typeof cell === "string") return cell;
  const { format } = MEASURES.find((measure) => measure.id === id);
  if (cell.value === null) return "–";
  return [h("strong", format(cell.value)), cell.low !== null && h("span.quiet", ` ${format(cell.low)} to ${format(cell.high)}`)];
}

const rowsOf = ({ arms, comparison }) => [
  { id: "agent", title: "Agent", cells: arms.map((arm) => arm.agent) },
  { id: "turns", title: "Turns", cells: arms.map((arm) => number(arm.turns)) },
  ...MEASURES.map(({ id, title }) => ({ id, title, cells: arms.map((arm) => arm[id]), verdict: comparison[id] })),
  { id: "ratings", title: "Ratings", cells: arms.map((arm) => `${number(arm.up)} up, ${number(arm.down)} down`) },
];

function plotsOf({ data, seconds_per_sample: step }) {
  const times = data.map((sample) => sample.at);
  const series = (read) => ["busy", "warn"].map((tone, index) =>
    ({ name: data[0].arms[index].name, tone, always: true, values: data.map((sample) => read(sample.arms[index])) }));
  return [
    plot({ title: "Turns a minute", times, format: number, leastTop: 10, series: series((arm) => (arm.turns * 60) / step) }),
    MEASURES.map((measure) => plot({ ...measure, times, series: series((arm) => arm[measure.id].value) })),
  ];
}

function about({ to, percent: share, stopped_at, max_failure_rate: limit, gate_version }) {
  if (stopped_at) return `No session goes to ${to}.`;
  return [`${share}% of sessions go to ${to}.`, gate_version && ` Version ${gate_version} passed its replay.`,
    limit !== null && ` It stops if over ${percent(limit)} of turns fail.`];
}

export function rolloutPage(context) {
  const { api, id } = context;
  const problem = errorSlot();
  const [top, plots] = [h("div.stack", loading()), h("div.plots")];
  const element = h("div.page", problem.element, top, plots);
  const arms = table({
    Measure: (row) => row.title,
    Control: (row) => estimate(row.cells[0], row.id),
    Candidate: (row) => estimate(row.cells[1], row.id),
    "Candidate is": (row) => row.verdict && badge(row.verdict.replaceAll("_", " ")),
  });
  const card = h("div.card", arms.element);
  const note = h("p.quiet", "Ranges are 95% intervals. A verdict needs 30 turns or ratings in each arm.");
  const drawPlots = remembered(plotsOf);
  const drawHeading = remembered((rollout) => h("div.stack",
    pageHeading([h("a.quiet", { href: link("rollouts") }, "Rollouts"), h("span.slash", " / "), id, " ", badge(statusOf(rollout))], about(rollout),
      needs("full", [
        action(rollout.stopped_at ? "Start again" : "Change", () => rolloutDialog(context, rollout, show)),
        !rollout.stopped_at && action("Stop", async () => show(await api.send("DELETE", rolloutPath(id))), "risky"),
      ])),
    rollout.stop_reason === "max_failure_rate" && h("p.notice.bad", rollout.stop_message)));

  function show(rollout) {
    arms.show(rowsOf(rollout));
    fill(top, drawHeading({ ...rollout, arms: null, comparison: null }), card, note);
  }

  poll(api.signal, 3, async () => {
    show(await api.get(rolloutPath(id)));
    fill(plots, drawPlots(await api.get(`${rolloutPath(id)}/samples`)));
  }, (error) => {
    // Figures that cannot be renewed would pass for the present ones.
    card.hidden = note.hidden = plots.hidden = Boolean(error);
    top.hidden = Boolean(error) && error.status !== 404 && !top.contains(card);
    if (error?.status !== 404) return problem.show(error);
    fill(top, h("div.card", empty("This agent has no rollout", h("a", { href: link("rollouts") }, "See the others"))));
  });
  return element;
}
