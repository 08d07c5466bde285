// The form that starts a replay, from a file or from stored sessions.

import { go, link } from "../address.js";
import { randomHex } from "../api.js";
import { h } from "../dom.js";
import { agentOptions, checkbox, defaultAgent, dialog, field, select } from "../widgets/controls.js";
import { replayUpload } from "./replay_upload.js";

const PERIODS = [["", "Any time"], ["1", "The last day"], ["7", "The last 7 days"], ["30", "The last 30 days"]];

const sessionFields = (account) => h("div.pairs",
  field("Sessions of", select({ name: "of" }, [["", "Any agent"], ...agentOptions(account)])),
  field("Active in", select({ name: "days" }, PERIODS)),
  field("Feedback", select({ name: "feedback" }, [["", "Any or none"], ["down", "Rated down"], ["up", "Rated up"]])),
  field("At most", h("input", { type: "number", name: "sample", min: 1, value: 100, placeholder: "All" })));

/** The same form again is the same request, whatever became of the first: in this dialog, or in the next. */
let lastAsked;

function keyed(api, data) {
  const asked = JSON.stringify([api.scope, api.allScopes, ...data]);
  if (lastAsked?.asked !== asked) lastAsked = { asked, key: randomHex(16), at: Date.now() };
  return lastAsked;
}

async function fromSessions(api, data) {
  const { key, at } = keyed(api, data);
  const { agent, mode, name, max_tokens, of, days, sample, feedback, judge } = Object.fromEntries(data);
  const since = days ? new Date(at - days * 86_400_000).toISOString() : null;
  const sessions = { agent: of || null, since, feedback: feedback || null, sample: +sample || null, all_scopes: api.allScopes };
  const replay = await api.post("/replays", { agent, mode, judge: judge || null, name: name || null, max_tokens: +max_tokens || null, sessions }, key);
  lastAsked = null;
  return replay;
}

export function newReplayDialog({ api, account }, source) {
  const upload = source === "file" && replayUpload(api);
  dialog({
    title: upload ? "Replay a file" : "Replay stored sessions",
    fields: [
      upload ? upload.fields : sessionFields(account),
      h("div.pairs",
        field("Agent to try", select({ name: "agent" }, agentOptions(account), defaultAgent(account))),
        field("Each turn sees", select({ name: "mode" }, [["live", "The agent's own replies"], ["recorded", "The recorded replies"]])),
        field("Judge", select({ name: "judge" }, [["", "None"], ...agentOptions(account)])),
        field("Name", h("input", { name: "name", maxlength: 256, placeholder: "Optional" })),
        field("Token budget", h("input", { type: "number", name: "max_tokens", min: 1, placeholder: "None" }))),
      upload && checkbox("Run no turn for a message that has no recorded reply", "skip_unanswered"),
      !upload && api.allScopes && h("p.quiet", "Sessions are taken from all scopes, and each sees the memory of its own."),
      h("p.quiet", "No stored session changes, and configured tools get their recorded results."),
    ],
    confirm: "Start the replay",
    submit: async (data) => go(link("replays", (await (upload ? upload.start(data) : fromSessions(api, data))).id)),
  });
}
