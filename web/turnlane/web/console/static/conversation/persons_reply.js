// The box in which a person answers the customer, and the line that says where the reply will go.

import { h } from "../dom.js";
import { draftOf } from "../drafts.js";
import { may } from "../roles.js";
import { field } from "../widgets/controls.js";
import { composer } from "./composer.js";

export function personsReply(conversation, log) {
  // Left empty, the server chooses the URL. Only the server knows its password.
  const url = h("input", { type: "url", readonly: !may("full"), oninput: showDestination });
  const warning = h("p.notice.warn", { hidden: true },
    "This session and its agent have no callback URL, so a reply is stored and sent nowhere. " +
    `${may("full") ? "Enter a URL" : "Someone with a full key must enter a URL"}, unless your application reads the session itself.`);

  function showDestination() {
    const { diagnosis } = conversation;
    url.placeholder = diagnosis?.reply_url ?? "None";
    warning.hidden = Boolean(!diagnosis || diagnosis.reply_url || url.value.trim());
  }

  const box = composer({
    conversation,
    label: "Reply as a person",
    draft: draftOf(conversation.api.scope, conversation.id, "reply"),
    async send(content, key) {
      log.showEnd();
      const named = url.value.trim();
      const body = { messages: [{ role: "assistant", content }], as_reply: true, callback_url: named || null };
      await conversation.submit("/messages", body, key);
      // It is now the session's latest URL, which the placeholder shows without its password.
      if (url.value.trim() === named) url.value = "";
    },
  });
  conversation.addEventListener("change", showDestination);
  // A task's reply goes to its parent's agent.
  return [!conversation.id.startsWith("task_") && h("div.callback", field("Send to", url), warning), box.element];
}
