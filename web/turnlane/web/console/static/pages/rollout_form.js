// The form that starts or changes a rollout.

import { fill, h } from "../dom.js";
import { when } from "../format.js";
import { agentOptions, dialog, field, select } from "../widgets/controls.js";

export const rolloutPath = (agent) => `/rollouts/${encodeURIComponent(agent)}`;

const numberInput = (name, max, value, required) => h("input", { type: "number", name, min: 0, max, step: "any", value, required });
const agentChoice = (account, name, chosen) => select({ name, required: true }, [["", "Choose an agent"], ...agentOptions(account)], chosen);

// The API's messages name its fields.
const IN_PLAIN_WORDS = [
  [/^to should be/, "The agent to try should be"],
  [/^min_score is.*/, "A lowest score needs a replay to have reached it. Choose one, or leave the score blank."],
  ["The gate refuses this rollout.", "The replay has not passed."],
  ["passed the gate", "passed its replay"],
  ["give that replay as the gate", "choose that replay here"],
];

/** The candidate's completed replays, to choose from. `kept` is what leaving it blank means. */
function replayChoice(api, chosen, kept) {
  const element = select({ name: "gate" }, []);
  const option = (value, label) => h("option", { value, selected: value === chosen }, label);
  const note = h("small", "The rollout starts only if no turn of it failed.");
  let asked = 0;
  async function offer(agent) {
    const turn = ++asked;
    const others = (replays) => (chosen && !replays.some(({ id }) => id === chosen) ? option(chosen, "The one that it passed before") : null);
    const show = (replays) => fill(element, option("", kept), others(replays),
      replays.map(({ id, name, created_at }) => option(id, `${name ?? id}, ${when(created_at).textContent}`)));
    show([]);
    if (!agent) return;
    try {
      const { data } = await api.get("/replays", { all_scopes: true, limit: 200 });
      if (turn === asked) show(data.filter((replay) => replay.agent === agent && replay.status === "completed"));
    } catch (error) {
      fill(note, `The replays could not be loaded. ${error.message}`);
    }
  }
  return { offer, element: h("label.field", h("span", "Replay that it must pass"), element, note) };
}

/** `earlier` fills the form in. The server refuses it if that rollout has changed, or if there is one and no `earlier`. */
export function rolloutDialog({ api, account }, earlier, done) {
  const isRunning = earlier?.status === "running";
  const limit = earlier?.max_failure_rate ?? (earlier ? null : 0.05);
  const gated = earlier && !isRunning ? earlier : {};
  const replays = replayChoice(api, gated.gate, isRunning && earlier.gate ? "The same as before" : "None");
  const candidate = agentChoice(account, "to", earlier?.to);
  candidate.onchange = () => replays.offer(candidate.value);
  replays.offer(earlier?.to);

  async function save(agent, body) {
    try {
      done(await api.send("PUT", rolloutPath(agent), { body }));
    } catch (error) {
      if (error.code === "rollout_changed" && !earlier) return askToReplace(agent, body, error.message);
      if (error.code === "rollout_changed") throw new Error(`${error.message} Nothing was saved.`);
      throw new Error(IN_PLAIN_WORDS.reduce((text, words) => text.replace(...words), error.message));
    }
  }

  const askToReplace = (agent, body, standing) => void dialog({
    title: `Replace the rollout of ${agent}?`,
    fields: [h("p", standing), h("p", `The new one sends ${body.percent}% of its sessions to ${body.to}. The earlier figures may be lost.`)],
    confirm: "Replace it",
    dismiss: "Keep it",
    style: "danger",
    submit: () => save(agent, { ...body, only_if: null }),
  });

  dialog({
    title: isRunning ? "Change this rollout" : "Start a rollout",
    fields: h("div.pairs",
      !earlier && field("Take sessions from", agentChoice(account, "agent"), "The agent that customers have now."),
      !isRunning && field("Agent to try", candidate, "It answers in the other's place."),
      field("Share of sessions (%)", numberInput("percent", 100, isRunning ? String(earlier.percent) : 10, true), "A session stays with one of the two."),
      field("Stop if failures exceed (%)", numberInput("limit", 100, limit === null ? "" : String(+(100 * limit).toFixed(4))), "If blank, it never stops by itself."),
      replays.element,
      field("Lowest score of that replay", numberInput("min_score", 1, gated.min_score ?? ""), "From 0 to 1. Optional.")),
    confirm: isRunning ? "Change" : "Start the rollout",
    submit: (data) => {
      const given = { agent: earlier?.agent, to: earlier?.to, ...Object.fromEntries(data) };
      const blank = isRunning ? undefined : null;
      return save(given.agent, {
        to: given.to, percent: +given.percent, max_failure_rate: given.limit ? given.limit / 100 : null,
        gate: given.gate || blank, min_score: given.min_score ? +given.min_score : blank,
        only_if: earlier?.status ?? "none",
      });
    },
  });
}
