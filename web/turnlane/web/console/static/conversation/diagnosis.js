// The server's answer to "why has this customer had no reply?", with the buttons that can help.

import { fill, h, remembered } from "../dom.js";
import { when } from "../format.js";
import { resolveButton } from "./calls.js";
import { answerButton, resendButton, turnButton } from "./remedies.js";

const TONES = { error: "bad", warning: "warn", info: "busy", ok: "good" };

function buttonFor(conversation, finding, name) {
  const { api, id, showAnswer, refreshSoon } = conversation;
  if (name === "answer") return answerButton(api, id, refreshSoon, "plain");
  if (name === "resolve") return resolveButton(api, finding.call_id, refreshSoon, "plain");
  if (name !== "resend") return turnButton(api, name, finding.turn_id, showAnswer, "plain");
  const status = { callback_failed: "failed", delivery_unknown: "unknown" }[finding.code] ?? "pending";
  return resendButton(api, { id: finding.delivery_id, status, waiting_for: "retry" }, showAnswer, "plain");
}

function drawFinding(conversation, finding) {
  const { severity, title, detail, since, next_attempt_at: next, actions } = finding;
  return h(`div.notice.finding.${TONES[severity]}`,
    h("div",
      h("h2", title, since && h("span.quiet", " · ", when(since))),
      h("p", detail, next && [" Next attempt: ", when(next), "."])),
    h("div.buttons", actions.map((name) => buttonFor(conversation, finding, name))));
}

/** Returns a function that brings the box up to date. A finding that has not changed keeps its buttons. */
export function diagnosisBox(conversation) {
  const element = h("div.diagnosis", { role: "status", tabindex: -1 });
  const drawers = [];
  const draw = (finding, place) => (drawers[place] ??= remembered((one) => drawFinding(conversation, one)))(finding);
  // A button is away while its attempt runs. The box holds the focus for it until it is back.
  let focusedLabel;
  return () => {
    const focused = element.contains(document.activeElement) && document.activeElement;
    if (focused !== element) focusedLabel = focused?.textContent;
    const findings = conversation.diagnosis?.findings ?? [];
    drawers.length = findings.length;
    fill(element, findings.map(draw));
    if (focused && (focused === element || !focused.isConnected)) {
      const button = [...element.querySelectorAll("button")].find(({ textContent }) => textContent === focusedLabel);
      (button ?? element).focus({ preventScroll: true });
    }
    return element;
  };
}
