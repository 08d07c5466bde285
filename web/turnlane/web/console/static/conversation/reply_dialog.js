// A session's transcript and reply box over another page, so that a customer is answered without leaving it.

import { link } from "../address.js";
import { fill, h, remembered } from "../dom.js";
import { action } from "../widgets/controls.js";
import { badge, empty, errorSlot } from "../widgets/notices.js";
import { Conversation } from "./model.js";
import { personsReply } from "./persons_reply.js";
import { answerButton } from "./remedies.js";
import { transcript } from "./transcript.js";

/** `api` is in the session's scope. */
export function replyDialog(api, id, onClose) {
  const closing = new AbortController();
  const conversation = new Conversation(api.until(closing.signal), id, { diagnosed: true });
  const problem = errorSlot();
  const log = transcript(conversation, empty("No messages"));
  const controls = h("div.buttons");
  const close = h("button.bare", { onclick: () => element.close() }, "Close");
  const drawControls = remembered((paused) => (paused
    ? [badge("paused"), answerButton(api, id, conversation.refreshSoon, "small", "Hand back to the agent")]
    : action("Pause the agent", () => conversation.patch({ paused: true }), "small")));
  conversation.addEventListener("change", () => {
    problem.show(conversation.error);
    fill(controls, conversation.session && drawControls(conversation.session.paused), close);
  });
  const element = h("dialog.conversation", { "aria-label": `Session ${id}`, onclose: () => (closing.abort(), element.remove(), onClose?.()) },
    h("section.chat",
      h("header", h("a.name", { href: link("sessions", id, { scope: api.scope }), title: "Open this session's page" }, id), fill(controls, close)),
      problem.element, log.element, personsReply(conversation, log)));
  document.body.append(element);
  element.showModal();
  element.querySelector("textarea").focus();
}
