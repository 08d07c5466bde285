// One turn in a transcript: its messages, its live text, and a line about it that unfolds.

import { fill, h, redraw, remembered } from "../dom.js";
import { count, duration, number, secondsBetween, when } from "../format.js";
import { needs } from "../roles.js";
import { action, facts, jsonBlock } from "../widgets/controls.js";
import { badge } from "../widgets/notices.js";
import { forkDialog } from "./actions.js";
import { drawFile } from "./attachments.js";
import { bubble, drawMessages } from "./messages.js";
import { isFinal } from "./model.js";
import { drawQuestion } from "./question.js";
import { lastFailure, resendButton, turnButton, whyWaiting } from "./remedies.js";
import { timeLine } from "./time_line.js";

// A queued append can hold a whole imported history.
const MAX_UNSTORED = 20;

const unstoredOf = (turn) => (turn.replaced_by ? [...turn.input, ...(turn.output ?? [])] : turn.input);
/** A file that was on its way has come. */
const hasFilled = (before, turn) => before !== turn && JSON.stringify(before?.input) !== JSON.stringify(turn.input);
const PROMPT_CHANGES = {
  attachment_removed: "an image or a file was left out",
  tool_result_cut: "a tool's result was cut short",
  tool_result_removed: "a tool's result was left out",
  message_cut: "a long message was cut short",
  message_removed: "an earlier message was left out",
  memory_removed: "a text in the scope's memory was left out",
  hidden_call_removed: "a text in the note on earlier tool calls was left out",
  history_shortened: "the oldest messages were left out",
  calls_as_text: "earlier tool calls were sent as text",
  system_as_user: "the instructions were sent as a user's message",
  fields_removed: "the provider's own fields were left out",
};

const span = (start, end) => start && end && duration(secondsBetween(start, end));

const isWithdrawn = (turn) => turn.kind === "append" && turn.status === "cancelled";
const appendNote = (turn) => (isWithdrawn(turn) ? "withdrawn, and not sent" : turn.output_text ? "a person's reply" : "added without the agent");

function summaryOf(turn, delivery) {
  const notes = [
    `Turn ${turn.seq}`,
    turn.kind === "append" ? appendNote(turn) : !turn.skipped && turn.agent,
    turn.skipped && `no reply: ${turn.skipped === "answered" ? "a person answered" : turn.skipped}`,
    turn.handover && "handed over",
    turn.trigger !== "message" && `started by ${/^[aeiou]/.test(turn.trigger) ? "an" : "a"} ${turn.trigger}`,
    turn.approvals?.length > 0 && `asked for ${count(turn.approvals.length, "approval")}`,
    turn.question && "asked a question",
    turn.replaces && "replaces an earlier turn",
    turn.merged_into && "joined to a later turn",
    turn.status === "queued" && whyWaiting(turn).toLowerCase(),
    turn.status === "completed" && turn.kind === "reply" && span(turn.created_at, turn.finished_at),
    turn.attempts > 1 && count(turn.attempts, "attempt"),
    turn.usage && count(turn.usage.total_tokens, "token"),
    turn.incomplete && `stopped short: ${turn.incomplete}`,
    turn.prompt_changes?.length > 0 && "prompt changed",
    delivery && `${delivery.url.startsWith("channel:") ? "send" : "callback"} ${delivery.status}`,
  ];
  return [turn.replaced_by ? badge("replaced") : turn.status !== "completed" && badge(turn.status), h("span", notes.filter(Boolean).join(" · "), " · ", when(turn.created_at))];
}

function factsOf(conversation, turn, delivery) {
  const { usage } = turn;
  return [
    facts([
      ["Id", h("code", turn.id)],
      ["Status", turn.status],
      ["Submitted", new Date(turn.created_at).toLocaleString()],
      ["Waited", span(turn.created_at, turn.started_at)],
      ["Ran", span(turn.started_at, turn.finished_at)],
      ["Worker", turn.worker],
      ["Attempts", turn.attempts],
      ["Served by", turn.served_by && `${turn.served_by} ${turn.agent_version ?? ""}`],
      ["Feedback", turn.feedback && [turn.feedback.rating, turn.feedback.comment].filter(Boolean).join(": ")],
      ["Handed over", turn.handover?.reason],
      ["Fell back to", turn.fallback_agent],
      ["Tokens", usage && `${number(usage.input_tokens)} in, ${number(usage.output_tokens)} out`],
      ["To get the prompt accepted", turn.prompt_changes?.map((code) => PROMPT_CHANGES[code] ?? code).join("; ") || null],
      ["Error code", turn.error?.code],
      ["Earlier error", turn.last_error?.message],
      ["Delivery", delivery && [badge(delivery.status), ` ${delivery.url}, ${count(delivery.attempts.length, "attempt")}`]],
      ["Delivery error", delivery && delivery.status !== "delivered" && lastFailure(delivery)],
      ["Metadata", Object.keys(turn.metadata ?? {}).length > 0 && jsonBlock(turn.metadata)],
    ]),
    h("div.buttons",
      isFinal(turn) && !turn.replaced_by && needs("full", action("Fork from here", () => forkDialog(conversation, turn), "small")),
      delivery && resendButton(conversation.api, delivery, conversation.showAnswer)),
  ];
}

function buttonOf({ api, showAnswer }, turn) {
  if (!isFinal(turn)) return turnButton(api, "cancel", turn.id, showAnswer);
  const isOpen = turn.status !== "completed" && !turn.merged_into && !turn.replaced_by && !isWithdrawn(turn);
  return isOpen && turnButton(api, "retry", turn.id, showAnswer);
}

/** Returns a function that brings the turn's element up to date. A fork's copied messages have no `turn`. */
export function turnView(conversation, id) {
  const element = h("article.turn", { "data-turn": id });
  const liveText = h("span.text");
  const live = bubble("assistant.live", liveText);
  const summary = h("summary");
  const more = h("div.turn-facts");
  const about = h("details", { ontoggle }, summary, more);
  const footer = h("footer");
  const drawFacts = remembered((turn, delivery) => factsOf(conversation, turn, delivery));
  const drawSummary = remembered(summaryOf);
  const drawButton = remembered((status, merged, replaced, settled) => !settled && buttonOf(conversation, shown.turn));
  const drawError = remembered((error) => error && h("p.notice.bad", error.message));
  const drawPrompts = remembered((prompts) => prompts.map((text) => bubble("assistant", h("span.text", text))));
  const drawFiles = remembered((files) => files.map((file) => bubble("assistant", drawFile(conversation.api, file))));
  const drawAsked = remembered((question, asks) => question && drawQuestion(conversation, question, asks));
  let shown = {};
  let messages;
  let steps;

  function ontoggle() {
    showFacts();
    // The conversation's own poll reports a server that is away.
    if (about.open) conversation.loadDelivery(shown.turn).catch(() => {});
  }

  function showFacts() {
    if (!about.open) return;
    steps ??= timeLine(conversation.api, () => about.open && about.isConnected);
    redraw(more, steps(shown.turn), drawFacts(shown.turn, shown.delivery));
  }

  return ({ rows, turn, settled, asks }) => {
    const now = { turn, settled, asks, stored: rows.length, delivery: conversation.deliveries.get(id), text: conversation.liveText.get(id) };
    if (Object.keys(now).every((name) => now[name] === shown[name])) return element;
    // An interrupt moves this turn's input to the later turn, which shows it.
    const unstored = !rows.length && !(turn.merged_into && turn.status === "cancelled");
    if (now.stored !== shown.stored || unstored !== shown.unstored || (unstored && hasFilled(shown.turn, turn))) {
      const { hit } = conversation;
      const marked = unstored ? hit?.turn === id && turn.input[0] : rows.find((row) => row.id === hit?.message)?.message;
      messages = drawMessages(conversation.api, unstored ? unstoredOf(turn).slice(-MAX_UNSTORED) : rows.map((row) => row.message), marked);
    }
    shown = { ...now, unstored };
    const isWriting = unstored && turn.kind === "reply" && !turn.merged_into &&
      (turn.status === "running" || (turn.status === "completed" && now.text));
    if (liveText.textContent !== (now.text ?? "")) liveText.textContent = now.text ?? "";
    if (turn) {
      fill(summary, drawSummary(turn, now.delivery));
      redraw(footer, about, drawButton(turn.status, turn.merged_into, turn.replaced_by, settled));
      showFacts();
      element.dataset.status = turn.status;
    }
    element.classList.toggle("unstored", unstored && isFinal(turn) && (turn.status !== "completed" || Boolean(turn.replaced_by)));
    // The question of a user's approval is part of the reply's text, and of no message.
    const prompts = (turn?.approvals ?? []).map(({ prompt }) => prompt).filter((text) => text && turn.output_text?.includes(text));
    return fill(element, messages, drawAsked(turn?.question, asks), drawPrompts(prompts), drawFiles(turn?.attachments ?? []), isWriting && live, turn?.status === "failed" && drawError(turn.error), turn && footer);
  };
}
