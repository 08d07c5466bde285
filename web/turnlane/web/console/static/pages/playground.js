// Chat with an agent, in up to three sessions side by side.

import { keepInAddress, link } from "../address.js";
import { randomHex } from "../api.js";
import { curlDialog } from "../conversation/actions.js";
import { composer } from "../conversation/composer.js";
import { confirmations } from "../conversation/confirmations.js";
import { textOf } from "../conversation/messages.js";
import { Conversation } from "../conversation/model.js";
import { transcript } from "../conversation/transcript.js";
import { fill, h, remembered } from "../dom.js";
import { draftOf } from "../drafts.js";
import { action, jsonBlock, pageHeading } from "../widgets/controls.js";
import { errorSlot } from "../widgets/notices.js";
import { agentPicker, firstAgent } from "./playground_agent.js";

const MAX_PANES = 3;
const OPENERS = {
  rules: ["我叫李明", "我住在上海", "你还记得我吗？"],
  "rules-en": ["My name is Sam", "I live in Lisbon", "Do you remember me?"],
};

const newId = () => `playground-${randomHex(4)}`;

function stateBag(conversation) {
  const preview = h("code.preview");
  const content = h("div");
  const draw = remembered((state) => {
    preview.textContent = JSON.stringify(state).slice(0, 200);
    fill(content, jsonBlock(state));
    if (Object.keys(state).length) preview.animate({ color: ["var(--accent)", "var(--quiet)"] }, 2000);
  });
  conversation.addEventListener("change", () => draw(conversation.session?.state ?? {}));
  return h("details.state", h("summary", "State", preview), content);
}

function pane({ api, account }, id, agentName, { onClose, onRestart }) {
  const closing = new AbortController();
  const conversation = new Conversation(api.until(closing.signal), id, { asCustomer: true });
  const problem = errorSlot();
  const openers = h("div.buttons");
  const picker = agentPicker(account, conversation, agentName, showOpeners);
  const agent = picker.element;
  const log = transcript(conversation, h("div.empty", h("h2", "Say something"),
    h("p", "This session remembers what it is told. Another one beside it does not know."), openers));
  const box = composer({
    conversation,
    label: "Message the agent",
    draft: draftOf(api.scope, id, "playground"),
    send: (text, key) => (log.showEnd(), picker.use((fields) => conversation.submit("/turns", { input: text, ...fields }, key))),
  });

  function showOpeners() {
    const engine = account.agents.find((one) => one.id === agent.value)?.engine;
    fill(openers, (OPENERS[engine] ?? []).map((text) => action(text, () => {
      box.input.value = text;
      box.element.requestSubmit();
    })));
  }

  function showCurl() {
    const last = conversation.orderedTurns.findLast((turn) => turn.kind === "reply");
    const input = box.input.value || (last?.input.length ? textOf(last.input.at(-1)) : "Hello");
    curlDialog(conversation, { input, ...picker.fields() });
  }

  conversation.addEventListener("change", () => problem.show(conversation.error));
  showOpeners();
  const close = h("button.bare.close", { "aria-label": "Close this session", onclick: onClose }, "✕");
  const element = h("section.card.chat", { "aria-label": `Session ${id}` },
    h("header", agent, h("a.name", { href: link("sessions", id), title: "Open this session's page" }, id),
      h("div.buttons", action("curl", showCurl, "bare"), action("New session", onRestart, "bare"), close)),
    problem.element, picker.note, log.element, confirmations(conversation), stateBag(conversation), box.element);
  return { id, element, agent, input: box.input, stop: () => closing.abort() };
}

export function playgroundPage(context) {
  const lastOpen = draftOf(context.scope, "", "panes");
  const grid = h("div.panes");
  const panes = [];

  function open(id, agentName) {
    const replace = (...others) => {
      made.stop();
      panes.splice(panes.indexOf(made), 1, ...others);
      show(others[0] ?? panes[0]);
    };
    const made = pane(context, id, agentName, {
      onClose: () => replace(),
      onRestart: () => replace(open(newId(), made.agent.value)),
    });
    return made;
  }

  function show(focused) {
    const ids = panes.map(({ id }) => id);
    keepInAddress({ session: ids });
    lastOpen.write(ids);
    fill(grid, panes.map(({ element }) => element));
    add.disabled = panes.length >= MAX_PANES;
    focused.input.focus();
  }

  const add = action("Add a session beside", () => {
    panes.push(open(newId(), panes.at(-1).agent.value));
    show(panes.at(-1));
  });
  const named = [...new Set(context.params.getAll("session"))].filter(Boolean).slice(0, MAX_PANES);
  const ids = named.length ? named : (lastOpen.read() ?? [newId()]);
  panes.push(...ids.map((id) => open(id, firstAgent(context.account))));
  panes[0].input.dataset.firstFocus = "";
  show(panes[0]);
  return h("div.page.full-height", pageHeading("Playground", "These are real sessions, on the same queue as your application's.", add), grid);
}
