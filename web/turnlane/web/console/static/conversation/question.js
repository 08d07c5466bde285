// A question that an agent stopped to ask, and the ways to answer it other than with a message.

import { randomHex } from "../api.js";
import { h } from "../dom.js";
import { needs } from "../roles.js";
import { action, dialog, field, jsonBlock } from "../widgets/controls.js";
import { jsonInput, readJson } from "../widgets/json_input.js";

const FOR_CUSTOMER = "This is stored as the customer's own answer, and the agent's reply goes to them.";

const optionsOf = (value) => (Array.isArray(value?.options) && value.options.every((each) => typeof each === "string" && each.trim()) ? value.options : []);

function closes({ trigger, status, output, kind, input }) {
  const isKept = output || !["failed", "cancelled"].includes(status);
  return trigger === "message" && isKept && (kind === "reply" || input.some(({ role }) => role !== "system" && role !== "developer"));
}

/** The question that a message would answer now. The server decides, and refuses an answer that comes too late. */
export const openQuestion = (turns) => turns.findLast((turn) => !turn.replaced_by && (turn.question || closes(turn)))?.question;

function answerDialog(conversation, send, { value }, choice) {
  const attempt = randomHex(16);
  dialog({
    title: conversation.asCustomer ? "Answer with JSON" : "Answer for the customer?",
    fields: [
      jsonBlock(value),
      !conversation.asCustomer && h("p.notice.warn", FOR_CUSTOMER),
      field("Answer", jsonInput("answer", choice), 'Any JSON value, such as true, "Aisle" or {"seat": 2}.'),
    ],
    confirm: "Answer",
    async submit(data) {
      const answer = readJson(data.get("answer"), "The answer");
      if (answer === null) throw new Error("The answer cannot be null.");
      await send(answer, attempt);
    },
  });
}

export function drawQuestion(conversation, question, isOpen) {
  const { id, value } = question;
  const send = (resume, key) => conversation.submit("/turns", { resume, question_id: id }, key);
  const ask = (choice) => answerDialog(conversation, send, question, choice);
  const choose = (choice) => (conversation.asCustomer ? send(choice, randomHex(16)) : ask(choice));
  return [
    typeof value !== "string" && h("details.folded",
      h("summary", h("span.quiet", "Question"), h("span.preview", JSON.stringify(value).slice(0, 120))), jsonBlock(value)),
    isOpen && h("div.notice.busy.question",
      h("p", conversation.asCustomer ? "Your next message answers this." : "The customer's next message answers this."),
      needs("full", h("div.buttons",
        optionsOf(value).map((choice) => action(choice, () => choose(choice), "small")),
        action("Answer with JSON…", () => ask(), "small.bare")))),
  ];
}
