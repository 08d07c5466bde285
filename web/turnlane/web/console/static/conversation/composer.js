// The box that a message is typed in. Messages go one at a time, in order, and come back to the box if they fail.

import { randomHex } from "../api.js";
import { fill, h } from "../dom.js";
import { errorSlot } from "../widgets/notices.js";
import { textOf } from "./messages.js";

const IN_DOUBT = "No answer came, so this may have been sent. Send it again unchanged: it will not arrive twice.";

/** After these the server has stored nothing. After any other error it may have. */
const wasRefused = ({ status }) => status >= 400 && status < 500 && status !== 408;

/**
 * `send(text, idempotencyKey)` submits one message. `draft`, from `draftOf`, keeps across a reload the unsent text, and
 * the key of each message that has not been confirmed. The box is emptied when `conversation` is erased.
 */
export function composer({ conversation, label, draft, send }) {
  const problem = errorSlot();
  const onTheirWay = h("div.outbox", { role: "status" });
  const saved = draft.read() ?? {};
  // Each is {text, key, inDoubt}. The outbox is being sent. The returned are back in the box, and keep their keys.
  let outbox = saved.outbox ?? [];
  let returned = saved.returned ?? [];
  // The seq of the last turn that was known when the outbox's first message left.
  let sentAfter = Infinity;
  let written;

  const input = h("textarea", {
    rows: 1, placeholder: label, "aria-label": label, dir: "auto", enterkeyhint: "send",
    oninput: save,
    onkeydown(event) {
      // Safari ends the composition before the Enter that ends it, and marks that key only by code 229.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
      onsubmit(event);
    },
  }, saved.text);

  function save() {
    // A send can end after its page was left. It must not overwrite what has been typed in a newer box.
    if (conversation.api.signal.aborted && JSON.stringify(draft.read()) !== written) return;
    draft.write((input.value || outbox.length) && { text: input.value, outbox, returned });
    written = JSON.stringify(draft.read());
    showOutbox();
  }

  /** The stream can bring a message's turn into the transcript before its request is answered. */
  function showOutbox() {
    const isFirst = ({ seq, input: given }) => seq > sentAfter && textOf(given.at(-1) ?? {}) === outbox[0].text;
    const unseen = outbox.slice(outbox.length && conversation.orderedTurns.some(isFirst) ? 1 : 0);
    fill(onTheirWay, unseen.map(({ text }) => h("p", { dir: "auto" }, text)), unseen.length > 0 && h("small", "Sending…"));
  }

  function returnOutbox() {
    input.value = [...outbox.map(({ text }) => text), input.value].filter(Boolean).join("\n");
    [returned, outbox] = [[...outbox, ...returned], []];
  }

  async function drain(mine) {
    for (; mine === outbox && mine.length; mine.shift(), save()) {
      const [message] = mine;
      sentAfter = conversation.loaded ? (conversation.orderedTurns.at(-1)?.seq ?? 0) : Infinity;
      try {
        await send(message.text, message.key);
      } catch (error) {
        // The key has been used, so the message arrived before, though with other settings such as its agent.
        if (error.code === "idempotency_conflict") continue;
        if (mine !== outbox) return;
        message.inDoubt ||= !wasRefused(error);
        returnOutbox();
        problem.show({ message: message.inDoubt ? `${error.message} ${IN_DOUBT}` : `Not sent. ${error.message}` });
        return save();
      } finally {
        sentAfter = Infinity;
      }
    }
  }

  function onsubmit(event) {
    event.preventDefault();
    let rest = input.value;
    if (!rest.trim()) return;
    const wasIdle = !outbox.length;
    for (const message of returned.splice(0)) {
      if (!`${rest}\n`.startsWith(`${message.text}\n`)) continue;
      outbox.push(message);
      rest = rest.slice(message.text.length + 1);
    }
    if (rest.trim()) outbox.push({ text: rest, key: randomHex(16) });
    problem.show(null);
    input.value = "";
    input.focus();
    save();
    if (wasIdle) drain(outbox);
  }

  conversation.addEventListener("change", () => outbox.length && showOutbox());
  conversation.addEventListener("erased", () => {
    [input.value, outbox, returned] = ["", [], []];
    save();
    problem.show(null);
  });
  // The page was left while these were on their way.
  for (const message of outbox) message.inDoubt = true;
  returnOutbox();
  if (returned.some(({ inDoubt }) => inDoubt)) problem.show({ message: IN_DOUBT });

  return { input, element: h("form.composer", { onsubmit }, onTheirWay, problem.element, input, h("button.primary", "Send")) };
}
