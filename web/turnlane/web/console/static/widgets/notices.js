// Empty, loading and error states, toasts and status badges.

import { fill, h } from "../dom.js";

const TONES = {
  completed: "good", delivered: "good", succeeded: "good", ok: "good",
  running: "busy", busy: "busy",
  queued: "warn", pending: "warn", paused: "warn", draining: "warn", cancelling: "warn",
  failed: "bad", failing: "bad", denied: "bad", unknown: "bad", "not made": "bad",
  "partly failed": "warn", "stopped itself": "bad", better: "good", worse: "bad",
};

export const badge = (status, text = status) => h(`span.badge.${TONES[status] ?? "plain"}`, text);
export const loading = () => h("div.empty", { role: "status" }, h("span.spinner"), "Loading…");
export const empty = (title, ...help) => h("div.empty", h("h2", title), h("p", help));

/** A place for an error. `show(null)` clears it. */
export function errorSlot() {
  const element = h("p.notice.bad", { role: "alert", hidden: true });
  const show = (error) => {
    element.hidden = !error;
    if (element.textContent !== error?.message) fill(element, error?.message);
  };
  return { element, show };
}

export function toast(text, tone = "plain") {
  const element = h(`div.toast.${tone}`, text);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), tone === "plain" ? 3500 : 9000);
}
