// The form that starts a replay, from a file or from stored sessions.

import { go, link } from "../address.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { agentOptions, checkbox, defaultAgent, dialog, field, select } from "../widgets/controls.js";
import { toast } from "../widgets/notices.js";

const MAX_FILE_BYTES = 20 * 1024 * 1024;
const PERIODS = [["", "Any time"], ["1", "The last day"], ["7", "The last 7 days"], ["30", "The last 30 days"]];
const FIELD_NAMES = ["id", "messages", "role", "content", "order"];

const fileFields = () => [
  field("Conversation file", h("input", { type: "file", name: "file", required: true }), "JSONL, JSON, CSV or a ChatGPT export, up to 20 MiB."),
  h("details", h("summary", "How to read the file"), h("div.pairs",
    FIELD_NAMES.map((name) => field(`Field with the ${name}`, h("input", { name: `${name}_field`, placeholder: "Found by its name" }))),
    field("Encoding", h("input", { name: "encoding", placeholder: "utf-8" })),
    field("Roles", h("input", { name: "roles", placeholder: "shopper=user,clerk=assistant" })),
    checkbox("Skip records that cannot be read", "skip_bad"))),
];

const sessionFields = (account) => h("div.pairs",
  field("Sessions of", select({ name: "of" }, [["", "Any agent"], ...agentOptions(account)])),
  field("Active in", select({ name: "days" }, PERIODS)),
  field("At most", h("input", { type: "number", name: "sample", min: 1, value: 100, placeholder: "All" })));

async function upload(api, data) {
  // A server that refuses a large body hangs up, and the browser would report only a network failure.
  if (data.get("file").size > MAX_FILE_BYTES) throw new Error("This file is over 20 MiB. `turnlane replay` takes any size.");
  const replay = await api.post("/replays/upload", data);
  if (replay.skipped) toast(`Skipped ${count(replay.skipped, "record")} that could not be read.`, "bad");
  return replay;
}

function fromSessions(api, data) {
  const { agent, mode, name, max_tokens, of, days, sample } = Object.fromEntries(data);
  const since = days ? new Date(Date.now() - days * 86_400_000).toISOString() : null;
  const sessions = { agent: of || null, since, sample: +sample || null };
  return api.post("/replays", { agent, mode, name: name || null, max_tokens: +max_tokens || null, sessions });
}

export function newReplayDialog({ api, account }, source) {
  const fromFile = source === "file";
  dialog({
    title: fromFile ? "Replay a file" : "Replay stored sessions",
    fields: [
      fromFile ? fileFields() : sessionFields(account),
      h("div.pairs",
        field("Agent to try", select({ name: "agent" }, agentOptions(account), defaultAgent(account))),
        field("Each turn sees", select({ name: "mode" }, [["live", "The agent's own replies"], ["recorded", "The recorded replies"]])),
        field("Name", h("input", { name: "name", maxlength: 256, placeholder: "Optional" })),
        field("Token budget", h("input", { type: "number", name: "max_tokens", min: 1, placeholder: "None" }))),
      h("p.quiet", "No stored session changes, and configured tools get their recorded results."),
    ],
    confirm: "Start the replay",
    submit: async (data) => go(link("replays", (await (fromFile ? upload : fromSessions)(api, data)).id)),
  });
}
