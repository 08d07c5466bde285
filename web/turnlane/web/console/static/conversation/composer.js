// The box that a message is typed in. Messages go one at a time, in order, and come back to the box if they fail.

import { randomHex } from "../api.js";
import { h } from "../dom.js";
import { errorSlot } from "../widgets/notices.js";

/** `send(text, idempotencyKey)` submits one message. `draft`, from `draftOf`, keeps unsent text across a reload. */
export function composer({ label, draft, send }) {
  const problem = errorSlot();
  const outbox = [];
  // A message whose answer was lost may have arrived, so sending it again uses the same key.
  let unconfirmed = null;

  const input = h("textarea", {
    rows: 1, placeholder: label, "aria-label": label, dir: "auto", enterkeyhint: "send",
    oninput: () => setText(input.value),
    onkeydown(event) {
      // Safari ends the composition before the Enter that ends it, and marks that key only by code 229.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
      onsubmit(event);
    },
  }, draft.read());

  function setText(text) {
    if (input.value !== text) input.value = text;
    draft.write(text);
  }

  async function drain() {
    try {
      for (; outbox.length; outbox.shift()) await send(outbox[0].text, outbox[0].key);
    } catch (error) {
      unconfirmed = outbox[0];
      setText([...outbox.splice(0).map(({ text }) => text), input.value].filter(Boolean).join("\n"));
      problem.show({ message: `Not sent. ${error.message}` });
    }
  }

  function onsubmit(event) {
    event.preventDefault();
    const text = input.value;
    if (!text.trim()) return;
    const wasIdle = !outbox.length;
    const isRepeat = unconfirmed && `${text}\n`.startsWith(`${unconfirmed.text}\n`);
    const rest = isRepeat ? text.slice(unconfirmed.text.length + 1) : text;
    if (isRepeat) outbox.push(unconfirmed);
    if (rest.trim()) outbox.push({ text: rest, key: randomHex(16) });
    unconfirmed = null;
    problem.show(null);
    setText("");
    input.focus();
    if (wasIdle) drain();
  }

  return { input, element: h("form.composer", { onsubmit }, problem.element, input, h("button.primary", "Send")) };
}
