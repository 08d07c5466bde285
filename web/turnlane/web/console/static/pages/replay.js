// One replay: its progress, and then its report.

import { go, link } from "../address.js";
import { download, fill, h, remembered } from "../dom.js";
import { count } from "../format.js";
import { poll } from "../polling.js";
import { needs } from "../roles.js";
import { action, agentOptions, dialog, field, pageHeading, select } from "../widgets/controls.js";
import { badge, empty, errorSlot, loading } from "../widgets/notices.js";
import { outcomeOf, progressOf } from "./replays.js";

const WAITS = {
  no_worker: "No worker has the agent, so nothing is running. Start one with `turnlane worker`.",
  retry: "Turns are being retried.",
  rate_limit: "Turns are waiting for the agent's requests_per_minute.",
  judge: "The judge is reading the changed replies.",
};

/** The frame has an origin and a policy of its own. It is handed the report, and never the key. */
function reportFrame(report) {
  const frame = h("iframe.card.report", { src: "console/report-frame", sandbox: "allow-scripts", title: "Replay report" });
  frame.addEventListener("load", () => frame.contentWindow.postMessage(report, "*"), { once: true });
  return frame;
}

export function replayPage({ api, account, id }) {
  const path = `/replays/${encodeURIComponent(id)}`;
  const problem = errorSlot();
  const top = h("div.stack", loading());
  const element = h("div.page.full-height", problem.element, top);
  const readReport = (format) => api.open("GET", `${path}/report`, { query: { format } });
  const change = (label, verb) => action(label, async () => show(await api.post(`${path}/${verb}`)));
  let report = null;

  const confirmErase = () => dialog({
    title: "Erase this replay?",
    fields: h("p", "Its conversations and results are erased for good. Stored sessions are not touched."),
    confirm: "Erase for good",
    style: "danger",
    submit: async () => (await api.send("DELETE", path), go(link("replays"))),
  });

  const askForTokens = (used) => dialog({
    title: "Continue this replay",
    fields: field("New token budget", h("input", { type: "number", name: "max_tokens", min: used + 1, placeholder: "None" }),
      `It includes the ${count(used, "token")} used so far.`),
    confirm: "Continue",
    submit: async (data) => show(await api.post(`${path}/retry`, { max_tokens: +data.get("max_tokens") || null })),
  });

  const askForJudge = () => dialog({
    title: "Judge the changed replies",
    fields: field("Judge", select({ name: "judge" }, agentOptions(account)), "It is asked once for each changed reply."),
    confirm: "Start judging",
    submit: async (data) => show(await api.post(`${path}/judge`, { judge: data.get("judge") })),
  });

  const drawHeading = remembered((name, status, hasEnded, canRetry, canJudge, stoppedAt) =>
    pageHeading([h("a.quiet", { href: link("replays") }, "Replays"), h("span.slash", " / "), name, " ", badge(status)], null,
      needs("full", [
        status === "draft" && change("Start", "start"),
        status === "running" && change("Cancel", "cancel"),
        canRetry && change("Retry what failed or did not run", "retry"),
        stoppedAt !== null && action("Continue", () => askForTokens(stoppedAt), "primary"),
        canJudge && action("Judge", askForJudge),
      ]),
      hasEnded && ["html", "csv", "jsonl"].map((format) =>
        action(`Save ${format.toUpperCase()}`, async () => download(`${id}.${format}`, await (await readReport(format)).blob()))),
      needs("full", action("Erase", confirmErase, "risky"))));

  const drawProgress = remembered((replay) => h("div.card.padded.stack",
    h("p", `${count(replay.conversations, replay.kind === "scenarios" ? "scenario run" : "conversation")} against `, h("strong", replay.agent),
      replay.kind === "scenarios" ? ". " : `, in ${replay.mode} mode. `,
      `${count(replay.total_tokens, "token")} so far.`),
    progressOf(replay),
    WAITS[replay.waiting_for] && h("p.notice.warn", WAITS[replay.waiting_for], " ", replay.last_error?.message),
    h("p.quiet", "The report appears here when the replay ends. It goes on if you leave this page.")));
  const outOfTokens = h("p.notice.warn", "This replay stopped at its token budget.");

  const outOfMoney = h("p.notice.warn", "This replay stopped at the tenant's monthly budget. Retry it once that is raised.");

  async function show(replay) {
    const hasEnded = Boolean(replay.finished_at);
    const stoppedByBudget = replay.stop_reason === "max_tokens";
    fill(top,
      drawHeading(replay.name ?? id, outcomeOf(replay), hasEnded,
        hasEnded && !stoppedByBudget && (replay.completed < replay.turns || replay.status === "cancelled"),
        replay.status === "completed" && replay.kind !== "scenarios", stoppedByBudget ? replay.total_tokens : null),
      replay.stop_reason === "budget_exceeded" && outOfMoney,
      stoppedByBudget && outOfTokens,
      !hasEnded && drawProgress(replay));
    if (!hasEnded) report = null;
    else if (report?.of !== replay.finished_at) {
      fill(element, problem.element, top, loading());
      report = { of: replay.finished_at, frame: reportFrame(await (await readReport("html")).text()) };
    }
    fill(element, problem.element, top, report?.frame);
  }

  poll(api.signal, 1.5, async () => show(await api.get(path)), (error) => {
    if (error?.status !== 404) return problem.show(error);
    fill(element, h("div.card", empty("There is no such replay", "It may have been erased, or be in another scope.")));
  });
  return element;
}
