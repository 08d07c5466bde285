// What can be done to a session: fork, export, erase, and show a turn as curl.

import { go, link } from "../address.js";
import { API_URL, randomHex, sessionPath } from "../api.js";
import { download, h } from "../dom.js";
import { forgetDraftsOf } from "../drafts.js";
import { count, shortened } from "../format.js";
import { dialog, facts, field } from "../widgets/controls.js";
import { toast } from "../widgets/notices.js";
import { textOf } from "./messages.js";

/** What a fork after this turn gets. The transcript also shows the inputs of failed turns, which it does not get. */
function describeFork({ rows, turns }, turn) {
  const isCopied = ({ turn_id: id }, own = turns.get(id)) => !own || (own.seq <= turn.seq && Boolean(own.output));
  const last = rows.findLast((row) => isCopied(row) && ["user", "assistant"].includes(row.message.role) && textOf(row.message));
  return [
    h("p", `The new session starts with the history and the state as they were after turn ${turn.seq}. This one is not changed.`),
    facts([
      ["Its last message", last && shortened(textOf(last.message), 200)],
      ["Left out", !turn.output && `The message of turn ${turn.seq}, which had no reply and so was not in the history`],
      ["As they are now", "The agent, the instructions and the metadata"],
    ]),
  ];
}

export function forkDialog(conversation, turn) {
  const { api, id } = conversation;
  const attempt = randomHex(16);
  dialog({
    title: turn ? `Fork after turn ${turn.seq}` : "Fork this session",
    fields: [
      turn ? describeFork(conversation, turn) : h("p", "The new session starts with a copy of the history and the state. This one is not changed."),
      field("Id of the new session", h("input", { name: "id", maxlength: 256, autocomplete: "off" }), "Leave it empty to have one made."),
    ],
    confirm: "Fork",
    async submit(data) {
      const fork = await api.post(sessionPath(id, "/fork"), { id: data.get("id") || null, turn_id: turn?.id }, attempt);
      go(link("sessions", fork.id));
    },
  });
}

export function eraseDialog({ api, id, session }) {
  dialog({
    title: "Erase this session?",
    fields: h("p", h("strong", id), ` and its ${count(session.turn_count, "turn")}, messages, state and callbacks ` +
      "are erased for good. Unfinished turns end. " +
      (session.holds_responses ? "The responses that branched from it are erased too. Other forks stay." : "Forks stay.")),
    confirm: "Erase for good",
    style: "danger",
    async submit() {
      await api.send("DELETE", sessionPath(id));
      forgetDraftsOf(api.scope, id);
      toast("The session is erased.");
      go(link("sessions"));
    },
  });
}

/** One line of JSONL, which `turnlane import` and `turnlane replay` read. */
export async function exportSession({ api, id }) {
  const lines = await (await api.open("GET", "/export/lines", { query: { session_id: id, include_responses: true } })).text();
  if (!lines) throw new Error("This session cannot be exported. It may have been erased.");
  const last = lines.trimEnd().split("\n").at(-1);
  if (last.startsWith('{"error"')) throw new Error(JSON.parse(last).error.message);
  download(`${id.replace(/[^\p{L}\p{N}_-]+/gu, "_").slice(0, 60)}.jsonl`, lines);
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** The key is left as a variable: commands get pasted into chats and tickets. */
export function curlDialog({ api, id }, body) {
  const command = [
    `curl ${quoted(`${API_URL}${sessionPath(id, "/turns")}?wait=30`)}`,
    `-H "Authorization: Bearer $TURNLANE_API_KEY"`,
    api.scope && `-H ${quoted(`Turnlane-Scope: ${encodeURIComponent(api.scope)}`)}`,
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify(body))}`,
  ].filter(Boolean).join(" \\\n  ");
  const text = h("pre", { tabindex: 0 }, command);
  dialog({
    title: "This request as curl",
    fields: [text, h("p.quiet", "Set TURNLANE_API_KEY to your key first.")],
    dismiss: "Close",
    confirm: "Copy",
    async submit() {
      getSelection().selectAllChildren(text);
      if (!navigator.clipboard) throw new Error("Over plain HTTP a page cannot copy. The command is selected: press Ctrl+C.");
      await navigator.clipboard.writeText(command);
      toast("Copied.");
    },
  });
}
