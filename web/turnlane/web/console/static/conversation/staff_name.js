// The name under which a person decides and takes items. The browser keeps it for the next time.

import { h } from "../dom.js";
import { dialog, field } from "../widgets/controls.js";

const NAME = "turnlane.decider";

export const myName = () => localStorage.getItem(NAME) || null;

export const nameField = (help, required = false) =>
  field("Your name", h("input", { name: "name", maxlength: 256, value: myName(), required, pattern: ".*\\S.*" }), help);

export function takeName(data) {
  localStorage.setItem(NAME, data.get("name").trim());
  return myName();
}

/** Calls `work(name)`, after asking for the name if the browser has none. */
export function withName(work) {
  if (myName()) return work(myName());
  dialog({
    title: "Who are you?",
    fields: nameField("Your colleagues see it on what you take. Signing out forgets it.", true),
    confirm: "Go on",
    submit: (data) => work(takeName(data)),
  });
}
