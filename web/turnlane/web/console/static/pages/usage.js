// Turns, tokens and cost: in all, by day, and by a group of your choice.

import { go, link } from "../address.js";
import { fill, h } from "../dom.js";
import { count, dollars, number } from "../format.js";
import { poll } from "../polling.js";
import { pageHeading, select, tile } from "../widgets/controls.js";
import { empty, errorSlot, loading } from "../widgets/notices.js";
import { plot } from "../widgets/plot.js";
import { pagedTable } from "../widgets/table.js";

const DAY = 86_400_000;
const PERIODS = [
  ["30", "The last 30 days"], ["today", "Today"], ["yesterday", "Yesterday"], ["7", "The last 7 days"], ["90", "The last 90 days"],
  ["month", "This month"], ["chosen", "Choose days…"],
];
const MOST_DAYS = 1000;
const GROUPS = ["agent", "agent,version", "model", "scope", "source", "day"];

const dayOf = (time) => new Date(time).toISOString().slice(0, 10);
const costOf = ({ cost }) => (cost === null ? "unknown" : dollars(cost));
const short = (value) => value.toLocaleString("en", { notation: "compact" });
const oneOf = (options, wanted) => (options.find(([value]) => value === wanted) ?? options[0])[0];

/** The first and the last day of a period. */
function daysOf(period, params) {
  const ago = (days) => dayOf(Date.now() - days * DAY);
  const given = (name) => (/^2\d{3}-\d\d-\d\d$/.test(params.get(name)) && Date.parse(params.get(name)) ? dayOf(params.get(name)) : ago(0));
  const named = { today: [ago(0), ago(0)], yesterday: [ago(1), ago(1)], month: [`${ago(0).slice(0, 8)}01`, ago(0)], chosen: [given("first"), given("last")].sort() };
  return named[period] ?? [ago(period - 1), ago(0)];
}

const tiles = (total, month) => [
  tile("Turns", number(total.turns), count(total.model_calls, "model call")),
  tile("Tokens", short(total.input_tokens + total.output_tokens), `${short(total.output_tokens)} of them output`),
  tile("Cost", costOf(total), total.unpriced_calls ? `Without ${count(total.unpriced_calls, "call")} of unknown price` : "In US dollars"),
  tile("The tenant, this month", dollars(month.spent),
    month.budget === null ? "No budget is set" : `Of ${dollars(month.budget)}${month.spent >= month.budget ? ": new turns are refused" : ""}${month.estimated ? `. ${dollars(month.estimated)} is an estimate` : ""}`),
];

function plotsOf(rows, times) {
  const byDay = new Map(rows.map((row) => [row.day, row]));
  const series = (name, tone, field) => ({ name, tone, values: times.map((day) => (byDay.has(day) ? byDay.get(day)[field] : 0)) });
  const daily = (options) => plot({ times, formatTime: (day) => day, ...options });
  return [
    daily({ title: "Cost a day", format: dollars, leastTop: 0.01, series: [series("cost", "warn", "cost")] }),
    daily({ title: "Tokens a day", format: short, leastTop: 10, series: [series("input", "busy", "input_tokens"), series("output", "good", "output_tokens")] }),
    daily({ title: "Turns a day", format: short, leastTop: 10, series: [series("turns", "busy", "turns")] }),
  ];
}

export function usagePage({ api, account, params, scope }) {
  const groups = [...GROUPS, ...(account.operator ? ["tenant"] : [])].map((names) => [names, `By ${names.replace(",", " and ")}`]);
  const chosen = { days: oneOf(PERIODS, params.get("days")), by: oneOf(groups, params.get("by")) };
  const chooser = (name, label, options) =>
    select({ "aria-label": label, onchange: ({ target }) => go(link("usage", null, { ...chosen, [name]: target.value })) }, options, chosen[name]);
  const [first, last] = daysOf(chosen.days, params);
  if (chosen.days === "chosen") Object.assign(chosen, { first, last });
  // A date is changed by every key that is typed, so it counts only once the form is sent.
  const dayChoice = h("form.buttons", { onsubmit: (event) => (event.preventDefault(), go(link("usage", null, { ...chosen, ...Object.fromEntries(new FormData(event.target)) }))) },
    [["first", "First day"], ["last", "Last day"]].map(([name, label]) => h("input", { type: "date", name, "aria-label": label, value: chosen[name], required: true })),
    h("button", "Show"));
  const length = (Date.parse(last) - Date.parse(first)) / DAY + 1;
  const times = length > 1 && length <= MOST_DAYS && Array.from({ length }, (_, index) => dayOf(Date.parse(first) + index * DAY));
  const period = { since: first, until: dayOf(Date.parse(last) + DAY) };
  const [problem, figures, plots] = [errorSlot(), h("div.tiles", loading()), h("div.plots")];

  poll(api.signal, 15, async () => {
    const [total, days, month] = await Promise.all(
      [api.get("/usage", period), times && api.get("/usage", { ...period, group_by: "day", limit: MOST_DAYS }), api.get("/usage/budget")]);
    fill(figures, tiles(total.data[0], month));
    fill(plots, times && plotsOf(days.data, times));
  }, (error) => {
    problem.show(error);
    // Figures that cannot be renewed would pass for the present ones.
    figures.hidden = plots.hidden = Boolean(error);
  });

  const cell = (name, value) => (name === "scope" && value ? h("a", { href: link("sessions", null, { scope: value }) }, value) : value || "–");
  const names = chosen.by.split(",").map((name) => [name[0].toUpperCase() + name.slice(1), (row) => cell(name, row[name])]);
  return h("div.page",
    pageHeading("Usage", `${scope ? "Of this scope" : "Of all the tenant's scopes"}, replays included. Days are in UTC.`,
      chooser("by", "Group", groups), chooser("days", "Period", PERIODS), chosen.days === "chosen" && dayChoice),
    problem.element, figures, plots,
    pagedTable(api, {
      path: "/usage",
      query: { ...period, group_by: chosen.by },
      seconds: 15,
      columns: {
        ...Object.fromEntries(names),
        Turns: (row) => number(row.turns),
        "Input tokens": (row) => number(row.input_tokens),
        "Output tokens": (row) => number(row.output_tokens),
        Cost: costOf,
      },
      whenEmpty: empty("Nothing was used in this period", "Turns are counted when they end."),
    }));
}
