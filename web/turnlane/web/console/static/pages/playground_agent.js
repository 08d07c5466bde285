// The playground's choice of agent. It shows the session's own, unless the user has just chosen another.

import { fill, h } from "../dom.js";
import { agentOptions, defaultAgent, select } from "../widgets/controls.js";

/** The default agent, unless that is the Chinese demonstration and the browser's language is another. */
export function firstAgent(account) {
  const usual = account.agents.find((agent) => agent.default);
  const english = usual?.engine === "rules" && !navigator.language.startsWith("zh") &&
    account.agents.find((agent) => agent.engine === "rules-en");
  return english?.id ?? defaultAgent(account);
}

/** `onChange` is called whenever the picker shows another agent. */
export function agentPicker(account, conversation, initial, onChange) {
  const element = select({ "aria-label": "Agent", onchange }, agentOptions(account), initial);
  const note = h("p.notice.busy", { role: "status", hidden: true });
  const own = () => conversation.session?.agent;
  // The user's choice, until a message has carried it.
  let chosen = null;

  function onchange() {
    chosen = conversation.loaded && !own() ? null : element.value;
    show();
    onChange();
  }

  function show() {
    if (conversation.loaded && (!own() || chosen === own())) chosen = null;
    const wanted = chosen ?? own() ?? element.value;
    // A session can belong to an agent that has since been removed.
    if (![...element.options].some(({ value }) => value === wanted)) element.add(new Option(wanted));
    note.hidden = !(chosen && own());
    const text = note.hidden ? "" : `Your next message hands this session from ${own()} to ${chosen}.`;
    if (note.textContent !== text) fill(note, text);
    if (element.value === wanted) return;
    element.value = wanted;
    onChange();
  }

  /** What a submit says about the agent. Saying nothing leaves the session with whichever agent has it by then. */
  function fields() {
    if (chosen) return { agent: chosen, handoff: true };
    return own() ? {} : { agent: element.value };
  }

  /** Calls `submit(fields)`. A choice is used for one message, so that it cannot undo a later handoff. */
  async function use(submit) {
    const sent = fields();
    await submit(sent);
    if (!sent.handoff) return;
    // Until this is read, the session still names its earlier agent. The poll reports a failure that lasts.
    await conversation.refresh().catch(() => {});
    if (chosen === sent.agent) chosen = null;
    show();
  }

  conversation.addEventListener("change", show);
  return { element, note, fields, use };
}
