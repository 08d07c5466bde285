// The list of replays.

import { link } from "../address.js";
import { h } from "../dom.js";
import { number, when } from "../format.js";
import { needs } from "../roles.js";
import { action, pageHeading } from "../widgets/controls.js";
import { badge, empty } from "../widgets/notices.js";
import { pagedTable } from "../widgets/table.js";
import { newReplayDialog } from "./new_replay.js";

export function progressOf({ turns, completed, failed }) {
  return h("div.progress",
    h("progress", { max: turns || 1, value: completed + failed, "aria-label": "Turns that have ended" }),
    h("span", `${number(completed + failed)} of ${number(turns)} turns`, failed > 0 && `, ${number(failed)} failed`));
}

/** Green only if no turn failed. Whether scenarios passed is in their report. */
export function outcomeOf({ kind, status, completed, failed }) {
  if (status !== "completed") return status;
  if (!failed) return kind === "scenarios" ? "ended" : status;
  return completed ? "partly failed" : "failed";
}

const COLUMNS = {
  Replay: ({ id, name, scope }) => h("a.name", { href: link("replays", id, { scope }) }, name ?? id),
  Agent: (replay) => replay.agent,
  Mode: (replay) => (replay.kind === "scenarios" ? replay.kind : replay.mode),
  Status: (replay) => badge(outcomeOf(replay)),
  Progress: progressOf,
  Created: (replay) => when(replay.created_at),
};

export function replaysPage(context) {
  return h("div.page",
    pageHeading("Replays", "Run recorded conversations against an agent, and see which replies change.",
      needs("full", action("Replay stored sessions", () => newReplayDialog(context, "sessions"))),
      needs("full", action("Replay a file", () => newReplayDialog(context, "file"), "primary"))),
    pagedTable(context.api, {
      path: "/replays",
      columns: COLUMNS,
      scoped: true,
      seconds: 2,
      whenEmpty: empty("No replays yet", "Before you change a prompt or a model, try it on conversations that you already have."),
    }));
}
