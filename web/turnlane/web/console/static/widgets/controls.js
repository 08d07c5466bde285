// Buttons, form fields, dialogs and small blocks of data.

import { h } from "../dom.js";
import { errorSlot, toast } from "./notices.js";

const DOUBLE_TAP = { milliseconds: 400, pixels: 30 };
let lastTap;

/** Some browsers count no taps in `detail`. */
function isSecondTap(event) {
  if (event.pointerType !== "touch") return false;
  const before = lastTap;
  lastTap = event;
  return before && event.timeStamp - before.timeStamp < DOUBLE_TAP.milliseconds &&
    Math.hypot(event.screenX - before.screenX, event.screenY - before.screenY) < DOUBLE_TAP.pixels;
}

function ignore(event) {
  if (!event.target.closest?.("button, a")) return;
  event.preventDefault();
  event.stopPropagation();
}

// By the second click of a double click, another control may be in the place of the first: Resume for Pause, Retry
// for Cancel, or the next row's button. So no button or link takes a second click, or the repeats of a held Enter.
addEventListener("click", (event) => (isSecondTap(event) || event.detail > 1) && ignore(event), { capture: true });
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && ignore(event), { capture: true });

/** Wraps a handler so that it does not start again while it runs. `disabled` would drop the focus. */
function oneAtATime(work, report) {
  return async (event) => {
    event.preventDefault();
    const element = event.currentTarget;
    if (element.ariaBusy || element.ariaDisabled) return;
    element.ariaBusy = "true";
    try {
      await work(element);
    } catch (error) {
      if (error.name !== "AbortError") report(error);
    } finally {
      element.ariaBusy = null;
    }
  };
}

export function action(label, work, style = "plain") {
  const onclick = oneAtATime(work, (error) => toast(error.message, "bad"));
  return h(`button.${style}`, { type: "button", onclick }, label);
}

/** An action that is spent once it has worked. A new drawing of its item brings a new button, if one still applies. */
export const actionOnce = (label, work, style) =>
  action(label, async (element) => {
    await work();
    element.ariaDisabled = "true";
  }, style);

/** `submit` gets the form's FormData. What it throws is shown above the buttons. */
export function form(fields, buttons, submit) {
  const problem = errorSlot();
  const onsubmit = oneAtATime((element) => (problem.show(null), submit(new FormData(element))), problem.show);
  return h("form.stack", { onsubmit }, fields, problem.element, h("div.buttons", buttons));
}

export const field = (label, control, help) => h("label.field", h("span", label), control, help && h("small", help));
export const checkbox = (label, name) => h("label.check", h("input", { type: "checkbox", name }), label);

/** `options` are [value, label] pairs. */
export const select = (attributes, options, chosen) =>
  h("select", attributes, options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));

export const agentOptions = (account) => account.agents.map(({ id }) => [id, id]);
export const defaultAgent = (account) => account.agents.find((agent) => agent.default)?.id;

/** A modal form, which closes once `submit` has worked. */
export function dialog({ title, fields, confirm, style = "primary", submit = () => {}, dismiss = "Cancel" }) {
  const buttons = [
    h("button", { type: "button", onclick: () => element.close() }, dismiss),
    confirm && h(`button.${style}`, confirm),
  ];
  const content = form(fields, buttons, async (data) => {
    await submit(data);
    element.close();
  });
  const element = h("dialog", { "aria-label": title, onclose: () => element.remove() }, h("h2", title), content);
  document.body.append(element);
  element.showModal();
  return element;
}

/** [name, value] pairs. Those without a value are left out. */
export const facts = (pairs) =>
  h("dl.facts", pairs.map(([name, value]) => (value || value === 0) && [h("dt", name), h("dd", value)]));

export const jsonBlock = (value) => h("pre", { tabindex: 0 }, JSON.stringify(value, null, 2));

export const pageHeading = (title, about, ...actions) =>
  h("header.page-heading", h("div", h("h1", title), about && h("p.quiet", about)), h("div.buttons", actions));

export const tile = (label, value, note) => h("div.card.tile", h("span", label), h("strong", value), h("small", note));
