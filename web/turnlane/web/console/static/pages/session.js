// One session: why it has had no reply, its transcript, and what a person can do about it.

import { link } from "../address.js";
import { eraseDialog, exportSession, forkDialog } from "../conversation/actions.js";
import { agenda } from "../conversation/agenda.js";
import { diagnosisBox } from "../conversation/diagnosis.js";
import { Conversation } from "../conversation/model.js";
import { personsReply } from "../conversation/persons_reply.js";
import { saveAsScenario } from "../conversation/scenario.js";
import { transcript } from "../conversation/transcript.js";
import { fill, h, remembered } from "../dom.js";
import { number, when } from "../format.js";
import { needs } from "../roles.js";
import { action, facts, jsonBlock, pageHeading } from "../widgets/controls.js";
import { empty, errorSlot, loading } from "../widgets/notices.js";

function sessionFacts(session) {
  const source = session.forked_from?.session_id;
  return facts([
    ["Agent", session.agent],
    ["Scope", session.scope],
    ["Turns", number(session.turn_count)],
    ["Created", when(session.created_at)],
    ["Last active", when(session.updated_at)],
    ["Expires", session.expires_at ? when(session.expires_at) : "never"],
    ["Forked from", source && h("a", { href: link("sessions", source) }, source)],
  ]);
}

function sidebar(upcoming) {
  const element = h("aside.card.padded.stack");
  const block = (title) => remembered((value) =>
    h("section", h("h2", title), Object.keys(value).length ? jsonBlock(value) : h("p.quiet", "Empty")));
  const [about, state, metadata] = [remembered(sessionFacts), block("State"), block("Metadata")];
  const instructions = remembered((text) => text && h("section", h("h2", "Instructions"), h("pre", text)));
  return (session) =>
    fill(element, about(session), upcoming, state(session.state), metadata(session.metadata), instructions(session.instructions));
}

export function sessionPage({ api, id, scope, params }) {
  const hit = params.has("message") && { message: params.get("message"), turn: params.get("turn") };
  const conversation = new Conversation(api, id, { diagnosed: true, hit: hit || null });
  const problem = errorSlot();
  const log = transcript(conversation, empty("No messages yet"));
  const pause = action("Pause", () => conversation.patch({ paused: !conversation.session.paused }));
  const actions = h("div.buttons", { hidden: true },
    needs("support", pause),
    needs("full", action("Fork", () => forkDialog(conversation))),
    action("Export", () => exportSession(conversation)),
    action("Save as a scenario", () => saveAsScenario(conversation)),
    needs("full", action("Erase", () => eraseDialog(conversation), "risky")));
  const chat = h("section.card.chat", log.element, needs("support", personsReply(conversation, log)));
  const columns = h("div.session-columns");
  const drawDiagnosis = diagnosisBox(conversation);
  const drawSidebar = sidebar(agenda(api, id));
  const missing = h("div.card", empty("There is no such session",
    `Nothing has this id ${scope ? `in the scope ${scope}` : "without a scope"}. It may have been erased, or be in another scope.`));
  const heading = pageHeading([h("a.quiet", { href: link("sessions") }, "Sessions"), h("span.slash", " / "), id], null, actions);
  const waiting = loading();
  const element = h("div.page.full-height", heading, waiting);

  conversation.addEventListener("change", () => {
    const { loaded, session, error } = conversation;
    problem.show(error);
    actions.hidden = !(loaded && session);
    if (actions.hidden) return fill(element, heading, problem.element, loaded ? missing : !error && waiting);
    const label = session.paused ? "Resume the agent" : "Pause the agent";
    if (pause.textContent !== label) pause.textContent = label;
    fill(element, heading, problem.element, drawDiagnosis(), fill(columns, chat, drawSidebar(session)));
  });
  return element;
}
